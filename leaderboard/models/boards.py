from django.conf import settings
from django.db import models

from leaderboard.models.fields import KEY_LENGTH, DerivedJson, JsonText
from leaderboard.models.kernels import Kernel


class Device(models.Model):
    """A device model. Its facts are the first that an upload gave."""

    key = models.CharField(max_length=KEY_LENGTH, unique=True, editable=False)
    name = models.TextField()
    arch = models.TextField(blank=True)
    kind = models.CharField(max_length=8, blank=True, choices=[("cpu", "CPU"), ("cuda", "CUDA")])
    peak_bytes_per_s = models.FloatField(null=True, blank=True)
    peak_flops_per_s = models.FloatField(null=True, blank=True)
    properties = JsonText(default=dict, blank=True)
    alias_of = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="aliases",
        help_text="Results under this name rank on that device's boards.",
    )

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=~models.Q(alias_of=models.F("id")), name="device_not_its_own_alias"
            )
        ]

    def __str__(self) -> str:
        return self.name


class Board(models.Model):
    """The ranking for one kernel, device model and timing method."""

    kernel = models.ForeignKey(Kernel, models.PROTECT, related_name="boards", db_index=False)
    device = models.ForeignKey(Device, models.PROTECT, related_name="boards")
    key = models.CharField(max_length=KEY_LENGTH, editable=False)
    timing = models.TextField()
    # The leader is kept for the home page, and is out of date while the revisions differ.
    revision = models.PositiveBigIntegerField(default=0)
    summary_revision = models.PositiveBigIntegerField(default=0)
    summary = JsonText(default=dict)
    # Its stretches reach up to this submission, and more may be due while the revisions differ.
    packed_to = models.PositiveBigIntegerField(default=0)
    packed_revision = models.PositiveBigIntegerField(default=0)
    # How often a stored run was withdrawn, reinstated or derived anew.
    rewrites = models.PositiveBigIntegerField(default=0)
    # How the runs of its latest repeated versions differ. Derived: see rankings.repeats.
    repeats = DerivedJson(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["kernel", "device", "key"], name="board_once")
        ]

    def __str__(self) -> str:
        return f"{self.kernel} on {self.device}"


class Entry(models.Model):
    """An account's implementation on a board."""

    board = models.ForeignKey(Board, models.PROTECT, related_name="entries", db_index=False)
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="entries")
    key = models.CharField(max_length=KEY_LENGTH, editable=False)
    implementation = models.TextField()
    # Whether it has a submission on the default branch that is not withdrawn.
    listed = models.BooleanField(default=False)
    # Its series have changed since their last analysis while the revisions differ.
    revision = models.PositiveBigIntegerField(default=0)
    analysed_revision = models.PositiveBigIntegerField(default=0)

    class Meta:
        verbose_name_plural = "entries"
        constraints = [
            models.UniqueConstraint(fields=["board", "account", "key"], name="entry_once")
        ]

    def __str__(self) -> str:
        return self.implementation


class Version(models.Model):
    """The standing of one version of an entry on one branch. Derived: see rankings.standings."""

    entry = models.ForeignKey(Entry, models.CASCADE, related_name="versions", db_index=False)
    branch_key = models.CharField(max_length=KEY_LENGTH, blank=True)
    key = models.CharField(max_length=KEY_LENGTH, db_index=True)
    software_key = models.CharField(max_length=KEY_LENGTH, blank=True)
    # False once newer versions have run, and passed, all that this one has.
    live = models.BooleanField(default=True)
    # These five describe its newest submission.
    submission = models.ForeignKey("Submission", models.CASCADE, related_name="+", db_index=False)
    ran_at = models.DateTimeField()
    source_hash = models.TextField(blank=True)
    commit_id = models.TextField(blank=True)
    refusal = models.TextField(blank=True)
    # What ranking reads, and the recent runs that it was computed from.
    cells = DerivedJson(default=list)
    recent = DerivedJson(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["entry", "key", "branch_key", "software_key"], name="version_once"
            )
        ]
        indexes = [
            models.Index(
                fields=["entry", "branch_key"], condition=models.Q(live=True), name="version_live"
            )
        ]

    def __str__(self) -> str:
        return self.source_hash or self.commit_id or f"submission {self.submission_id}"
