"""The stretches of an entry's history that new runs can change, read as arrays."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaderboard.models import Result, Submission
from zoo.results import Status
from zoo.stats.changepoints import Floats

# Runs read before the first new one and after the last, and the most new ones in a window.
_BEFORE = 40
_AFTER = 20
_MOST_NEW = 100
# Quick partial runs may lie between the full ones, and then a window reaches further back.
_FURTHEST_BACK = 400
# A window's first runs have too little before them; earlier windows have judged them.
_SETTLED = 15
_ROWS_A_QUERY = 20_000

_TIMED = (Status.PASSED.value, Status.UNCHECKED.value)


class RunRow(NamedTuple):
    id: int
    case_count: int
    build_ok: bool
    accept: bool
    failed_count: int
    not_accepted_count: int
    problem_key: str = ""
    timed_by_worker: bool = False

    @property
    def is_trusted(self) -> bool:
        """Runners also refuse a run for one bad case, which says nothing against the others."""
        return self.build_ok and (self.accept or self.failed_count + self.not_accepted_count > 0)


@dataclass(frozen=True)
class Window:
    """Rows are cases and columns are runs, oldest first."""

    submission_ids: list[int]
    case_ids: list[int]
    # NaN where there is no value to trust.
    values: Floats
    completed: NDArray[np.bool_]
    failed: NDArray[np.bool_]
    # Alerts before this column are left as they are.
    first_open: int
    reaches_present: bool


def list_runs(entry_id: int) -> list[RunRow]:
    runs = Submission.objects.watched().filter(entry=entry_id).in_order()
    return [RunRow(*row) for row in runs.values_list(*RunRow._fields)]


def read_windows(runs: Sequence[RunRow], newer_than_id: int) -> Iterator[Window]:
    """Runs that were checked against different problems share no window."""
    by_problem = defaultdict(list)
    for run in runs:
        by_problem[run.problem_key].append(run)
    for own in by_problem.values():
        yield from _read_windows(own, newer_than_id)


def _read_windows(runs: Sequence[RunRow], newer_than_id: int) -> Iterator[Window]:
    new = [place for place, run in enumerate(runs) if run.id > newer_than_id]
    while new:
        inside = [place for place in new[:_MOST_NEW] if place < new[0] + _MOST_NEW]
        start = _start(runs, inside[0], max(runs[place].case_count for place in inside))
        stop = inside[-1] + 1 + _AFTER
        yield _read(runs[start:stop], _SETTLED if start else 0, stop >= len(runs))
        new = new[len(inside) :]


def _start(runs: Sequence[RunRow], first_new: int, case_count: int) -> int:
    furthest = max(first_new - _FURTHEST_BACK, 0)
    full = [p for p in range(furthest, first_new) if 2 * runs[p].case_count >= case_count]
    return full[-_BEFORE] if len(full) >= _BEFORE else furthest


def _read(runs: Sequence[RunRow], first_open: int, reaches_present: bool) -> Window:
    ids = [run.id for run in runs]
    column_of = {submission_id: column for column, submission_id in enumerate(ids)}
    step = max(_ROWS_A_QUERY // max(1, *(run.case_count for run in runs)), 1)
    parts = [_results(ids[start : start + step], column_of) for start in range(0, len(ids), step)]
    found = np.concatenate(parts)
    case_ids, rows = np.unique(found["case"], return_inverse=True)
    values = np.full((len(case_ids), len(ids)), np.nan)
    completed, failed = np.zeros((2, *values.shape), np.bool_)
    for array, name in ((values, "value"), (completed, "completed"), (failed, "failed")):
        array[rows, found["column"]] = found[name]
    values[:, [run.timed_by_worker or not run.is_trusted for run in runs]] = np.nan
    unbuilt = [not run.build_ok for run in runs]
    completed[:, unbuilt], failed[:, unbuilt] = False, True
    return Window(ids, case_ids.tolist(), values, completed, failed, first_open, reaches_present)


def _results(submission_ids: list[int], column_of: dict[int, int]) -> NDArray[np.void]:
    rows = Result.objects.filter(submission__in=submission_ids).exclude(status=Status.SKIPPED.value)
    columns = rows.values_list("submission_id", "case_id", "status", "value", "held")
    failure = Status.FAILED.value
    return np.array(
        [
            (
                column_of[submission_id],
                case_id,
                value if value and value > 0 and status in _TIMED and not held else np.nan,
                status != failure,
                status == failure,
            )
            for submission_id, case_id, status, value, held in columns
        ],
        [("column", "i4"), ("case", "i8"), ("value", "f8"), ("completed", "?"), ("failed", "?")],
    )
