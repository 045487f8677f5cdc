from typing import Self

from django.apps import apps
from django.conf import settings
from django.db import models
from django.db.models import Exists, OuterRef, Q, QuerySet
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
    OPTIONAL = "optional"  # `ranked: false` in the case file: it ranks where a filter chooses it
    UNMEASURED = "unmeasured"  # only named by uploads so far
    RETIRED = "retired"  # replaced or removed; its history stays
    WITHDRAWN = "withdrawn"  # only withdrawn submissions name it, so nothing shows it


class Mismatch(models.TextChoices):
    """What a run was checked against, if the server's folder does not accept that."""

    EARLIER = "earlier"  # the server's folder, before an edit
    OTHER = "other"  # a copy that the server never had


def has_active_submission(**conditions: object) -> Exists:
    submissions = apps.get_model("leaderboard", "Submission").objects
    return Exists(submissions.active().filter(**conditions))


class KernelManager(models.Manager["Kernel"]):
    def public(self) -> QuerySet["Kernel"]:
        """Those with a folder, or with a submission that is not withdrawn."""
        return self.filter(Q(defined=True) | has_active_submission(kernel=OuterRef("pk")))

    def named(self, name: str) -> QuerySet["Kernel"]:
        """The one that has this name, or had it before it was renamed."""
        key = key_of(name)
        return self.filter(
            Q(key=key) | Q(pk__in=KernelAlias.objects.filter(key=key).values("kernel"))
        )

    def find(self, name: str) -> "Kernel":
        if kernel := (self.public() & self.named(name)).first():
            return kernel
        raise Http404(f'There is no kernel "{excerpt(name)}".')

    def lock(self, name: str) -> "Kernel":
        """The kernel, made if it is new. Call this inside a transaction.

        Whoever changes a kernel's cases, results or versions holds its row until the commit, and
        takes it before any other row. One lock for all of them cannot deadlock. On SQLite the
        transaction itself is that lock.
        """
        locking = self.select_for_update(no_key=True)
        # In two steps, so that the second sees a renaming that the first has waited for.
        kernel = locking.filter(key=key_of(name)).first()
        if kernel := kernel or locking.filter(pk__in=self.named(name)).first():
            return kernel
        return locking.get_or_create(key=key_of(name), defaults={"name": name})[0]


class Kernel(models.Model):
    key = models.CharField(max_length=KEY_LENGTH, unique=True, editable=False)
    name = models.TextField()
    title = models.TextField(blank=True)
    description = models.TextField(blank=True)
    # The problem set that its folder names, such as "KernelBench level 1".
    set_name = models.TextField(blank=True, editable=False)
    # Where its cases' shares of a model's time were measured.
    traced_device = models.TextField(blank=True, editable=False)
    defined = models.BooleanField(default=False)
    # A hash of the folder's files as they were last read.
    stamp = models.CharField(max_length=KEY_LENGTH, blank=True, editable=False)
    # Where that folder was.
    folder = models.TextField(blank=True, editable=False)
    # That of its folder, or of the last one that it had. See ingest.problem_versions.
    problem_hash = models.CharField(max_length=64, blank=True, editable=False)
    # Why its folder says that it cannot tell right from wrong.
    cannot_tell = models.TextField(blank=True, editable=False)
    # Empty until an external kernel has a measurement.
    ranks_by = models.CharField(max_length=8, choices=RanksBy, blank=True)
    # The owner's choice. Without one, `settled_by` decides.
    chosen_ranks_by = models.CharField(max_length=8, choices=RanksBy, blank=True, editable=False)
    baselines = JsonText(
        default=dict, blank=True, help_text='By kind of device, as in {"cuda": "cublas"}.'
    )
    default_branch = models.TextField(
        blank=True, help_text="A branch that counts as the default, besides main and master."
    )
    default_timing = models.TextField(
        blank=True, help_text="The timing method to show first. Empty follows the owner's runs."
    )
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="kernels",
        help_text="May change the kernel's settings.",
    )
    default_device = models.ForeignKey(
        "Device", models.SET_NULL, null=True, editable=False, related_name="+", db_index=False
    )
    # The run that gave an external kernel its first cases, and what it ranks by.
    settled_by = models.ForeignKey(
        "Submission", models.SET_NULL, null=True, editable=False, related_name="+", db_index=False
    )

    objects = KernelManager()

    def __str__(self) -> str:
        return self.name

    def branch_key_of(self, branch: str | None) -> str:
        """Empty for the default branch."""
        name = (branch or "").removeprefix("refs/heads/")
        return "" if name in (*_DEFAULT_BRANCHES, self.default_branch) else key_of(name)


class KernelAlias(models.Model):
    """A kernel's former name, under which links and uploads go on working."""

    kernel = models.ForeignKey(Kernel, models.CASCADE, related_name="aliases")
    key = models.CharField(max_length=KEY_LENGTH, unique=True, editable=False)
    name = models.TextField()

    class Meta:
        verbose_name_plural = "kernel aliases"

    def __str__(self) -> str:
        return self.name


class ProblemVersion(models.Model):
    """A `problem_hash` that the server's folder of a kernel has had."""

    kernel = models.ForeignKey(
        Kernel, models.CASCADE, related_name="problem_versions", db_index=False
    )
    hash = models.CharField(max_length=64)
    # See KernelFolder.problem_terms.
    terms = JsonText(default=dict)
    # The hashes whose runs the owner has let count under this one.
    accepts = JsonText(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kernel", "hash"], name="problem_once")]

    def __str__(self) -> str:
        return self.hash


class CaseQuerySet(QuerySet["Case"]):
    def public(self) -> Self:
        return self.exclude(state=CaseState.WITHDRAWN)

    def titles(self) -> dict[int, str]:
        """By id, in their order: what pages call them."""
        rows = self.order_by("position", "pk").values_list("pk", "label", "name")
        return {pk: label or name for pk, label, name in rows}

    def find(self, kernel: Kernel, name: str, fingerprint: str | None = None) -> "Case":
        """Of the cases of that name: the ranked one, else the catalogue's, else the newest."""
        same_name = kernel.cases.public().filter(name=name)
        named = [case for case in same_name if fingerprint in (None, case.fingerprint)]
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
    # The state that the owner or the case file last gave it. See ingest.case_states.
    chosen_state = models.CharField(max_length=12, choices=CaseState, blank=True, editable=False)
    chosen_at = models.DateTimeField(null=True, editable=False)
    # Whether the kernel's case file held it when that was last read.
    in_catalogue = models.BooleanField(default=False)
    # Gone from the case file, but ranked until the cases that replace it are promoted.
    leaving = models.BooleanField(default=False)
    position = models.PositiveIntegerField(default=0)
    former_names = JsonText(default=list, blank=True)
    label = models.TextField(blank=True)
    axes = JsonText(default=dict, blank=True)
    presets = JsonText(default=list, blank=True)
    # Of its first input, if the case file holds it.
    dtype = models.CharField(max_length=16, blank=True)
    primary = models.BooleanField(default=False)
    notes = models.TextField(blank=True)
    # inputs, outputs, attrs, tunables and provenance, as in the case file.
    definition = JsonText(default=dict, blank=True)
    bytes_per_call = models.FloatField(null=True, blank=True)
    flops_per_call = models.FloatField(null=True, blank=True)
    # The size of its outputs, if the case file holds it.
    output_bytes = models.FloatField(null=True, editable=False)
    # As in the case file: its calls in one run of a model, and their part of the model's time.
    calls = models.PositiveIntegerField(null=True, editable=False)
    share = models.FloatField(null=True, editable=False)

    objects = CaseQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kernel", "key"], name="case_once")]

    def __str__(self) -> str:
        return self.name
