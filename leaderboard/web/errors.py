"""Refusals that say what was wrong: {"errors": [{"path", "message"}]} under /api/, else a page."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

from django.conf import settings
from django.core.exceptions import (
    DisallowedHost,
    PermissionDenied,
    RequestDataTooBig,
    SuspiciousOperation,
)
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from rest_framework import exceptions, serializers

from leaderboard.models.rate_limits import RateLimited
from zoo.errors import InputError, Problem, path_of
from zoo.text import MAX_INPUT_BYTES

_TOO_LARGE = f"larger than the limit of {MAX_INPUT_BYTES // 2**20} MiB"
_OTHER_HOST = "This server does not answer to that host name. Add it to ZOO_ALLOWED_HOSTS."

_log = logging.getLogger(__name__)


class ProblemSerializer(serializers.Serializer[Any]):
    path = serializers.CharField(allow_blank=True, help_text="Empty if it concerns the whole.")
    message = serializers.CharField()


class ErrorsSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        # A class attribute of this name would hide the serializer's own `errors`.
        return {"errors": ProblemSerializer(many=True)}


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        if is_api(request):
            return error_response(400, _OTHER_HOST)
        return HttpResponse(_OTHER_HOST, "text/plain", status=400)
    if is_api(request):
        return handle_exception(exception, None) or error_response(400, "a malformed request")
    title = "That request cannot be answered"
    if isinstance(exception, InputError):
        return _error_page(request, 400, title, *map(str, exception.problems))
    # Django refuses some requests that cannot even be parsed, so the page must not read them.
    return _error_page(None, 400, title, "The request is too large or malformed.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = str(exception) or "Your account may not do that."
    return _error_page(request, 403, "Not allowed", message)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = "Go back, reload the page and send it again. Cookies must be on."
    return _error_page(request, 403, "The form has expired", advice)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if is_api(request):
        return error_response(404, "There is no such route. /api/v1/ lists them.")
    # An address that matches no route carries the list of routes instead of a message.
    message = next((text for text in exception.args if isinstance(text, str)), None)
    return _error_page(request, 404, "Not found", message or "There is no page at this address.")


def too_large() -> HttpResponse:
    return _error_page(None, 413, "Nothing was stored", f"The upload is {_TOO_LARGE}.")


def server_error(request: HttpRequest) -> HttpResponse:
    if is_api(request):
        return error_response(500, "The server failed. The cause is in its log.")
    return _error_page(None, 500, "The server failed", "The cause is in the server's log.")


def _error_page(request: HttpRequest | None, status: int, title: str, *lines: str) -> HttpResponse:
    """Without the request, it needs no database."""
    context = {"status": status, "title": title, "lines": lines}
    return render(request, "error.html", context, status=status)


def error_response(status: int, *problems: Problem | str, **headers: str) -> JsonResponse:
    listed = [{"path": p.path, "message": p.message} for p in InputError(*problems).problems]
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return JsonResponse({"errors": listed}, status=status, headers=named)


def handle_exception(error: Exception, context: object) -> JsonResponse | None:
    match error:
        case InputError():
            return error_response(400, *error.problems)
        case RequestDataTooBig():
            return error_response(413, f"the upload is {_TOO_LARGE}")
        case RateLimited():
            limit = f"a token may upload {settings.ZOO_UPLOADS_PER_MINUTE:,} times a minute"
            return error_response(429, f"{limit}; {error}", Retry_After=str(error.wait_s))
        case Http404():
            return error_response(404, str(error) or "There is no such thing.")
        case PermissionDenied():
            return error_response(403, str(error) or "This account may not do that.")
        case SuspiciousOperation():
            return error_response(400, "the request is malformed or has too many parts")
        case exceptions.APIException():
            headers = {"WWW-Authenticate": "Bearer"} if error.status_code == 401 else {}
            return error_response(error.status_code, *_flatten(error.detail, ()), **headers)
        case OperationalError() | InterfaceError():
            _log.error("The database failed: %s", error)
            message = "The database is unavailable or its disk is full; nothing was stored."
            return error_response(503, message, Retry_After="5")
    return None


def _flatten(detail: Any, path: Iterable[str | int]) -> Iterator[Problem]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _flatten(inner, path if key == "non_field_errors" else [*path, key])
    elif isinstance(detail, list):
        for inner in detail:
            yield from _flatten(inner, path)
    else:
        yield Problem(path_of(path), str(detail))
