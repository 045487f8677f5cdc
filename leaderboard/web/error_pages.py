"""Error pages that say what was wrong."""

from collections.abc import Sequence

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from zoo.errors import InputError
from zoo.text import MAX_INPUT_BYTES


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    title = "That request cannot be answered"
    if isinstance(exception, InputError):
        return _error(request, 400, title, [str(problem) for problem in exception.problems])
    # Django refuses some requests that cannot even be parsed, so the page must not read them.
    advice = "The request is too large or malformed."
    return _bare_error(400, title, advice)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error(request, 403, "Not allowed", [str(exception) or "Your account may not do that."])


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = "Go back, reload the page and send it again. Cookies must be on."
    return _error(request, 403, "The form has expired", [advice])


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    # An address that matches no route carries the list of routes instead of a message.
    message = next((text for text in exception.args if isinstance(text, str)), None)
    return _error(request, 404, "Not found", [message or "There is no page at this address."])


def too_large() -> HttpResponse:
    limit = f"The upload is larger than the limit of {MAX_INPUT_BYTES // 2**20} MiB."
    return _bare_error(413, "Nothing was stored", limit)


def server_error(request: HttpRequest) -> HttpResponse:
    return _bare_error(500, "The server failed", "The cause is in the server's log.")


def _error(request: HttpRequest, status: int, title: str, lines: Sequence[str]) -> HttpResponse:
    context = {"status": status, "title": title, "lines": lines}
    return render(request, "error.html", context, status=status)


def _bare_error(status: int, title: str, line: str) -> HttpResponse:
    """Rendered without the request, so that it needs no database."""
    context = {"status": status, "title": title, "lines": [line]}
    return HttpResponse(render_to_string("error.html", context), status=status)
