from django.conf import settings
from django.db import models

from leaderboard.models.fields import KEY_LENGTH, JsonText


class RanksBy(models.TextChoices):
    TIME = "time"
    FLOPS = "flops", "Floating-point operations a second"
    BYTES = "bytes", "Bytes a second"
    ITEMS = "items", "Items a second"


class CaseState(models.TextChoices):
    RANKED = "ranked"
    WAITING = "waiting"  # new or edited since the kernel's first results, until it is promoted
    UNMEASURED = "unmeasured"  # only named by uploads so far
    RETIRED = "retired"  # replaced or removed; its history stays


class Kernel(models.Model):
    key = models.CharField(max_length=KEY_LENGTH, unique=True, editable=False)
    name = models.TextField()
    title = models.TextField(blank=True)
    description = models.TextField(blank=True)
    defined = models.BooleanField(default=False)
    # A hash of the folder's files as they were last read.
    stamp = models.CharField(max_length=KEY_LENGTH, blank=True, editable=False)
    # Empty until an external kernel has a measurement.
    ranks_by = models.CharField(max_length=8, choices=RanksBy, blank=True)
    baselines = JsonText(
        default=dict, blank=True, help_text='By kind of device, as in {"cuda": "cublas"}.'
    )
    default_branch = models.TextField(
        blank=True, help_text="A branch that counts as the default, besides main and master."
    )
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="kernels",
        help_text="May promote waiting cases.",
    )

    def __str__(self) -> str:
        return self.name


class Case(models.Model):
    """One workload. An edited case is a new row with the same name."""

    kernel = models.ForeignKey(Kernel, models.CASCADE, related_name="cases", db_index=False)
    key = models.CharField(max_length=KEY_LENGTH, editable=False)
    name = models.TextField()
    fingerprint = models.TextField(blank=True)
    state = models.CharField(max_length=12, choices=CaseState)
    # Whether the kernel's case file holds it now.
    in_catalogue = models.BooleanField(default=False)
    # Gone from the case file, but ranked until the cases that replace it are promoted.
    leaving = models.BooleanField(default=False)
    position = models.PositiveIntegerField(default=0)
    former_names = JsonText(default=list, blank=True)
    label = models.TextField(blank=True)
    axes = JsonText(default=dict, blank=True)
    presets = JsonText(default=list, blank=True)
    primary = models.BooleanField(default=False)
    notes = models.TextField(blank=True)
    # inputs, outputs, attrs, tunables and provenance, as in the case file.
    definition = JsonText(default=dict, blank=True)
    bytes_per_call = models.FloatField(null=True, blank=True)
    flops_per_call = models.FloatField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kernel", "key"], name="case_once")]

    def __str__(self) -> str:
        return self.name
