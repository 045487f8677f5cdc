from django.conf import settings
from django.db import models

from leaderboard.models.tokens import Uploader


class LoginCount(models.Model):
    """Recent wrong passwords, kept in the database so that all workers and servers count as one."""

    # A digest, as people type their password into the name's field too.
    key = models.CharField(max_length=64, unique=True)
    started_at = models.DateTimeField(db_index=True)
    failures = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.failures} since {self.started_at:%H:%M}"


class BrowserUploads(Uploader):
    """An account's uploads from the Upload page, which come with no token."""

    account = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )

    class Meta:
        verbose_name_plural = "browser uploads"

    def __str__(self) -> str:
        return f"uploads of {self.account}"
