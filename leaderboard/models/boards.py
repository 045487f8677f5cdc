from collections.abc import Iterable

from django.apps import apps
from django.conf import settings
from django.db import models
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.http import Http404
from django.utils import timezone

from leaderboard.models.fields import KEY_LENGTH, DerivedJson, JsonText, key_of
from leaderboard.models.kernels import Kernel, has_active_submission
from zoo.errors import excerpt, some_of
from zoo.text import visible


class DeviceManager(models.Manager["Device"]):
    def public(self) -> QuerySet["Device"]:
        """Those that a submission names which is not withdrawn, and those that rank for them."""
        own = has_active_submission(device=OuterRef("pk"))
        return self.filter(own | has_active_submission(device__alias_of=OuterRef("pk")))

    def find(self, name: str) -> "Device | None":
        """The device of that name, or the one that it is an alias of."""
        found = self.select_related("alias_of").filter(
            key__in={key_of(name), key_of(visible(name))}
        )
        device = min(found, key=lambda each: each.name != name, default=None)
        return device and (device.alias_of or device)


class Device(models.Model):
    """A device model. Each fact is an admin's, or else from the first submission that gives it."""

    key = models.CharField(max_length=KEY_LENGTH, unique=True, editable=False)
    name = models.TextField()
    arch = models.TextField(blank=True)
    kind = models.CharField(max_length=8, blank=True, choices=[("cpu", "CPU"), ("cuda", "CUDA")])
    peak_bytes_per_s = models.FloatField(null=True, blank=True)
    peak_flops_per_s = models.FloatField(null=True, blank=True)
    properties = JsonText(default=dict, blank=True)
    # What submissions say of it. A fact that differs from this was set by an admin.
    uploaded = JsonText(default=dict, editable=False)
    alias_of = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="aliases",
        help_text="Results under this name rank on that device's boards.",
    )
    # The device that an admin named. That may be an alias itself, which `alias_of` never is.
    chosen_alias_of = models.ForeignKey(
        "self", models.PROTECT, null=True, editable=False, related_name="+"
    )

    objects = DeviceManager()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=~models.Q(alias_of=models.F("id")), name="device_not_its_own_alias"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def is_set_by_admin(self, fact: str) -> bool:
        value = getattr(self, fact)
        return bool(value) and value != self.uploaded.get(fact)

    @property
    def admins_peak_bytes_per_s(self) -> float | None:
        """Only this, or the peak in a run's own document, can hold the run off its board."""
        if self.alias_of and (peak := self.alias_of.admins_peak_bytes_per_s):
            return peak
        return self.peak_bytes_per_s if self.is_set_by_admin("peak_bytes_per_s") else None


def defaults_first(boards: Iterable["Board"]) -> list["Board"]:
    """Of `Board.objects.with_runs()`, with their kernels. See ingest.entries.

    The oldest board with entries stands in for a default that has none.
    """
    oldest_first = sorted(boards, key=lambda board: (not board.entry_count, board.pk))
    oldest = {b.device_id: (not b.entry_count, b.pk) for b in reversed(oldest_first)}

    def place(board: Board) -> tuple[int, ...]:
        kernel, (is_empty, age) = board.kernel, oldest[board.device_id]
        of_device = is_empty, board.device_id != kernel.default_device_id, age
        is_chosen = board.timing == kernel.default_timing
        return *of_device, not board.entry_count, not is_chosen, not board.is_default

    return sorted(oldest_first, key=place)


class BoardManager(models.Manager["Board"]):
    def with_runs(self) -> QuerySet["Board"]:
        """On any branch. Each has its `entry_count`."""
        versions = apps.get_model("leaderboard", "Version").objects
        boards = self.filter(Exists(versions.filter(entry__board=OuterRef("pk"))))
        listed = Count("entries", filter=Q(entries__listed=True))
        return boards.annotate(entry_count=listed)  # type: ignore[no-redef]

    def with_entry_counts(self, kernel: Kernel) -> list[tuple["Board", int]]:
        """A kernel's boards with their numbers of entries on the default branch.

        The default board comes first, and each device's default before its other boards.
        """
        boards = kernel.boards.with_runs().filter(device__alias_of=None).select_related("device")
        return [(board, board.entry_count) for board in defaults_first(boards)]

    def find(self, kernel: Kernel, device: str | None = None, timing: str | None = None) -> "Board":
        """The default among the boards that fit. Http404 says what there is instead."""
        return self.fitting(kernel, device, timing)[0]

    def fitting(self, kernel: Kernel, device: str | None, timing: str | None) -> list["Board"]:
        """At least one, and the default first."""
        boards = [board for board, _ in self.with_entry_counts(kernel)]
        lacks = f"{excerpt(kernel.name)} has no results"
        if not boards:
            raise Http404(f"{lacks} yet.")
        if device:
            model = Device.objects.find(device)
            if not (fitting := [board for board in boards if board.device == model]):
                known = some_of(list(dict.fromkeys(board.device.name for board in boards)))
                raise Http404(f'{lacks} on "{excerpt(device)}", only on {known}.')
            boards = fitting
        if timing:
            exact = [board for board in boards if board.timing == timing]
            if not (fitting := exact or [b for b in boards if b.timing == visible(timing)]):
                known = some_of(list(dict.fromkeys(board.timing for board in boards)))
                raise Http404(f'{lacks} timed by "{excerpt(timing)}", only by {known}.')
            boards = fitting
        return boards

    def mark_changed(self, kernel: Kernel) -> None:
        self.filter(kernel=kernel).update(revision=F("revision") + 1)


class Board(models.Model):
    """The ranking for one kernel, device model and timing method."""

    kernel = models.ForeignKey(Kernel, models.PROTECT, related_name="boards", db_index=False)
    device = models.ForeignKey(Device, models.PROTECT, related_name="boards")
    key = models.CharField(max_length=KEY_LENGTH, editable=False)
    timing = models.TextField()
    # Among the kernel's boards on this device.
    is_default = models.BooleanField(default=False, editable=False)
    # The summary is out of date while the revisions differ. Derived: see rankings.leaders.
    revision = models.PositiveBigIntegerField(default=0)
    summary_revision = models.PositiveBigIntegerField(default=0)
    summary = JsonText(default=dict)
    # How the runs of its latest repeated versions differ. Derived: see ingest.versions.
    repeats = DerivedJson(default=list)

    objects = BoardManager()
    # Of its entries on the default branch, where the manager has counted them.
    entry_count: int

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["kernel", "device", "key"], name="board_once")
        ]

    def __str__(self) -> str:
        return f"{self.kernel} on {self.device}"

    def run_offsets(self) -> list[list[float]]:
        """Of each repeated version, as zoo.stats.ties takes them."""
        return [offsets for _, _, offsets in self.repeats]


class Entry(models.Model):
    """An account's implementation on a board."""

    board = models.ForeignKey(Board, models.PROTECT, related_name="entries", db_index=False)
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="entries")
    key = models.CharField(max_length=KEY_LENGTH, editable=False)
    implementation = models.TextField()
    # Whether it has a submission on the default branch that is not withdrawn.
    listed = models.BooleanField(default=False)
    # The `dated_at` of the last of those, in the order of the board.
    last_run_at = models.DateTimeField(default=timezone.now)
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
