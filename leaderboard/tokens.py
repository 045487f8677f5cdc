"""Making, finding and revoking tokens, and limiting how fast one uploads."""

import hashlib
import math
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import F
from django.http import HttpRequest
from django.utils import timezone

from leaderboard.models import Token
from leaderboard.models.tokens import Uploader
from zoo.errors import InputError, excerpt

LOCAL_ACCOUNT = "local"
MAX_NAME_LENGTH = 200
_MINUTE = timedelta(minutes=1)


class TooManyUploads(Exception):
    def __init__(self, wait_s: int) -> None:
        limit = settings.ZOO_UPLOADS_PER_MINUTE
        super().__init__(f"a token may upload {limit:,} times a minute; try again in {wait_s} s")
        self.wait_s = wait_s


def account_named(name: str) -> User:
    """The account, made without a password if it is new."""
    try:
        User._meta.get_field("username").clean(name, None)
    except ValidationError:
        raise InputError(
            f'"{excerpt(name)}" cannot name an account: use up to 150 letters, digits and @ . + - _'
        ) from None
    return User.objects.get_or_create(username=name, defaults={"password": make_password(None)})[0]


def create_token(account: User, name: str) -> tuple[Token, str]:
    """The row and its secret, which cannot be had again."""
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"a token's name is one line of 1 to {MAX_NAME_LENGTH} characters")
    secret = f"zoo_{secrets.token_hex(24)}"
    token = Token.objects.create(
        account=account, name=name, prefix=secret[:12], digest=_digest(secret)
    )
    return token, secret


def revoke_token(token: Token) -> None:
    Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now())


def bearer_secret(request: HttpRequest) -> str | None:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def find_token(secret: str) -> Token | None:
    """The token, unless it is unknown or revoked or its account is disabled."""
    try:
        token = Token.objects.select_related("account").get(digest=_digest(secret))
    except Token.DoesNotExist:
        return None
    if token.revoked_at or not token.account.is_active:
        return None
    now = timezone.now()
    # To the minute, so that reading seldom has to write.
    if token.last_used_at is None or now - token.last_used_at > _MINUTE:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def count_upload(token: Uploader) -> None:
    """Raise TooManyUploads if it has spent this minute's share."""
    now = timezone.now()
    row = type(token)._default_manager.filter(pk=token.pk)
    started = token.minute_started_at
    if started is None or not timedelta() <= now - started < _MINUTE:
        # Of several workers that see the minute end, only one starts the next.
        row.filter(minute_started_at=started).update(minute_started_at=now, uploads_in_minute=0)
        started = now
    below_limit = row.filter(uploads_in_minute__lt=settings.ZOO_UPLOADS_PER_MINUTE)
    if not below_limit.update(uploads_in_minute=F("uploads_in_minute") + 1):
        raise TooManyUploads(math.ceil((started + _MINUTE - now).total_seconds()))


def _digest(secret: str) -> str:
    # The secret is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
