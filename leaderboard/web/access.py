"""Who is asking, whether they may write, and whether they may read code.

Code is source, references, commands, and the logs that quote them. An error's first line says what
went wrong, and belongs to the result. The rest is a log.
"""

from contextlib import suppress
from ipaddress import ip_address
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from leaderboard.models import Token
from zoo.paths import program_name


def bearer_secret(request: HttpRequest) -> str | None:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def has_account(request: HttpRequest) -> bool:
    """Whether it comes with a login or a valid token."""
    if request.user.is_authenticated:
        return True
    return bool((secret := bearer_secret(request)) and Token.objects.find(secret))


class BearerAuthentication(BaseAuthentication):
    """A token, or for reading also the login of a browser, which then needs no CSRF check."""

    def authenticate(self, request: Request) -> tuple[User, Token | None] | None:
        if (secret := bearer_secret(request)) is not None:
            if token := Token.objects.find(secret):
                return token.account, token
            raise exceptions.AuthenticationFailed("The token is unknown or has been revoked.")
        if request.method in SAFE_METHODS and isinstance(user := request._request.user, User):
            return user, None
        return None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class TokenToWrite(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        is_open = request.method in SAFE_METHODS and not settings.ZOO_PRIVATE
        # A method that the route lacks is better told so than asked for a token.
        if is_open or request.user.is_authenticated or request.method not in view.allowed_methods:
            return True
        raise exceptions.NotAuthenticated(
            'This needs the header "Authorization: Bearer TOKEN". '
            f"Make one on your account's page, or with `{program_name()} create_token NAME`."
        )


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_requirement(self, auto_schema: Any) -> list[dict[str, list[str]]]:
        is_open = auto_schema.method in SAFE_METHODS and not settings.ZOO_PRIVATE
        return [{"token": []}, {}] if is_open else [{"token": []}]

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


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
