"""Steps in series of costs: rows are cases, columns are runs in order, NaN is no value.

Each row is cut into level stretches by optimal partitioning (least squares with a price for each
cut). A cut is a step if it is large enough and passes a t-test that allows for the number of rows.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zoo.stats.distributions import t_critical

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

LEAST_STEP = 0.03
# A step that only the newest run shows may be a disturbance, so it must be larger.
LEAST_UNCONFIRMED_STEP = 0.10

# The chance that noise makes a step in any row at one place.
_FALSE_STEP_CHANCE = 0.0005
_FEWEST_BEFORE = 3
# A stretch's level near a step is taken from this many runs.
_LEVEL_RUNS = 15
# These three are in spreads between runs.
_CUT_PRICE = 4.0**2
_SPIKE = 3.0
_CLEAR_STEP = 12.0
# Times that repeat to the last digit have no spread to divide by.
_LEAST_SPREAD = 0.001
# How many runs' worth of belief a row puts in the spread of the other rows.
_BORROWED_DEGREES = 8
_MOST_MOVE = 3
# The log odds that two cases which step a run apart really stepped together.
_TOGETHER = 4.0
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True, slots=True)
class Step:
    """A lasting rise in one row."""

    row: int
    # The first column at the new level.
    column: int
    before: float
    after: float
    # False while only the row's newest value shows it.
    confirmed: bool


@dataclass(frozen=True)
class _Cut:
    row: int
    # The columns in which the row has values, and the place among them where the cut lies.
    columns: Indices
    place: int
    before: Floats
    after: Floats
    spread: float
    degrees: int


def find_steps(costs: Floats) -> list[Step]:
    """The slowdowns. Costs are above zero, and higher is worse."""
    cuts = [cut for rows, columns in _alike(costs) for cut in _rises(costs, rows, columns)]
    votes = Counter(int(cut.columns[cut.place]) for cut in cuts)
    chance = _FALSE_STEP_CHANCE / max(len(costs), 1)
    return [step for cut in cuts if (step := _step(cut, _agreed_move(cut, votes), chance))]


def still_holds(costs: Floats, column: int) -> bool:
    """Whether one row is still higher from this column on. Weaker than the test that finds a
    step, so that a step near the limit does not come and go with each run.
    """
    earlier, later = (part[np.isfinite(part)] for part in (costs[:column], costs[column:]))
    if not (len(earlier) and np.isfinite(costs[column])):
        return False
    before, after = np.sort(earlier[-5:]), np.sort(later[:5])
    rise = math.log(after[(len(after) - 1) // 2]) - math.log(before[len(before) // 2])
    return rise >= LEAST_STEP / 2


def run_spread(logs: Floats) -> tuple[Floats, int]:
    """The spread between the runs of each row, and its degrees of freedom.

    It comes from the jumps between neighbours without the far largest, so steps and spikes do
    not inflate it.
    """
    jumps = np.sort(np.abs(np.diff(logs, axis=1)), axis=1)
    count = jumps.shape[1]
    is_usual = jumps <= 2.5 * jumps[:, [(count - 1) * 3 // 4]]
    variance = (jumps**2 * is_usual).sum(axis=1) / is_usual.sum(axis=1) / 2
    return np.sqrt(variance), max(1, count // 2)


def _alike(costs: Floats) -> Iterator[tuple[list[int], Indices]]:
    """Rows that have values in the same columns, with those columns."""
    present = np.isfinite(costs)
    groups: dict[bytes, list[int]] = defaultdict(list)
    for row, mask in enumerate(present):
        groups[mask.tobytes()].append(row)
    for rows in groups.values():
        columns = np.flatnonzero(present[rows[0]])
        if len(columns) > _FEWEST_BEFORE:
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                yield rows[start : start + _ROWS_AT_ONCE], columns


def _rises(costs: Floats, rows: list[int], columns: Indices) -> Iterator[_Cut]:
    logs = np.log(costs[rows][:, columns])
    rough, _ = run_spread(logs)
    typical = float(np.median(rough))
    borrowed = min(_BORROWED_DEGREES, len(rows) - 1)
    rough = _moderated(rough, len(columns) // 2, typical, borrowed)
    logs = _without_spikes(logs, rough)
    starts = _partition((logs - logs[:, :1]) / rough[:, np.newaxis])
    for index in np.flatnonzero(starts[:, -1]):
        bounds = [len(columns)]
        while bounds[0]:
            bounds.insert(0, int(starts[index, bounds[0]]))
        stretches = np.split(logs[index], bounds[1:-1])
        degrees = max(len(columns) - len(stretches), 1)
        own = np.sqrt(sum(part.var() * len(part) for part in stretches) / degrees)
        spread = float(_moderated(own, degrees, typical, borrowed))
        for place, before, after in zip(bounds[1:], stretches, stretches[1:], strict=False):
            near = before[-_LEVEL_RUNS:], after[:_LEVEL_RUNS]
            if near[1].mean() > near[0].mean():
                yield _Cut(rows[index], columns, place, *near, spread, degrees + borrowed)


def _moderated(own: Floats, degrees: int, typical: float, borrowed: int) -> Floats:
    """Among many short rows some are quiet by luck, so each is pulled up towards the others."""
    mixed = np.sqrt((degrees * own**2 + borrowed * typical**2) / (degrees + borrowed))
    return np.maximum(np.maximum(own, mixed), _LEAST_SPREAD)


def _without_spikes(logs: Floats, spread: Floats) -> Floats:
    """A run that stands far from both its neighbours takes the value of the nearer."""
    left, middle, right = logs[:, :-2], logs[:, 1:-1], logs[:, 2:]
    between = np.clip(middle, np.minimum(left, right), np.maximum(left, right))
    is_spike = np.abs(middle - between) > _SPIKE * spread[:, np.newaxis]
    return np.hstack([logs[:, :1], np.where(is_spike, between, middle), logs[:, -1:]])


def _partition(values: Floats) -> Indices:
    """For each row and length, where the last stretch of the best partition of that many starts."""
    rows, length = values.shape
    sums = np.hstack([np.zeros((rows, 1)), values.cumsum(axis=1)])
    # The sum of squares is the same for all partitions, so it is left out of their costs.
    best = np.zeros((rows, length + 1))
    starts = np.zeros((rows, length + 1), np.intp)
    for end in range(1, length + 1):
        totals = best[:, :end] - (sums[:, end, np.newaxis] - sums[:, :end]) ** 2 / np.arange(
            end, 0, -1
        )
        starts[:, end] = totals.argmin(axis=1)
        best[:, end] = totals.min(axis=1) + _CUT_PRICE
    return starts


def _agreed_move(cut: _Cut, votes: Counter[int]) -> int:
    """One commit often slows many cases, and noise puts a few of them a run early or late.
    Such a cut moves to where the others are, if its own values allow that.
    """
    low, high = float(cut.before.mean()), float(cut.after.mean())

    def log_odds(move: int) -> float:
        crossing = cut.after[:move] if move >= 0 else cut.before[move:]
        misfit = abs(float((crossing - (low + high) / 2).sum())) * (high - low) / cut.spread**2
        others = votes[int(cut.columns[cut.place + move])] - (move == 0)
        return (_TOGETHER + 1.5 * math.log(others) if others else 0) - misfit

    earliest, latest = min(_MOST_MOVE, len(cut.before) - 1), min(_MOST_MOVE, len(cut.after) - 1)
    return max(range(-earliest, latest + 1), key=log_odds)


def _step(cut: _Cut, move: int, chance: float) -> Step | None:
    place = cut.place + move
    before, after = np.split(np.concatenate([cut.before, cut.after]), [len(cut.before) + move])
    low, high = float(before.mean()), float(after.mean())
    confirmed = place < len(cut.columns) - 1
    least = math.log1p(LEAST_STEP if confirmed else LEAST_UNCONFIRMED_STEP)
    margin = t_critical(chance, cut.degrees) * math.sqrt(1 / len(before) + 1 / len(after))
    if place < _FEWEST_BEFORE or high - low < max(least, min(margin, _CLEAR_STEP) * cut.spread):
        return None
    # Rounding in the mean must not carry the largest double over the edge.
    levels = [math.exp(min(level, 709.0)) for level in (low, high)]
    return Step(cut.row, int(cut.columns[place]), levels[0], levels[1], confirmed)
