"""How a new run changes a version's summary on one case."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from leaderboard.ingest.result_rows import ResultRow
from leaderboard.models.versions import CaseSummary
from leaderboard.rankings.arithmetic import median
from zoo.results import Status

RUNS_KEPT = 5

# A run's place and date, in seconds since 1970. They sort in the order of the board.
When = tuple[float, float]


class GoodRun(NamedTuple):
    """A run that counts. They sort oldest first."""

    when: When
    submission_id: int
    value: float | None
    noise: float | None
    bytes_per_s: float | None


class RecentRuns(NamedTuple):
    """An item of Version.recent."""

    case_id: int
    # Of the latest run, which the case's summary describes.
    when: When
    # The last few, oldest first.
    good: list[GoodRun]


def read_recent(stored: Iterable[Any]) -> dict[int, RecentRuns]:
    """Version.recent by case id."""
    return {
        case_id: RecentRuns(case_id, tuple(when), [GoodRun(tuple(at), *run) for at, *run in good])
        for case_id, when, good in stored
    }


def add_run(
    summary: CaseSummary | None,
    recent: RecentRuns | None,
    when: When,
    submission_id: int,
    row: ResultRow,
) -> tuple[CaseSummary, RecentRuns]:
    good = recent.good if recent else []
    if row.counts:
        run = GoodRun(when, submission_id, row.value, row.noise, row.bytes_per_s)
        good = sorted([*good, run])[-RUNS_KEPT:]
    latest: CaseSummary | ResultRow = row
    if summary and recent:
        # A skip is not a run, so it never displaces one.
        before = (summary.status != Status.SKIPPED, recent.when, summary.submission_id)
        if before > (row.status != Status.SKIPPED, when, submission_id):
            latest, when, submission_id = summary, recent.when, summary.submission_id
    summary = CaseSummary(
        submission_id=submission_id,
        status=Status(latest.status),
        counts=latest.counts,
        held=latest.held,
        synchronizes=latest.synchronizes,
        reason=latest.reason,
        case_id=row.case_id,
        value=_median([run.value for run in good]),
        noise=_median([run.noise for run in good]),
        bytes_per_s=_median([run.bytes_per_s for run in good]),
        run_count=len(good),
    )
    return summary, RecentRuns(row.case_id, when, good)


def _median(figures: list[float | None]) -> float | None:
    return median([figure for figure in figures if figure is not None and figure >= 0])
