import secrets
from fnmatch import fnmatchcase

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from leaderboard.alerts import chat
from leaderboard.models import Case, Entry, Kernel, Submission


class State(models.TextChoices):
    OPEN = "open"
    ACCEPTED = "accepted"
    MUTED = "muted"
    # All its cases failed, and all pass again. Nobody chooses this state.
    FIXED = "fixed"


ANSWERS = [State.OPEN.value, State.ACCEPTED.value, State.MUTED.value]


class Kind(models.TextChoices):
    FAILED = "failed"
    SLOWER = "slower"


class Alert(models.Model):
    """A submission from which cases are slower or fail."""

    submission = models.OneToOneField(Submission, models.CASCADE, related_name="alert")
    # The last run before it that had all of those cases in good order.
    previous = models.ForeignKey(Submission, models.CASCADE, related_name="+", db_index=False)
    raised_at = models.DateTimeField(default=timezone.now)
    # Whether a failure or later runs bear it out. Webhooks wait for that.
    confirmed = models.BooleanField(default=False)
    # Later runs or a withdrawal have left it without a case.
    retracted = models.BooleanField(default=False)
    # A summary of its findings, for lists.
    slower_count = models.PositiveIntegerField(default=0)
    failed_count = models.PositiveIntegerField(default=0)
    worst_ratio = models.FloatField(null=True, blank=True)
    state = models.CharField(max_length=8, choices=State, default=State.OPEN)
    reason = models.TextField(blank=True)
    # The first run from which all its cases pass again.
    fixed_in = models.ForeignKey(
        Submission, models.SET_NULL, null=True, blank=True, related_name="+"
    )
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


class Speedup(models.Model):
    """A step to faster in one case. Pages show it as they do a finding, but it raises no alert."""

    submission = models.ForeignKey(
        Submission, models.CASCADE, related_name="speedups", db_index=False
    )
    case = models.ForeignKey(Case, models.CASCADE, related_name="+")
    # As a finding's, but the ratio is below 1.
    before = models.FloatField()
    after = models.FloatField()
    ratio = models.FloatField()
    confirmed = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["submission", "case"], name="speedup_once")]

    def __str__(self) -> str:
        return f"case {self.case_id} of submission {self.submission_id}"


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
    """Where alerts go: a chat channel, mailboxes, or a receiver of signed JSON."""

    url = models.CharField(
        "address",
        max_length=2000,
        validators=[chat.validate_address],
        help_text="A webhook address from Slack, Teams or Discord, or "
        "mailtos://USER:PASSWORD@HOST?from=SENDER&to=RECIPIENT. "
        "Any other http or https address gets signed JSON.",
    )
    kernels = models.CharField(
        max_length=2000,
        blank=True,
        help_text="Names or globs, separated by spaces, as in: nms gemm_*. Empty is every kernel.",
    )
    secret = models.CharField(
        max_length=200, default=new_secret, help_text="Give it to the receiver: it signs each post."
    )
    always_json = models.BooleanField(
        "always signed JSON",
        default=False,
        help_text="Even to a Teams or Slack workflow, if that reads the JSON itself.",
    )
    active = models.BooleanField(default=True)

    def __str__(self) -> str:
        return f"webhook {self.pk} ({chat.shorten(self.url)})"

    def clean(self) -> None:
        if self.always_json and not chat.is_http(self.url):
            raise ValidationError({"always_json": "JSON needs an http or https address."})

    @property
    def service(self) -> str | None:
        """Such as "Slack". None for signed JSON."""
        return None if self.always_json else chat.service_of(self.url)

    @property
    def globs(self) -> list[str]:
        return self.kernels.replace(",", " ").split()

    def wants(self, kernel: Kernel) -> bool:
        """A kernel that was renamed still answers to its old names."""
        if not self.globs:
            return True
        names = [kernel.name, *kernel.aliases.values_list("name", flat=True)]
        return any(fnmatchcase(name, glob) for name in names for glob in self.globs)


class Delivery(models.Model):
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries", db_index=False)
    # Empty for a test post.
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="deliveries")
    attempts = models.PositiveIntegerField(default=0)
    # Empty once it is delivered or given up.
    due_at = models.DateTimeField(null=True, blank=True, default=timezone.now, db_index=True)
    delivered_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [models.UniqueConstraint(fields=["webhook", "alert"], name="delivery_once")]

    def __str__(self) -> str:
        return f"{self.subject} to {self.webhook}"

    @property
    def subject(self) -> str:
        return f"alert {self.alert_id}" if self.alert_id else "test post"
