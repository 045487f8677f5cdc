"""The limit on wrong passwords."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from leaderboard.accounts.models import LoginCount

WINDOW = timedelta(minutes=15)
# The tightest limit is on the pair, so one stranger cannot lock an account's owner out.
FOR_NAME_AT_ADDRESS = 10
FOR_NAME = 50
FOR_ADDRESS = 100

LIMITED = "too_many_failures"


@contextmanager
def limited_attempt(request: HttpRequest | None, name: str) -> Iterator[None]:
    """Surrounds the check of a password, which raises if it is wrong.

    The attempt counts as failed before it is made, so that guesses sent at once cannot all pass.
    """
    address = _address(request) if request else ""
    # With the stored hash in the key, setting a new password ends a lock.
    stored = User.objects.filter(username=name).values_list("password", flat=True).first()
    pair, account, origin = _key(name, stored, address), _key(name, stored), _key(address)
    _count({pair: FOR_NAME_AT_ADDRESS, account: FOR_NAME, origin: FOR_ADDRESS})
    yield
    LoginCount.objects.filter(key=pair).delete()
    for key in (account, origin):
        LoginCount.objects.filter(key=key, failures__gt=0).update(failures=F("failures") - 1)


def _count(limits: dict[str, int]) -> None:
    now = timezone.now()
    LoginCount.objects.filter(started_at__lte=now - WINDOW).delete()
    with transaction.atomic():
        for key, limit in limits.items():
            rows = LoginCount.objects.select_for_update()
            count = rows.get_or_create(key=key, defaults={"started_at": now})[0]
            if count.failures >= limit:
                raise _refusal(count.started_at + WINDOW - now)
            LoginCount.objects.filter(pk=count.pk).update(failures=F("failures") + 1)


def _refusal(wait: timedelta) -> ValidationError:
    wait_s = math.ceil(wait.total_seconds())
    return ValidationError(
        "Too many wrong passwords. Try again in %(minutes)d min.",
        code=LIMITED,
        params={"minutes": math.ceil(wait_s / 60), "wait_s": wait_s},
    )


def _address(request: HttpRequest) -> str:
    """Behind the TLS proxy, the address that the proxy added; the client wrote any before it."""
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    is_proxied = settings.SECURE_PROXY_SSL_HEADER is not None
    return forwarded if is_proxied and forwarded else str(request.META.get("REMOTE_ADDR", ""))


def _key(*parts: str | None) -> str:
    return salted_hmac(__name__, ascii(parts), algorithm="sha256").hexdigest()
