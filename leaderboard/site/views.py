"""The health probe, and errors that arise outside a view: JSON under /api/, pages elsewhere."""

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import DisallowedHost
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from leaderboard.models import Kernel
from leaderboard.web import error_pages as pages
from leaderboard.web.api_errors import error_response, handle_exception

_OTHER_HOST = "This server does not answer to that host name. Add it to ZOO_ALLOWED_HOSTS."


@login_not_required
@never_cache
@require_safe
def health(request: HttpRequest) -> JsonResponse:
    """For probes. The broker plays no part, as uploads and pages work without it."""
    try:
        Kernel.objects.exists()
    except Error:
        return JsonResponse({"status": "the database is unavailable"}, status=503)
    return JsonResponse({"status": "ok"})


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        if is_api(request):
            return error_response(400, _OTHER_HOST)
        return HttpResponse(_OTHER_HOST, "text/plain", status=400)
    if is_api(request):
        return handle_exception(exception, None) or error_response(400, "a malformed request")
    return pages.bad_request(request, exception)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if is_api(request):
        return error_response(404, "There is no such route. /api/v1/ lists them.")
    return pages.not_found(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    if is_api(request):
        return error_response(500, "The server failed. The cause is in its log.")
    return pages.server_error(request)


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")
