"""Who may read code: source, references, commands, and the logs that quote them.

An error's first line says what went wrong, and belongs to the result. The rest is a log.
"""

from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from leaderboard.web.authentication import has_account


def may_read_code(request: HttpRequest) -> bool:
    return not is_code_private(request) or has_account(request)


def is_code_private(request: HttpRequest) -> bool:
    # Any client can send "Host: localhost" to a WSGI server that listens on the network.
    hosts = [*settings.ZOO_NAMED_HOSTS, request.META.get("REMOTE_ADDR", "")]
    is_shared = settings.ZOO_ON_THE_NETWORK or not all(map(_is_loopback, hosts))
    return settings.ZOO_PRIVATE or (is_shared and not settings.ZOO_PUBLIC_SOURCE)


def require_code_access(request: HttpRequest) -> None:
    if not may_read_code(request):
        raise PermissionDenied(
            'Code is private on this server. Log in, or send "Authorization: Bearer TOKEN".'
        )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host == "localhost"
