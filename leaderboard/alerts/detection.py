"""The steps and failures that a window shows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leaderboard.alerts.models import Kind
from leaderboard.alerts.windows import Window
from zoo.compare.default_rule import bounded_exp
from zoo.stats.changepoints import find_steps

# No alert's finding has this kind.
FASTER = "faster"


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
