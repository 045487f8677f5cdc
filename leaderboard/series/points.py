"""A case's results on a board over time, as charts and the history route need them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from leaderboard.models import Board, Case, Submission, key_of
from leaderboard.models.bulk import fetch

MAX_POINTS = 10_000
RUN_COLUMNS = (
    *("ran_at", "pk", "entry_id", "source_hash", "commit_id", "branch", "dirty"),
    *("placed_at", "dated_at"),
)
_RESULT_COLUMNS = ("status", "counts", "held", "value", "noise", "reason")
_EPOCH, _MICROSECOND = datetime.fromisoformat("1970-01-01"), timedelta(microseconds=1)


class Point(NamedTuple):
    ran_at_us: int
    ran_at_text: str
    submission_id: int
    entry_id: int
    source_hash: str
    commit_id: str
    branch: str
    dirty: bool
    # These six are columns of Result.
    status: str
    counts: bool
    held: bool
    value: float | None
    noise: float | None
    reason: str
    # The run's place and date, by which points are ordered.
    placed_at_us: int
    dated_at_us: int

    @property
    def ran_at(self) -> datetime:
        return datetime.fromisoformat(self.ran_at_text)


def read_series(
    board: Board,
    case: Case,
    *,
    branch: str | None = None,
    implementation: str | None = None,
    limit: int = MAX_POINTS,
) -> list[Point]:
    """The newest points of the default branch and the given one, oldest first."""
    runs = Submission.objects.active().filter(
        entry__board=board,
        branch_key__in={"", board.kernel.branch_key_of(branch)},
        results__case=case,
    )
    if implementation:
        runs = runs.filter(entry__key=key_of(implementation))
    columns = (*RUN_COLUMNS, *(f"results__{name}" for name in _RESULT_COLUMNS))
    newest_first = fetch(runs.in_order().reverse().values_list(*columns)[:limit])
    return [as_point(row) for row in reversed(newest_first)]


def as_point(columns: Sequence[Any]) -> Point:
    """From RUN_COLUMNS and then those of the result. Either database gives times in UTC."""
    ran_at, *run, placed_at, dated_at = columns[: len(RUN_COLUMNS)]
    text, result = f"{ran_at.replace(tzinfo=None).isoformat()}Z", columns[len(RUN_COLUMNS) :]
    return Point._make((_us(ran_at), text, *run, *result, _us(placed_at), _us(dated_at)))


def _us(moment: datetime) -> int:
    return (moment.replace(tzinfo=None) - _EPOCH) // _MICROSECOND
