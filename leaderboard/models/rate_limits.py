"""The limit on how often something may be done: uploading, and giving a wrong password."""

import math
from datetime import timedelta

from django.conf import settings
from django.db import models, transaction
from django.db.models import F
from django.utils import timezone


class RateLimited(Exception):
    def __init__(self, wait_s: int) -> None:
        super().__init__(f"try again in {wait_s} s")
        self.wait_s = wait_s


class RateWindow(models.Model):
    """A fixed window, kept in a row so that it holds across workers and machines."""

    key = models.CharField(max_length=64, unique=True)
    ends_at = models.DateTimeField()
    count = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.count} until {self.ends_at:%H:%M}"


def spend(key: str, limit: int, length: timedelta) -> None:
    """Count one more, or raise RateLimited if the key's window already holds `limit`."""
    with_room = RateWindow.objects.filter(key=key, ends_at__gt=timezone.now(), count__lt=limit)
    if with_room.update(count=F("count") + 1):
        return
    with transaction.atomic():
        rows = RateWindow.objects.select_for_update()
        window = rows.get_or_create(key=key, defaults={"ends_at": timezone.now()})[0]
        now = timezone.now()
        # It ends too late only if the clock has been set back.
        if not now < window.ends_at <= now + length:
            window.ends_at, window.count = now + length, 0
        if window.count >= limit:
            raise RateLimited(math.ceil((window.ends_at - now).total_seconds()))
        window.count += 1
        window.save()


def count_upload(uploader: models.Model) -> None:
    """The uploader is a token, or on the Upload page an account."""
    key = f"uploads of {uploader._meta.model_name} {uploader.pk}"
    spend(key, settings.ZOO_UPLOADS_PER_MINUTE, timedelta(minutes=1))
