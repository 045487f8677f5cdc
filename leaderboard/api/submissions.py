"""Uploading, reading and withdrawing submissions."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import F, Prefetch
from django.http import HttpResponse, JsonResponse
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard import moderation
from leaderboard.ingest.upload import Receipt, ingest
from leaderboard.models import Device, Kernel, Result, Submission, key_of
from leaderboard.models.overrides import Overrides
from leaderboard.series import quantiles
from leaderboard.series.base_runs import find_base
from leaderboard.web import links
from leaderboard.web.access import may_read_code
from leaderboard.web.api import (
    MISMATCH,
    BulkSerializer,
    PageQuery,
    UploadView,
    ZooView,
    errors,
    names,
    number,
    optional,
    page_of,
    read_query,
    respond_with_page,
    text,
)
from zoo import validation
from zoo.errors import InputError, excerpt
from zoo.importers.options import Options

# leaderboard.api.openapi adds the JSON Schema itself under this name.
DOCUMENT = {"$ref": "#/components/schemas/Document"}


class AdoptionQuery(serializers.Serializer[Any]):
    adopt_cases = serializers.BooleanField(
        default=False,
        help_text="Make this run's cases the ranked ones. For the kernel's owner or an admin.",
    )


class UploadQuery(AdoptionQuery):
    implementation = optional("For a document without implementation.name.")
    device = optional("For a document without device.name.")
    timing = optional("For a document without timing.")
    commit = optional("For a document without commit.id.")
    branch = optional("For a document without commit.branch.")
    commit_time = optional("For a document without commit.time.")

    def validate_commit_time(self, given: str) -> str | None:
        time = Options.parse(commit_time=given).commit_time
        return time.isoformat() if time else None


class ListQuery(PageQuery):
    kernel = optional()
    device = optional()
    implementation = optional()
    account = optional()
    commit = optional()
    branch = optional()
    withdrawn = serializers.BooleanField(
        default=False, help_text="List the withdrawn: one's own, or for an admin all."
    )


class ReceiptSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="submission_id")
    url = serializers.SerializerMethodField(help_text="The submission's page.")
    warnings = names()
    comparison_url = optional("For a branch's run: the page that compares it with its base.")

    def get_url(self, receipt: Receipt) -> str:
        return links.absolute_url(self.context["request"], links.submission(receipt.submission_id))

    def to_representation(self, instance: Receipt) -> dict[str, Any]:
        shown: dict[str, Any] = super().to_representation(instance)
        if not instance.on_default_branch and (
            base := find_base(Submission.objects.with_names().get(pk=instance.submission_id))
        ):
            path = links.compare(base.pk, instance.submission_id)
            shown["comparison_url"] = links.absolute_url(self.context["request"], path)
        return shown


class SubmissionSerializer(serializers.ModelSerializer[Submission]):
    url = serializers.SerializerMethodField()
    kernel = text(source="kernel.name")
    device = text(source="entry.board.device.name")
    timing = text(source="entry.board.timing")
    implementation = text(source="entry.implementation")
    account = text(source="account.username")
    commit = text(source="commit_id")
    mismatch = text(MISMATCH)
    commit_time = serializers.SerializerMethodField(help_text="The committer's date, if known.")

    class Meta:
        model = Submission
        fields = read_only_fields = [
            *("id", "url", "kernel", "device", "timing", "implementation", "account", "ran_at"),
            *("received_at", "runner_id", "source_hash", "commit", "branch", "dirty", "accept"),
            *("build_ok", "accept_reason", "case_count", "passed_count", "failed_count"),
            *("not_accepted_count", "unchecked_count", "skipped_count", "held_count"),
            *("commit_time", "commit_subject", "commit_author", "withdrawn_at", "withdrawn_reason"),
            *("verified", "problem_hash", "mismatch", "library_only"),
        ]

    def get_commit_time(self, submission: Submission) -> datetime | None:
        return submission.commit_time and submission.commit_time.replace(microsecond=0)

    def get_url(self, submission: Submission) -> str:
        return links.absolute_url(self.context["request"], links.submission(submission.pk))


class ResultSerializer(BulkSerializer):
    case = text(source="case_name")
    status = text("passed, not_accepted, failed, unchecked or skipped.")
    counts = serializers.BooleanField(help_text="Whether it can earn a rank.")
    held = serializers.BooleanField(help_text="Its time is too short to be true.")
    reason = text("Why it does not count.")
    time_s = number()
    bytes_per_s = number()
    flops_per_s = number()
    peak_bytes = number("The most memory that one call held, beyond its inputs.")
    noise = number("The spread of single calls, as a ratio.")
    quantiles_s = serializers.ListField(
        child=serializers.FloatField(),
        help_text="Of the samples: 0%, 5% ... 100%.",
        source="quantiles",
    )

    def to_representation(self, instance: Result) -> dict[str, Any]:
        shown = super().to_representation(instance)
        return shown | {"quantiles_s": quantiles.unpack(instance.quantiles)}


class SubmissionDetailSerializer(SubmissionSerializer):
    environment = serializers.DictField(child=text())
    query = serializers.DictField(
        child=text(), source="document.query", help_text="What the upload's query supplied."
    )
    warnings = names(source="document.warnings")
    library_operations = names("Those of PyTorch that its recorded calls ran.")
    cases = ResultSerializer(many=True, source="results")
    entry = text("Of submitted code: the file that was run.", source="entry_file")
    source = serializers.DictField(  # type: ignore[assignment]
        child=text(),
        source="document.submitted_files",
        help_text="Of submitted code: its files, unless private. Others are in the document.",
    )

    class Meta(SubmissionSerializer.Meta):
        fields = read_only_fields = [
            *SubmissionSerializer.Meta.fields,
            *("environment", "query", "warnings", "cases", "entry", "source", "library_operations"),
        ]


class SubmissionList(UploadView):
    @extend_schema(
        operation_id="list_submissions",
        parameters=[ListQuery],
        responses={200: page_of(SubmissionSerializer), **errors()},
    )
    def get(self, request: Request) -> Response:
        """Submissions, last uploaded first. Withdrawn ones are listed only on request."""
        query = {name: value for name, value in read_query(request, ListQuery).items() if value}
        columns = {"account": "account__username", "branch": "branch"}
        rows = Submission.objects.with_names().visible_to(request.user)
        rows = rows.filter(
            withdrawn_at__isnull="withdrawn" not in query,
            **{column: query[name] for name, column in columns.items() if name in query},
        )
        if "kernel" in query:
            rows = rows.filter(kernel__in=Kernel.objects.named(query["kernel"]))
        if "commit" in query:
            rows = rows.of_commit(query["commit"])
        if "implementation" in query:
            rows = rows.filter(entry__key=key_of(query["implementation"]))
        if "device" in query:
            rows = rows.filter(entry__board__device=Device.objects.find(query["device"]) or 0)
        describe = partial(SubmissionSerializer, many=True, context={"request": request})
        return respond_with_page(request, rows, lambda page: describe(page).data)

    @extend_schema(
        operation_id="upload_submission",
        parameters=[UploadQuery],
        request={"application/json": DOCUMENT},
        responses={
            201: OpenApiResponse(ReceiptSerializer, "Stored."),
            200: OpenApiResponse(ReceiptSerializer, "This account has uploaded it before."),
            **errors(403, 413, 429),
        },
    )
    def post(self, request: Request) -> Response:
        """Upload one result document. It is stored whole or not at all, and only once."""
        supplied = read_query(request, UploadQuery) if request.query_params else {}
        adoption = adoption_check(request) if supplied.pop("adopt_cases", False) else None
        receipt = ingest(self.body(), self.account, Overrides(**supplied), adoption)
        answer = ReceiptSerializer(receipt, context={"request": request}).data
        return Response(answer, status=201 if receipt.created else 200)


class SubmissionDetail(ZooView):
    @extend_schema(
        operation_id="read_submission", responses={200: SubmissionDetailSerializer, **errors(404)}
    )
    def get(self, request: Request, submission_id: int) -> Response:
        """One submission, with each case as the server has read it."""
        results = Result.objects.annotate(case_name=F("case__name")).order_by("pk")
        rows = Submission.objects.with_names().prefetch_related(Prefetch("results", results))
        whole = rows.select_related("document").defer("document__compressed")
        found = whole.find(submission_id, request.user)
        shown = SubmissionDetailSerializer(found, context={"request": request}).data
        return Response(shown if may_read_code(request) else {**shown, "source": {}})


class SubmissionDocument(ZooView):
    @extend_schema(
        operation_id="read_document",
        responses={200: OpenApiResponse(DOCUMENT, "The document."), **errors(404)},
    )
    def get(self, request: Request, submission_id: int) -> HttpResponse:
        """The document as it was uploaded. Its source and logs may need a token."""
        document = Submission.objects.find(submission_id, request.user).document
        if not may_read_code(request):
            return JsonResponse(document.without_code(), headers={"Zoo-Withheld": "source, logs"})
        return HttpResponse(document.text(), content_type="application/json")


def adoption_check(request: Request) -> Callable[[Kernel], None]:
    # A command that runs on the server itself could change its database anyway.
    is_local = request.META.get("zoo.command_token") == getattr(request.auth, "pk", "")

    def check(kernel: Kernel) -> None:
        if not (is_local or moderation.may_promote(request.user, kernel)):
            who = f"its owner, {kernel.owner}," if kernel.owner else "a command on the server"
            raise PermissionDenied(
                f"Only {who} or an admin can change the cases of {excerpt(kernel.name)}."
            )

    return check


class WithdrawalSerializer(serializers.Serializer[Any]):
    reason = text(default="", max_length=moderation.MAX_REASON_LENGTH)


class FileQuery(serializers.Serializer[Any]):
    whole_file = serializers.BooleanField(
        default=False, help_text="Also the other runs that were imported from its file."
    )


class ChangedSerializer(SubmissionSerializer):
    changed_ids = serializers.SerializerMethodField(help_text="The runs that this call changed.")

    class Meta(SubmissionSerializer.Meta):
        fields = read_only_fields = [*SubmissionSerializer.Meta.fields, "changed_ids"]

    def get_changed_ids(self, submission: Submission) -> list[int]:
        return list(self.context["ids"])


class Withdraw(ZooView):
    @extend_schema(
        operation_id="withdraw_submission",
        parameters=[FileQuery],
        request=WithdrawalSerializer,
        responses={200: ChangedSerializer, **errors(403, 404, 413)},
    )
    def post(self, request: Request, submission_id: int) -> Response:
        """Take it off every board and list. For its uploader or an admin."""
        submission = moderation.find_changeable(submission_id, self.account)
        body = self.body()
        # What clients send for a form with no fields.
        is_empty = not body.strip() or (body.startswith(b"--") and b"name=" not in body)
        if not isinstance(given := {} if is_empty else validation.loads(body), dict):
            raise InputError('the body must be empty, or a JSON object such as {"reason": "..."}')
        form = WithdrawalSerializer(data=given)
        form.is_valid(raise_exception=True)
        reason, query = form.validated_data["reason"], read_query(request, FileQuery)
        ids = moderation.withdraw(submission, self.account, reason, whole_file=query["whole_file"])
        return _changed(request, submission, ids)


class Reinstate(ZooView):
    @extend_schema(
        operation_id="reinstate_submission",
        parameters=[FileQuery],
        request=None,
        responses={200: ChangedSerializer, **errors(403, 404)},
    )
    def post(self, request: Request, submission_id: int) -> Response:
        """Undo a withdrawal. Only an admin can undo an admin's."""
        submission = moderation.find_changeable(submission_id, self.account, to_reinstate=True)
        query = read_query(request, FileQuery)
        ids = moderation.reinstate(submission, whole_file=query["whole_file"])
        return _changed(request, submission, ids)


def _changed(request: Request, submission: Submission, ids: Sequence[int]) -> Response:
    return Response(ChangedSerializer(submission, context={"request": request, "ids": ids}).data)
