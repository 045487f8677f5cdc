"""Accounts' tokens."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from leaderboard.models.waiting import unless_database_is_busy
from zoo.errors import InputError, excerpt

LOCAL_ACCOUNT = "local"
MAX_NAME_LENGTH = 200
_MINUTE = timedelta(minutes=1)


def account_named(name: str) -> User:
    """The account, made without a password if it is new."""
    try:
        User._meta.get_field("username").clean(name, None)
    except ValidationError:
        raise InputError(
            f'"{excerpt(name)}" cannot name an account: use up to 150 letters, digits and @ . + - _'
        ) from None
    return User.objects.get_or_create(username=name, defaults={"password": make_password(None)})[0]


class TokenRole(models.IntegerChoices):
    """Which jobs a worker with the token may run. Each role may do all that those before it may."""

    OWN = 0, "its own account's jobs"
    FLEET = 1, "anyone's named jobs"
    TRUSTED = 2, "trusted: submitted code too"


class TokenManager(models.Manager["Token"]):
    def issue(
        self, account: User, name: str, role: TokenRole = TokenRole.FLEET
    ) -> tuple["Token", str]:
        """A new token and its secret, which cannot be had again."""
        if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise InputError(f"a token's name is one line of 1 to {MAX_NAME_LENGTH} characters")
        secret = f"zoo_{secrets.token_hex(24)}"
        token = self.create(
            account=account, name=name, role=role, prefix=secret[:12], digest=_digest(secret)
        )
        return token, secret

    def find(self, secret: str) -> "Token | None":
        """The token, unless it is unknown or revoked or its account is disabled."""
        try:
            token = self.select_related("account").get(digest=_digest(secret))
        except Token.DoesNotExist:
            return None
        if token.revoked_at or not token.account.is_active:
            return None
        now = timezone.now()
        # To the minute, so that reading seldom has to write.
        if token.last_used_at is None or now - token.last_used_at > _MINUTE:
            with unless_database_is_busy():
                self.filter(pk=token.pk).update(last_used_at=now)
        return token


class Token(models.Model):
    """Lets a script act for an account. The secret itself is never stored."""

    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.TextField()
    role = models.PositiveSmallIntegerField(
        choices=TokenRole, default=TokenRole.OWN, editable=False
    )
    prefix = models.CharField(max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    objects = TokenManager()

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"

    @property
    def is_trusted(self) -> bool:
        return self.role == TokenRole.TRUSTED

    def revoke(self) -> None:
        Token.objects.filter(pk=self.pk, revoked_at=None).update(revoked_at=timezone.now())


def _digest(secret: str) -> str:
    # The secret is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
