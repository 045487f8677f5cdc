"""What ranking reads: the medians of each version of an entry, case by case."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.db import models
from django.utils import timezone

from leaderboard.models.boards import Entry
from leaderboard.models.fields import KEY_LENGTH, DerivedJson, key_of
from zoo.results import Status

# A case's median is over this many runs.
RUNS_KEPT = 5
NEWEST_FIRST = ("-placed_at", "-dated_at", "-submission_id")
_STATUSES = {status.value: status for status in Status}


class CaseSummary(NamedTuple):
    """One version on one case. A tuple, as a board reads thousands of them."""

    # These six describe the case's latest run.
    submission_id: int
    status: Status
    counts: bool
    held: bool
    synchronizes: bool
    reason: str
    case_id: int
    # Medians over the recent runs that count. A ranking shows None unless the latest run counts.
    value: float | None
    noise: float | None
    bytes_per_s: float | None
    run_count: int
    # Cells that an earlier release stored end before this.
    peak_bytes: float | None = None


def read_cells(cells: Iterable[Any]) -> dict[int, CaseSummary]:
    """Version.cells by case id."""
    read = [CaseSummary(cell[0], _STATUSES[cell[1]], *cell[2:]) for cell in cells]
    return {cell.case_id: cell for cell in read}


def has_failed(cells: Mapping[int, CaseSummary]) -> bool:
    return any(cell.status is Status.FAILED for cell in cells.values())


def source_key(source_hash: str) -> str:
    """The key of the versions with that source."""
    return key_of("source", source_hash)


class Version(models.Model):
    """The medians of one version of an entry on one branch. Derived: see ingest.versions."""

    entry = models.ForeignKey(Entry, models.CASCADE, related_name="versions", db_index=False)
    branch_key = models.CharField(max_length=KEY_LENGTH, blank=True)
    key = models.CharField(max_length=KEY_LENGTH, db_index=True)
    software_key = models.CharField(max_length=KEY_LENGTH, blank=True)
    # Verified runs are pooled with no others, so their software key differs too.
    verified = models.BooleanField(default=False)
    # False once newer versions have run, and passed, all that this one has.
    live = models.BooleanField(default=True)
    # From here to the refusal, they describe its newest submission.
    submission = models.ForeignKey("Submission", models.CASCADE, related_name="+", db_index=False)
    ran_at = models.DateTimeField()
    placed_at = models.DateTimeField(default=timezone.now)
    dated_at = models.DateTimeField(default=timezone.now)
    peak_bytes_per_s = models.FloatField(null=True)
    l2_bytes = models.FloatField(null=True)
    mismatch = models.CharField(max_length=8, blank=True)
    is_copy = models.BooleanField(default=False)
    is_submitted = models.BooleanField(default=False)
    timed_by_worker = models.BooleanField(default=False)
    source_hash = models.TextField(blank=True)
    commit_id = models.TextField(blank=True)
    refusal = models.TextField(blank=True)
    # Submitted code that fails a case. It takes the place of no code that passed.
    is_failed_try = models.BooleanField(default=False)
    # In the latest run of every case, since the newest run may hold a few of them alone.
    library_only = models.BooleanField(default=False)
    # A CaseSummary for each case, and the submissions whose results they were computed from.
    cells = DerivedJson(default=list)
    run_ids = DerivedJson(default=list)
    # None of its runs is placed earlier, so a search for them can stop there.
    first_placed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["entry", "key", "branch_key", "software_key"], name="version_once"
            )
        ]
        indexes = [
            models.Index(
                fields=["entry", "branch_key"], condition=models.Q(live=True), name="version_live"
            ),
            models.Index(fields=["entry", "branch_key", "placed_at"], name="version_series"),
        ]

    def __str__(self) -> str:
        return self.source_hash or self.commit_id or f"submission {self.submission_id}"

    @property
    def order(self) -> tuple[datetime, datetime, int]:
        return self.placed_at, self.dated_at, self.submission_id
