from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponsePermanentRedirect
from django.middleware.common import CommonMiddleware

from leaderboard.web.access import has_account
from leaderboard.web.errors import bad_request, is_api, too_large
from zoo.errors import InputError, Problem, excerpt
from zoo.text import MAX_INPUT_BYTES

Handler = Callable[[HttpRequest], HttpResponse]

# A file at its limit, and the fields around it.
_LARGEST_FORM_BYTES = MAX_INPUT_BYTES + 2**16

POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)


def content_security_policy(get_response: Handler) -> Handler:
    """Pages show uploaded text, so no inline script or style runs and nothing outside loads."""

    def add_policy(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return add_policy


def limit_forms(get_response: Handler) -> Handler:
    """Django spools a file of any size to disk, for anyone, before it looks at the CSRF token."""

    def check_length(request: HttpRequest) -> HttpResponse:
        declared = str(request.META.get("CONTENT_LENGTH") or "").strip()
        is_too_long = declared.isdecimal() and float(declared) > _LARGEST_FORM_BYTES
        return too_large() if is_too_long and not is_api(request) else get_response(request)

    return check_length


class _RedirectKeepingMethod(HttpResponsePermanentRedirect):
    status_code = 308


class Addresses(CommonMiddleware):
    """Adds a missing final slash, and refuses the one character that PostgreSQL cannot look up."""

    # After a 301, clients repeat an upload as a GET, which would seem to succeed.
    response_redirect_class = _RedirectKeepingMethod

    def process_view(self, request: HttpRequest, *_: object) -> HttpResponse | None:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            name = next((key for key, texts in request.GET.lists() if "\0" in "".join(texts)), "")
            return bad_request(request, InputError(Problem(excerpt(name), "holds a NUL character")))
        return None


class PrivateMode(LoginRequiredMiddleware):
    """With ZOO_PRIVATE, pages need a login or a token. The API's views see to that themselves."""

    def process_view(
        self, request: HttpRequest, view_func: Any, view_args: Any, view_kwargs: Any
    ) -> HttpResponseBase | None:
        if not settings.ZOO_PRIVATE:
            return None
        is_login = request.resolver_match and request.resolver_match.url_name == "login"
        if is_login or has_account(request):
            return None
        return super().process_view(request, view_func, view_args, view_kwargs)
