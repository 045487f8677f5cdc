"""What a window shows, and how that relates to what earlier analyses found there."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leaderboard.alerts.models import Kind
from leaderboard.alerts.windows import Window
from zoo.compare.default_rule import bounded_exp
from zoo.stats.changepoints import Floats, find_steps, still_holds

# A step this near to a known one is that one, placed better.
_NEAR = 3


@dataclass(frozen=True, slots=True)
class Change:
    row: int
    column: int
    kind: str
    confirmed: bool = True
    before: float | None = None
    after: float | None = None
    ratio: float | None = None
    # The alert that has reported it, if any has.
    alert_id: int | None = None


@dataclass(frozen=True)
class Detection:
    window: Window
    is_rate: bool

    @cached_property
    def costs(self) -> Floats:
        values = self.window.values
        return 1 / np.maximum(values, 1e-300) if self.is_rate else values

    def find(self) -> list[Change]:
        return [*self._failures(), *self._slowdowns()]

    def previous_column(self, change: Change) -> int:
        """The last run before a change in which its case was in good order."""
        good = self.window.completed[change.row, : change.column]
        if change.kind == Kind.SLOWER:
            good = np.isfinite(self.costs[change.row, : change.column])
        return int(np.flatnonzero(good)[-1]) if good.any() else max(change.column - 1, 0)

    def merge(self, found: Sequence[Change], known: Sequence[Change]) -> list[Change]:
        """The changes that the window's open columns should have on record.

        A known change that is found again, here or elsewhere, passes its alert on, so that no
        step is reported twice.
        """
        first_open = self.window.first_open
        series: dict[tuple[int, str], list[Change]] = defaultdict(list)
        for change in found:
            series[change.row, change.kind].append(change)
        merged, unmatched = [], list(known)
        for reach in (0, _NEAR, math.inf):
            waiting, unmatched = unmatched, []
            for old in waiting:
                if reach > _NEAR and (old.column < first_open or self._stands(old)):
                    merged.append(old)
                elif new := _take_nearest(series[old.row, old.kind], old.column, reach):
                    is_settled = min(old.column, new.column) < first_open
                    merged.append(old if is_settled else _inherit(new, old))
                else:
                    unmatched.append(old)
        merged += [change for rest in series.values() for change in rest]
        return [change for change in merged if change.column >= first_open]

    def _stands(self, change: Change) -> bool:
        row, column = change.row, change.column
        if change.kind == Kind.FAILED:
            # The last run that passed may lie before the window.
            earlier = self.window.completed[row, :column] | self.window.failed[row, :column]
            is_first = self.window.first_open > 0 and not earlier.any()
            return is_first and bool(self.window.failed[row, column])
        may_stand = change.confirmed or not self.window.reaches_present
        return may_stand and still_holds(self.costs[row], column)

    def _failures(self) -> Iterator[Change]:
        completed, failed = self.window.completed, self.window.failed
        for row in np.flatnonzero(failed.any(axis=1)).tolist():
            ran = np.flatnonzero(completed[row] | failed[row])
            starts = ran[1:][failed[row, ran[1:]] & completed[row, ran[:-1]]]
            yield from (Change(row, column, Kind.FAILED) for column in starts.tolist())

    def _slowdowns(self) -> Iterator[Change]:
        for step in find_steps(self.costs):
            if step.confirmed or self.window.reaches_present:
                before, after = step.before, step.after
                ratio = bounded_exp(math.log(after) - math.log(before))
                if self.is_rate:
                    before, after = 1 / before, 1 / after
                yield Change(
                    step.row, step.column, Kind.SLOWER, step.confirmed, before, after, ratio
                )


def _take_nearest(changes: list[Change], column: int, reach: float) -> Change | None:
    nearest = min(changes, key=lambda change: abs(change.column - column), default=None)
    if nearest is None or abs(nearest.column - column) > reach:
        return None
    changes.remove(nearest)
    return nearest


def _inherit(new: Change, old: Change) -> Change:
    return replace(new, alert_id=old.alert_id)
