import secrets

from django.conf import settings
from django.core.validators import URLValidator
from django.db import models
from django.utils import timezone

from leaderboard.models import Case, Entry, Submission


class State(models.TextChoices):
    OPEN = "open"
    ACCEPTED = "accepted"
    MUTED = "muted"


class Kind(models.TextChoices):
    FAILED = "failed"
    SLOWER = "slower"


class Alert(models.Model):
    """A submission from which cases are slower or fail."""

    submission = models.OneToOneField(Submission, models.CASCADE, related_name="alert")
    # The last run before it that had all of those cases in good order.
    previous = models.ForeignKey(Submission, models.CASCADE, related_name="+", db_index=False)
    raised_at = models.DateTimeField(default=timezone.now)
    # Set once a failure or a second run has borne it out. Webhooks wait for that.
    confirmed = models.BooleanField(default=False)
    # Later runs or a withdrawal have left it without a case.
    retracted = models.BooleanField(default=False)
    # A summary of its findings, for lists.
    slower_count = models.PositiveIntegerField(default=0)
    failed_count = models.PositiveIntegerField(default=0)
    worst_ratio = models.FloatField(null=True, blank=True)
    state = models.CharField(max_length=8, choices=State, default=State.OPEN)
    reason = models.TextField(blank=True)
    decided_at = models.DateTimeField(null=True, blank=True)
    decided_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
    )

    def __str__(self) -> str:
        return f"alert {self.pk}"


class Finding(models.Model):
    """One case of an alert."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="findings", db_index=False)
    case = models.ForeignKey(Case, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=8, choices=Kind)
    # The levels of a slowdown, as the kernel ranks. The ratio is above 1 for rates too.
    before = models.FloatField(null=True)
    after = models.FloatField(null=True)
    ratio = models.FloatField(null=True)
    confirmed = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["alert", "case"], name="finding_once")]

    def __str__(self) -> str:
        return f"case {self.case_id} of alert {self.alert_id}"


class Progress(models.Model):
    """The runs of an entry that have been analysed."""

    entry = models.OneToOneField(Entry, models.CASCADE, primary_key=True, related_name="+")
    newest_submission_id = models.PositiveBigIntegerField()
    # Of their ids. It changes when one is withdrawn, reinstated or moved to another board.
    digest = models.CharField(max_length=64)

    def __str__(self) -> str:
        return f"progress of entry {self.pk}"


def new_secret() -> str:
    return secrets.token_hex(32)


class Webhook(models.Model):
    url = models.CharField(
        "address",
        max_length=2000,
        validators=[URLValidator(schemes=["http", "https"])],
        help_text="Each new alert is posted here as JSON. Redirects are not followed.",
    )
    secret = models.CharField(
        max_length=200, default=new_secret, help_text="Give it to the receiver: it signs each post."
    )
    active = models.BooleanField(default=True)

    def __str__(self) -> str:
        # Not the address, which is itself a secret with many services.
        return f"webhook {self.pk}"


class Delivery(models.Model):
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries", db_index=False)
    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries")
    attempts = models.PositiveIntegerField(default=0)
    # Empty once it is delivered or given up.
    due_at = models.DateTimeField(null=True, blank=True, default=timezone.now, db_index=True)
    delivered_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [models.UniqueConstraint(fields=["webhook", "alert"], name="delivery_once")]

    def __str__(self) -> str:
        return f"alert {self.alert_id} to webhook {self.webhook_id}"
