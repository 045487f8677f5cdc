"""The routes for those who queue jobs."""

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.jobs import queueing
from leaderboard.jobs.api import serializers
from leaderboard.jobs.api.base import QueueView, conflict
from leaderboard.jobs.submitting import CodeOrder, submit
from leaderboard.web.api import errors, read_query, respond_with_page
from zoo import submitted_code
from zoo.errors import Problem, refuse


class JobList(QueueView):
    @extend_schema(
        operation_id="list_jobs",
        parameters=[serializers.JobQuery],
        responses={200: serializers.JobPageSerializer, **errors()},
    )
    def get(self, request: Request) -> Response:
        """The queue and its past, newest first."""
        query = read_query(request, serializers.JobQuery)
        wanted = {name: query[name] for name in ("kernel", "device", "state") if query.get(name)}
        found = queueing.listed().visible_to(request.user).filter(**wanted)
        response = respond_with_page(
            request, found, lambda p: self.show(serializers.JobSerializer, p, p)
        )
        response.data["warnings"] = list(filter(None, [queueing.why_unavailable()]))
        return response

    @extend_schema(
        operation_id="queue_jobs",
        request=serializers.OrderSerializer,
        responses={
            200: serializers.QueuedSerializer,
            201: serializers.QueuedSerializer,
            **errors(413),
            **conflict("The queue is full, or the account has too many submissions waiting."),
        },
    )
    def post(self, request: Request) -> Response:
        """Queue a kernel's implementations, or with `source` code of your own.

        The answer is 200 if equal jobs already wait, or the same code was submitted before.
        """
        given = self.read_body(serializers.OrderSerializer, closed=True)
        code = {name: given.pop(name) for name in ("source", "entry", "name", "check")}
        if code["source"] is None:
            refuse(Problem(name, "is for a job with source") for name in code if code[name])
            queued = queueing.enqueue(queueing.Order(**given), self.account)
        else:
            named = {name: given.pop(name) for name in ("implementations", "stale")}
            refuse(Problem(name, "is for a job without source") for name in named if named[name])
            order = CodeOrder(**given, check=code.pop("check"), code=submitted_code.accept(**code))
            queued = submit(order, self.account)
        jobs = [job for job, _ in queued.jobs]
        answer = {"jobs": jobs, "warnings": queued.warnings}
        status = 201 if any(is_new for _, is_new in queued.jobs) else 200
        return Response(self.show(serializers.QueuedSerializer, answer, jobs), status)


class JobDetail(QueueView):
    @extend_schema(
        operation_id="read_job", responses={200: serializers.JobWithLogSerializer, **errors(404)}
    )
    def get(self, request: Request, id: int) -> Response:
        """One job, with its cases and its log. A check is shown only to its author."""
        job = queueing.find_job(id, request.user)
        return Response(self.show(serializers.JobWithLogSerializer, job, [job]))


class JobCancel(QueueView):
    @extend_schema(
        operation_id="cancel_job",
        request=None,
        responses={200: serializers.JobSerializer, **errors(403, 404)},
    )
    def post(self, request: Request, id: int) -> Response:
        """Stop a job, or take it out of the queue. One that has ended stays as it is."""
        queueing.cancel(queueing.find_to_cancel(id, self.account), self.account)
        return Response(self.show(serializers.JobSerializer, queueing.find_job(id)))
