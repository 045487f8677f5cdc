"""Every refusal of the API has one shape: {"errors": [{"path", "message"}]}."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

from django.core.exceptions import PermissionDenied, RequestDataTooBig, SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import Http404, JsonResponse
from rest_framework import exceptions, serializers

from leaderboard.models.tokens import TooManyUploads
from zoo.errors import InputError, Problem, path_of
from zoo.text import MAX_INPUT_BYTES

_log = logging.getLogger(__name__)


class ProblemSerializer(serializers.Serializer[Any]):
    path = serializers.CharField(allow_blank=True, help_text="Empty if it concerns the whole.")
    message = serializers.CharField()


class ErrorsSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        # A class attribute of this name would hide the serializer's own `errors`.
        return {"errors": ProblemSerializer(many=True)}


def error_response(status: int, *problems: Problem | str, **headers: str) -> JsonResponse:
    listed = [{"path": p.path, "message": p.message} for p in InputError(*problems).problems]
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return JsonResponse({"errors": listed}, status=status, headers=named)


def handle_exception(error: Exception, context: object) -> JsonResponse | None:
    match error:
        case InputError():
            return error_response(400, *error.problems)
        case RequestDataTooBig():
            limit = f"{MAX_INPUT_BYTES // 2**20} MiB"
            return error_response(413, f"the upload is larger than the limit of {limit}")
        case TooManyUploads():
            return error_response(429, str(error), Retry_After=str(error.wait_s))
        case Http404():
            return error_response(404, str(error) or "There is no such thing.")
        case PermissionDenied():
            return error_response(403, str(error) or "This account may not do that.")
        case SuspiciousOperation():
            return error_response(400, "the request is malformed or has too many parts")
        case exceptions.APIException():
            return _framework_error(error)
        case OperationalError() | InterfaceError():
            _log.error("The database failed: %s", error)
            message = "The database is unavailable or its disk is full; nothing was stored."
            return error_response(503, message, Retry_After="5")
    return None


def _framework_error(error: exceptions.APIException) -> JsonResponse:
    headers = {"WWW-Authenticate": "Bearer"} if error.status_code == 401 else {}
    return error_response(error.status_code, *_flatten(error.detail, ()), **headers)


def _flatten(detail: Any, path: Iterable[str | int]) -> Iterator[Problem]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _flatten(inner, path if key == "non_field_errors" else [*path, key])
    elif isinstance(detail, list):
        for inner in detail:
            yield from _flatten(inner, path)
    else:
        yield Problem(path_of(path), str(detail))
