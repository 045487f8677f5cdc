"""The steps and failures in an entry's history, which is read as overlapping windows of arrays.

Where the windows lie depends on the runs alone, and not on which of them are new. So a history has
the same findings however its uploads and analyses took turns.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaderboard.alerts.models import Kind
from leaderboard.models import Result, Submission
from leaderboard.models.bulk import fetch
from zoo.compare.default_rule import bounded_exp
from zoo.compare.differences import host_of
from zoo.results import Status
from zoo.stats.changepoints import Floats, find_steps

# A window judges one block of this many full runs, and also reads the block on each side.
_BLOCK = 100
# Quick partial runs may lie between the full ones. Each counts by its cases, and as at least this.
_LEAST_SHARE = 0.25
_ROWS_A_QUERY = 20_000

_TIMED = (Status.PASSED.value, Status.UNCHECKED.value)
# No alert's finding has this kind.
FASTER = "faster"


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
    hosts: list[str]
    # NaN where there is no value to trust.
    values: Floats
    completed: NDArray[np.bool_]
    failed: NDArray[np.bool_]
    # The other columns are for other windows to judge.
    judged: range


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
    """Those that a new run can change. The last one judges two blocks, as its second is short."""
    first_new = next((place for place, run in enumerate(runs) if run.id > newer_than_id), None)
    if first_new is None:
        return
    edges = _block_edges(runs)
    last = max(len(edges) - 3, 0)
    for block in range(last + 1):
        start, stop = edges[max(block - 1, 0)], edges[min(block + 2, len(edges) - 1)]
        # A run that begins a block takes the last place from the window before.
        if first_new <= stop:
            end = stop if block == last else edges[block + 1]
            yield _read(runs[start:stop], range(edges[block] - start, end - start))


def _block_edges(runs: Sequence[RunRow]) -> list[int]:
    fullest = accumulate((run.case_count or 1 for run in runs), max)
    shares = (max(r.case_count / most, _LEAST_SHARE) for r, most in zip(runs, fullest, strict=True))
    *before, _ = accumulate(shares, initial=0.0)
    starts = [bisect_left(before, full) for full in range(0, int(before[-1]) + 1, _BLOCK)]
    return [*starts, len(runs)]


def _read(runs: Sequence[RunRow], judged: range) -> Window:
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
    origins = Submission.objects.filter(pk__in=ids).values_list("pk", "runner_id", "environment")
    hosts = {pk: host_of(environment) or runner_id for pk, runner_id, environment in origins}
    return Window(
        ids, case_ids.tolist(), [hosts[pk] for pk in ids], values, completed, failed, judged
    )


def _results(submission_ids: list[int], column_of: dict[int, int]) -> NDArray[np.void]:
    rows = Result.objects.filter(submission__in=submission_ids).exclude(status=Status.SKIPPED.value)
    columns = fetch(rows.values_list("submission_id", "case_id", "status", "value", "held"))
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


@dataclass(frozen=True, slots=True)
class Detected:
    submission_id: int
    # The last run before it in which the case was in good order.
    previous_id: int
    case_id: int
    kind: str
    confirmed: bool = True
    before: float | None = None
    after: float | None = None
    # New over old, as times.
    ratio: float | None = None


def detect(window: Window, *, is_rate: bool) -> list[Detected]:
    """At most one for a case and a run, though two steps may have been moved to one place."""
    found = [*_failures(window), *_steps(window, is_rate=is_rate)]
    return list({(each.submission_id, each.case_id): each for each in found}.values())


def _failures(window: Window) -> Iterator[Detected]:
    completed, failed, ids = window.completed, window.failed, window.submission_ids
    for row in np.flatnonzero(failed.any(axis=1)).tolist():
        ran = np.flatnonzero(completed[row] | failed[row])
        for at in np.flatnonzero(completed[row, ran[:-1]] & failed[row, ran[1:]]):
            good, bad = ran[at : at + 2].tolist()
            if bad in window.judged:
                yield Detected(ids[bad], ids[good], window.case_ids[row], Kind.FAILED)


def _steps(window: Window, *, is_rate: bool) -> Iterator[Detected]:
    costs = 1 / np.maximum(window.values, 1e-300) if is_rate else window.values
    for step in find_steps(costs, window.hosts):
        if step.column in window.judged:
            previous = np.flatnonzero(np.isfinite(costs[step.row, : step.column]))[-1]
            yield Detected(
                window.submission_ids[step.column],
                window.submission_ids[previous],
                window.case_ids[step.row],
                Kind.SLOWER if step.after > step.before else FASTER,
                step.confirmed,
                before=1 / step.before if is_rate else step.before,
                after=1 / step.after if is_rate else step.after,
                ratio=bounded_exp(math.log(step.after) - math.log(step.before)),
            )
