from collections.abc import Sequence
from typing import Any

from drf_spectacular.utils import OpenApiResponse
from rest_framework import exceptions, serializers
from rest_framework.response import Response

from leaderboard.jobs import turns
from leaderboard.jobs.attempts import NotHeld
from leaderboard.jobs.models import Job
from leaderboard.jobs.queueing import QueueUnavailable
from leaderboard.jobs.results import prepare_for_reader
from leaderboard.models import Token
from leaderboard.web.api import ZooView
from leaderboard.web.api_errors import ErrorsSerializer
from leaderboard.web.links import absolute_url
from zoo.errors import InputError, Problem, excerpt, refuse
from zoo.validation import strict_json

# A full report, with every character escaped.
_MAX_BODY_BYTES = 2**23


class _Conflict(exceptions.APIException):
    status_code = 409


def conflict(meaning: str) -> dict[int, OpenApiResponse]:
    return {409: OpenApiResponse(ErrorsSerializer, meaning)}


class QueueView(ZooView):
    max_values = 20_000

    @property
    def token(self) -> Token:
        if not isinstance(token := self.request.auth, Token):
            raise exceptions.NotAuthenticated
        return token

    def handle_exception(self, exc: Exception) -> Response:
        is_conflict = isinstance(exc, NotHeld | QueueUnavailable)
        return super().handle_exception(_Conflict(str(exc)) if is_conflict else exc)

    def read_body(
        self, shape: type[serializers.Serializer[Any]], *, closed: bool = False
    ) -> dict[str, Any]:
        """With `closed` an unknown field is refused. A newer worker's are passed over."""
        if len(body := self.body()) > _MAX_BODY_BYTES:
            limit = f"{_MAX_BODY_BYTES // 2**20} MiB"
            raise InputError(f"the body is larger than {limit}; the limit for source is 1 MiB")
        if not isinstance(given := strict_json.loads(body), dict):
            raise InputError("the body must be a JSON object")
        if _count_values(given, self.max_values) > self.max_values:
            raise InputError(f"the body holds more than {self.max_values:,} values")
        form = shape(data=given)
        if closed:
            message = f"is not one of {', '.join(form.fields)}"
            refuse(Problem(excerpt(name), message) for name in given if name not in form.fields)
        form.is_valid(raise_exception=True)
        return dict(form.validated_data)

    def show(
        self, shape: type[serializers.Serializer[Any]], shown: Any, jobs: Sequence[Job] = ()
    ) -> Any:
        """`jobs` are those in it whose place in the queue, or rank, is to be shown."""
        prepare_for_reader(self.request, jobs)
        context = {"origin": absolute_url(self.request, ""), "places": turns.places(jobs)}
        return shape(shown, many=isinstance(shown, list), context=context).data


def _count_values(given: dict[str, Any], limit: int) -> int:
    """Serializers take microseconds over each, so this stops counting past the limit."""
    count, containers = 0, list[Any]([given])
    while containers and (count := count + len(containers[-1])) <= limit:
        last = containers.pop()
        values = last.values() if isinstance(last, dict) else last
        containers += (value for value in values if isinstance(value, dict | list))
    return count
