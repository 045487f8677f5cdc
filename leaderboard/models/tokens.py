from django.conf import settings
from django.db import models


class Uploader(models.Model):
    """The rate limit's window, kept in a row so that it holds across workers and machines."""

    minute_started_at = models.DateTimeField(null=True, editable=False)
    uploads_in_minute = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        abstract = True


class Token(Uploader):
    """Lets a script act for an account. The secret itself is never stored."""

    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.TextField()
    prefix = models.CharField(max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"
