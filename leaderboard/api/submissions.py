from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard import quantiles
from leaderboard.api.base import UploadView, ZooView, absolute_url
from leaderboard.api.fields import errors, names, number, optional, text
from leaderboard.api.paging import PageQuery, page_of, read_query, respond_with_page
from leaderboard.history.baselines import comparison_url
from leaderboard.ingest.overrides import Overrides
from leaderboard.ingest.upload import Receipt, ingest
from leaderboard.models import Document, Result, Submission, key_of
from leaderboard.moderation import find_visible
from leaderboard.pages import links
from leaderboard.rankings.boards import find_device
from leaderboard.stored import document_text

# leaderboard.api.openapi adds the JSON Schema itself under this name.
DOCUMENT = {"$ref": "#/components/schemas/Document"}


class UploadQuery(serializers.Serializer[Any]):
    implementation = optional("For a document without implementation.name.")
    device = optional("For a document without device.name.")
    timing = optional("For a document without timing.")
    commit = optional("For a document without commit.id.")
    branch = optional("For a document without commit.branch.")


class ListQuery(PageQuery):
    kernel = optional()
    device = optional()
    implementation = optional()
    account = optional()
    commit = optional()
    branch = optional()


class ReceiptSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    url = text("The submission's page.")
    warnings = names()
    comparison_url = optional("For a branch's run: the page that compares it with its base.")


class SubmissionSerializer(serializers.ModelSerializer[Submission]):
    url = serializers.SerializerMethodField()
    kernel = text(source="kernel.name")
    device = text(source="entry.board.device.name")
    timing = text(source="entry.board.timing")
    implementation = text(source="entry.implementation")
    account = text(source="account.username")
    commit = text(source="commit_id")

    class Meta:
        model = Submission
        fields = read_only_fields = [
            *("id", "url", "kernel", "device", "timing", "implementation", "account", "ran_at"),
            *("received_at", "runner_id", "source_hash", "commit", "branch", "dirty", "accept"),
            *("build_ok", "accept_reason", "case_count", "passed_count", "failed_count"),
            *("not_accepted_count", "unchecked_count", "skipped_count", "held_count"),
        ]

    def get_url(self, submission: Submission) -> str:
        return absolute_url(self.context["request"], links.submission(submission.pk))


class ResultSerializer(serializers.Serializer[Any]):
    case = text()
    status = text("passed, not_accepted, failed, unchecked or skipped.")
    counts = serializers.BooleanField(help_text="Whether it can earn a rank.")
    held = serializers.BooleanField(help_text="Its time is zero or beats the device's peak.")
    reason = text("Why it does not count.")
    time_s = number()
    bytes_per_s = number()
    flops_per_s = number()
    noise = number("The spread of single calls, as a ratio.")
    quantiles_s = serializers.ListField(
        child=serializers.FloatField(), help_text="Of the samples: 0%, 5% ... 100%."
    )


class SubmissionDetailSerializer(SubmissionSerializer):
    environment = serializers.DictField(child=text())
    query = serializers.DictField(child=text(), help_text="What the upload's query supplied.")
    warnings = names()
    cases = ResultSerializer(many=True)

    class Meta(SubmissionSerializer.Meta):
        fields = read_only_fields = [
            *SubmissionSerializer.Meta.fields,
            *("withdrawn_at", "environment", "query", "warnings", "cases"),
        ]


class SubmissionList(UploadView):
    @extend_schema(
        operation_id="list_submissions",
        parameters=[ListQuery],
        responses={200: page_of(SubmissionSerializer), **errors()},
    )
    def get(self, request: Request) -> Response:
        """Submissions, last uploaded first. Withdrawn ones are left out."""
        query = {name: value for name, value in read_query(request, ListQuery).items() if value}
        columns = {"account": "account__username", "commit": "commit_id", "branch": "branch"}
        keys = {"kernel": "kernel__key", "implementation": "entry__key"}
        rows = _submissions().filter(
            withdrawn_at=None,
            **{column: query[name] for name, column in columns.items() if name in query},
            **{column: key_of(query[name]) for name, column in keys.items() if name in query},
        )
        if "device" in query:
            rows = rows.filter(entry__board__device=find_device(query["device"]) or 0)
        return respond_with_page(request, rows, lambda page: _describe(request, page))

    @extend_schema(
        operation_id="upload_submission",
        parameters=[UploadQuery],
        request={"application/json": DOCUMENT},
        responses={
            201: OpenApiResponse(ReceiptSerializer, "Stored."),
            200: OpenApiResponse(ReceiptSerializer, "This account has uploaded it before."),
            **errors(413, 429),
        },
    )
    def post(self, request: Request) -> Response:
        """Upload one result document. It is stored whole or not at all, and only once."""
        supplied = read_query(request, UploadQuery) if request.query_params else {}
        receipt = ingest(self.body(), self.account, Overrides(**supplied))
        return Response(receipt_answer(request, receipt), status=201 if receipt.created else 200)


class SubmissionDetail(ZooView):
    @extend_schema(
        operation_id="read_submission", responses={200: SubmissionDetailSerializer, **errors(404)}
    )
    def get(self, request: Request, submission_id: int) -> Response:
        """One submission, with each case as the server has read it."""
        submission = _visible(request, submission_id)
        shown = ("status", "counts", "held", "reason", "time_s", "bytes_per_s", "flops_per_s")
        rows = Result.objects.filter(submission=submission_id).order_by("pk")
        cases = [
            {
                "case": name,
                **dict(zip(shown, values, strict=True)),
                "noise": noise,
                "quantiles_s": quantiles.unpack(packed),
            }
            for name, noise, packed, *values in rows.values_list(
                "case__name", "noise", "quantiles", *shown
            )
        ]
        withdrawn_at = submission.withdrawn_at
        return Response(
            {
                **_describe(request, [submission])[0],
                "withdrawn_at": withdrawn_at,
                "environment": submission.environment,
                **Document.objects.values("query", "warnings").get(pk=submission_id),
                "cases": cases,
            }
        )


class SubmissionDocument(ZooView):
    @extend_schema(
        operation_id="read_document",
        responses={200: OpenApiResponse(DOCUMENT, "The document."), **errors(404)},
    )
    def get(self, request: Request, submission_id: int) -> HttpResponse:
        """The document as it was uploaded."""
        document = _visible(request, submission_id).document
        return HttpResponse(document_text(document), content_type="application/json")


def receipt_answer(request: Request, receipt: Receipt) -> dict[str, Any]:
    answer = {
        "id": receipt.submission_id,
        "url": absolute_url(request, links.submission(receipt.submission_id)),
        "warnings": receipt.warnings,
    }
    if not receipt.on_default_branch:
        path = comparison_url(_submissions().get(pk=receipt.submission_id))
        answer |= {"comparison_url": absolute_url(request, path)} if path else {}
    return answer


def _submissions() -> QuerySet[Submission]:
    return Submission.objects.select_related("kernel", "account", "entry__board__device")


def _describe(request: Request, submissions: list[Submission]) -> Any:
    return SubmissionSerializer(submissions, many=True, context={"request": request}).data


def _visible(request: Request, submission_id: int) -> Submission:
    return find_visible(_submissions(), submission_id, request.user)
