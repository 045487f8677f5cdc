from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.http import Http404

from leaderboard.models.fields import KEY_LENGTH, JsonText, key_of
from zoo.errors import excerpt

_DEFAULT_BRANCHES = ("", "main", "master")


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


class KernelManager(models.Manager["Kernel"]):
    def find(self, name: str) -> "Kernel":
        try:
            return self.get(key=key_of(name))
        except Kernel.DoesNotExist:
            raise Http404(f'There is no kernel "{excerpt(name)}".') from None

    def lock(self, name: str, owner_if_new: User | None = None) -> "Kernel":
        """The kernel, made if it is new. Call this inside a transaction.

        Whoever changes a kernel's cases, results or standings holds its row until the commit. One
        lock for all of them cannot deadlock. On SQLite the transaction itself is that lock.
        """
        locking = self.select_for_update(no_key=True)
        defaults = {"name": name, "owner": owner_if_new}
        return locking.get_or_create(key=key_of(name), defaults=defaults)[0]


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

    objects = KernelManager()

    def __str__(self) -> str:
        return self.name

    def branch_key_of(self, branch: str | None) -> str:
        """Empty for the default branch."""
        name = (branch or "").removeprefix("refs/heads/")
        return "" if name in (*_DEFAULT_BRANCHES, self.default_branch) else key_of(name)


class CaseManager(models.Manager["Case"]):
    def find(self, kernel: Kernel, name: str, fingerprint: str | None = None) -> "Case":
        """Of the cases of that name: the ranked one, else the catalogue's, else the newest."""
        named = [c for c in kernel.cases.filter(name=name) if fingerprint in (None, c.fingerprint)]
        if not named:
            renamed = kernel.cases.filter(in_catalogue=True)
            named = [case for case in renamed if name in case.former_names]
        if not named:
            raise Http404(f'{excerpt(kernel.name)} has no case "{excerpt(name)}".')
        return max(named, key=lambda c: (c.state == CaseState.RANKED, c.in_catalogue, c.pk))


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

    objects = CaseManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kernel", "key"], name="case_once")]

    def __str__(self) -> str:
        return self.name
