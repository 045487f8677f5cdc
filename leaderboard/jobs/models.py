from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from leaderboard.models.fields import KEY_LENGTH, JsonText

MAX_LOG_LENGTH = 2**16


class JobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"  # measured and uploaded, whether or not each case passed
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN = (JobState.QUEUED, JobState.RUNNING)


def lease() -> timedelta:
    """How long a worker may be silent before it counts as gone."""
    return timedelta(seconds=settings.ZOO_JOB_LEASE_S)


class Worker(models.Model):
    """One device of one host. It keeps its row when it is started again."""

    account = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="workers", db_index=False
    )
    name = models.TextField()
    device = models.TextField()
    kind = models.CharField(max_length=8)
    # Kernel to the names of its implementations for this kind of device.
    kernels = JsonText(default=dict)
    seen_at = models.DateTimeField()
    stopped = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "name"], name="worker_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def is_online(self) -> bool:
        return not self.stopped and timezone.now() - self.seen_at < lease()


class Job(models.Model):
    """A kernel's implementations, to be run on one device model."""

    # Names and not rows: neither the kernel nor the device need have results yet.
    kernel = models.TextField()
    device = models.TextField()
    # Empty for all that the worker has.
    implementations = JsonText(default=list, blank=True)
    preset = models.TextField(blank=True)
    stale = models.BooleanField(default=False)
    # Of the five above.
    key = models.CharField(max_length=KEY_LENGTH, editable=False)
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="jobs")
    state = models.CharField(max_length=12, choices=JobState, default=JobState.QUEUED)
    created_at = models.DateTimeField(default=timezone.now)
    # When the broker last took a message for it; None while one is owed.
    sent_at = models.DateTimeField(null=True, blank=True)
    attempts = models.PositiveIntegerField(default=0)

    # The newest attempt. Its worker chose `claim`, and shows it with every report.
    worker = models.ForeignKey(Worker, models.SET_NULL, null=True, blank=True, related_name="jobs")
    claim = models.CharField(max_length=64, blank=True, editable=False)
    started_at = models.DateTimeField(null=True, blank=True)
    lease_ends_at = models.DateTimeField(null=True, blank=True)
    cases_done = models.PositiveIntegerField(default=0)
    cases_total = models.PositiveIntegerField(default=0)
    lines_received = models.PositiveIntegerField(default=0)

    finished_at = models.DateTimeField(null=True, blank=True)
    summary = models.TextField(blank=True)
    submission_ids = JsonText(default=list, blank=True)
    # The last MAX_LOG_LENGTH characters, over all attempts.
    log = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["state"], name="job_state")]
        constraints = [
            models.UniqueConstraint(
                fields=["key"],
                condition=models.Q(state=JobState.QUEUED, started_at=None),
                name="job_waits_once",
            )
        ]

    def __str__(self) -> str:
        return f"{self.kernel} on {self.device}"

    @property
    def is_open(self) -> bool:
        return self.state in OPEN
