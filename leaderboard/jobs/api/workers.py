"""The routes that a worker uses."""

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.api.submissions import DOCUMENT
from leaderboard.jobs import attempts, workers
from leaderboard.jobs.api import serializers
from leaderboard.jobs.api.base import QueueView, conflict
from leaderboard.jobs.models import Job, Worker
from leaderboard.jobs.queueing import QueueUnavailable, find_job, why_unavailable
from leaderboard.web.api import PageQuery, errors, page_of, read_query, respond_with_page
from zoo.errors import InputError, Problem
from zoo.fleet import Ending

_REFUSALS = {**errors(404, 413), **conflict("The job is not this worker's to run.")}


class WorkerList(QueueView):
    # A worker names every implementation of every kernel folder.
    max_values = 250_000

    @extend_schema(
        operation_id="list_workers",
        parameters=[PageQuery],
        responses={200: page_of(serializers.WorkerSerializer), **errors()},
    )
    def get(self, request: Request) -> Response:
        """The workers of the last 30 days."""
        found = Worker.objects.select_related("account")
        return respond_with_page(
            request, found, lambda p: self.show(serializers.WorkerSerializer, p)
        )

    @extend_schema(
        operation_id="announce_worker",
        request=serializers.AnnouncementSerializer,
        responses={
            200: serializers.WelcomeSerializer,
            **errors(403, 413),
            **conflict("The broker's address is malformed."),
        },
    )
    def post(self, request: Request) -> Response:
        """Say that a worker is there and what it can run. It does so several times a lease."""
        facts = self.read_body(serializers.AnnouncementSerializer)
        if reason := why_unavailable():
            raise QueueUnavailable(reason)
        worker = workers.announce(self.account, role=self.token.role, **facts)
        welcome = {"id": worker.pk, "lease_s": settings.ZOO_JOB_LEASE_S}
        has_broker = bool(settings.CELERY_BROKER_URL)
        return Response(welcome | {"trusted": self.token.is_trusted, "has_broker": has_broker})


class _Claiming(QueueView):
    def read_claim(self) -> tuple[Worker, str]:
        given = self.read_body(serializers.ClaimSerializer)
        if not (worker := Worker.objects.filter(pk=given["worker"], account=self.account).first()):
            raise InputError(Problem("worker", "is not one that this account has announced"))
        # Another token of the account may have announced it.
        worker.role = self.token.role
        return worker, given["claim"]

    def answer(self, job: Job) -> Response:
        return Response(self.show(serializers.ClaimedJobSerializer, find_job(job.pk)))


class NextJobClaim(_Claiming):
    @extend_schema(
        operation_id="claim_next_job",
        request=serializers.ClaimSerializer,
        responses={200: serializers.ClaimedJobSerializer, 204: None, **errors(413)},
    )
    def post(self, request: Request) -> Response:
        """Begin an attempt at the job that is next for this worker. 204 if none waits."""
        job = attempts.claim_next(*self.read_claim())
        return self.answer(job) if job else Response(status=204)


class JobClaim(_Claiming):
    @extend_schema(
        operation_id="claim_job",
        request=serializers.ClaimSerializer,
        responses={200: serializers.ClaimedJobSerializer, **_REFUSALS},
    )
    def post(self, request: Request, id: int) -> Response:
        """Begin an attempt. Of several workers that ask, one gets the job."""
        job = find_job(id)
        attempts.claim_job(job, *self.read_claim())
        return self.answer(job)


class JobHeartbeat(QueueView):
    @extend_schema(
        operation_id="report_on_job",
        request=serializers.ReportSerializer,
        responses={204: None, **_REFUSALS},
    )
    def post(self, request: Request, id: int) -> Response:
        """Extend the lease, with progress and new log lines. After a 409 the worker must stop."""
        report = attempts.Report(**self.read_body(serializers.ReportSerializer))
        attempts.extend_lease(find_job(id), self.account, report)
        return Response(status=204)


class JobResults(QueueView):
    @extend_schema(
        operation_id="hand_in_result",
        parameters=[serializers.ClaimQuery],
        request={"application/json": DOCUMENT},
        responses={204: None, **_REFUSALS},
    )
    def post(self, request: Request, id: int) -> Response:
        """Hand in one result document. It is stored when this attempt finishes the job."""
        claim = read_query(request, serializers.ClaimQuery)["claim"]
        attempts.hand_in(find_job(id), self.account, claim, self.body())
        return Response(status=204)


class JobFinish(QueueView):
    @extend_schema(
        operation_id="finish_job",
        request=serializers.EndingSerializer,
        responses={204: None, **_REFUSALS},
    )
    def post(self, request: Request, id: int) -> Response:
        """End the attempt. `interrupted` puts the job back in the queue."""
        given = self.read_body(serializers.EndingSerializer)
        ending = Ending(given.pop("ending")), given.pop("summary"), given.pop("submission_ids")
        doubt = given.pop("doubt")
        attempts.finish(find_job(id), self.token, attempts.Report(**given), *ending, doubt)
        return Response(status=204)
