"""Steps in series of costs: rows are cases, columns are runs in order, NaN is no value.

Each row is cut into level stretches by optimal partitioning (least squares with a price for each
cut). A cut is a step if it is large enough, passes a t-test that allows for the number of rows,
and is not a move that the row also makes by itself.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.stats import t_critical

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
# A stay at a level is no mere visit if chance would make it as long this seldom,
_LONG_VISIT_CHANCE = 0.0001
# or if it is this many times as long as all the other visits together.
_TIMES_ALL_VISITS = 4


@dataclass(frozen=True, slots=True)
class Step:
    """A lasting rise or fall in one row."""

    row: int
    # The first column at the new level.
    column: int
    before: float
    after: float
    # False while only the row's newest value shows it, or it may be a second visit to its level.
    confirmed: bool


@dataclass(frozen=True)
class _Cut:
    row: int
    # The columns in which the row has values, and the place among them where the cut lies.
    columns: Indices
    place: int
    # The row's logarithms as measured, and those on each side of the cut without spikes.
    logs: Floats
    before: Floats
    after: Floats
    spread: float
    degrees: int

    @property
    def is_rise(self) -> bool:
        return bool(self.after.mean() > self.before.mean())


class _Stay(NamedTuple):
    """Runs in a row at one of two levels."""

    start: int
    stop: int
    is_high: bool

    @property
    def length(self) -> int:
        return self.stop - self.start


def find_steps(costs: Floats, hosts: Sequence[str] = ()) -> list[Step]:
    """Costs are above zero, and higher is worse. `hosts` names each column's machine."""
    machines = np.array(hosts or [""] * costs.shape[1])
    cuts = [cut for rows, columns in _alike(costs) for cut in _cuts(costs, rows, columns)]
    votes = Counter((int(cut.columns[cut.place]), cut.is_rise) for cut in cuts)
    chance = _FALSE_STEP_CHANCE / max(len(costs), 1)
    steps = []
    for _, alike in groupby(cuts, attrgetter("row", "is_rise")):
        # Cuts that are too small by themselves add up, so that a slow drift makes steps too.
        drift = 0.0
        for cut in alike:
            place, old, new, is_large = _tested(cut, _agreed_move(cut, votes), drift, chance)
            drift = 0.0 if is_large else new - old
            # The first runs may be the end of a visit, and the very first a disturbance.
            is_early = place < _FEWEST_BEFORE
            has_lasted = place > 1 and len(cut.after) > _TIMES_ALL_VISITS * place
            if is_large and (has_lasted or not is_early):
                steps.append(_unless_visit(cut, place, old, new, machines[cut.columns]))
    return [step for step in steps if step]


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


def _cuts(costs: Floats, rows: list[int], columns: Indices) -> Iterator[_Cut]:
    measured = np.log(costs[rows][:, columns])
    rough, _ = run_spread(measured)
    typical = float(np.median(rough))
    borrowed = min(_BORROWED_DEGREES, len(rows) - 1)
    rough = _moderated(rough, len(columns) // 2, typical, borrowed)
    logs = _without_spikes(measured, rough)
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
            row = rows[index], columns, place, measured[index]
            yield _Cut(*row, *near, spread, degrees + borrowed)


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


def _agreed_move(cut: _Cut, votes: Counter[tuple[int, bool]]) -> int:
    """One commit often changes many cases, and noise puts a few of them a run early or late.
    Such a cut moves to where the others are, if its own values allow that.
    """
    low, high = float(cut.before.mean()), float(cut.after.mean())

    def log_odds(move: int) -> float:
        crossing = cut.after[:move] if move >= 0 else cut.before[move:]
        misfit = abs(float((crossing - (low + high) / 2).sum())) * abs(high - low) / cut.spread**2
        others = votes[int(cut.columns[cut.place + move]), high > low] - (move == 0)
        return (_TOGETHER + 1.5 * math.log(others) if others else 0) - misfit

    earliest, latest = min(_MOST_MOVE, len(cut.before) - 1), min(_MOST_MOVE, len(cut.after) - 1)
    return max(range(-earliest, latest + 1), key=log_odds)


def _tested(cut: _Cut, move: int, drift: float, chance: float) -> tuple[int, float, float, bool]:
    """The cut's place, the levels before and after it, and whether they differ beyond noise."""
    place = cut.place + move
    before, after = np.split(np.concatenate([cut.before, cut.after]), [len(cut.before) + move])
    old, new = float(before.mean()) - drift, float(after.mean())
    least = math.log1p(LEAST_STEP if place < len(cut.columns) - 1 else LEAST_UNCONFIRMED_STEP)
    margin = t_critical(chance, cut.degrees) * math.sqrt(1 / len(before) + 1 / len(after))
    is_large = abs(new - old) >= max(least, min(margin, _CLEAR_STEP) * cut.spread)
    return place, old, new, is_large


def _unless_visit(
    cut: _Cut, place: int, old: float, new: float, hosts: NDArray[np.str_]
) -> Step | None:
    """A case with two modes, or on two hosts, goes to another level and back with no cause in
    the code. Each such move looks like a step, and only the rest of the row tells them apart.

    So the stay at the new level must be too long to be one more of the row's visits there. One
    other visit may have been a slowdown that was reverted and has now come back, so then a stay
    that has not ended is an unconfirmed step. Coming back from a mere visit is no step either.
    """
    heights = (cut.logs - old) / (new - old)
    # The cut's own spread is wider by any moves between modes that were too short to be cut.
    [spread], _ = run_spread(heights[np.newaxis])
    stays = _stays(heights, spread)
    own = next((stay for stay in stays if stay.is_high and stay.stop > place), None)
    if own is None:
        return None
    at = stays.index(own)
    # The first and the last stay may be of any length, and one at a third level says nothing.
    visits = [
        stay
        for stay in stays[1:-1]
        if stay not in stays[max(at - 1, 0) : at + 1]
        and abs(np.median(heights[stay.start : stay.stop]) - stay.is_high) < 0.5
    ]
    to_new = [stay.length for stay in visits if stay.is_high]
    to_old = [stay.length for stay in visits if not stay.is_high]
    is_return = at > 1 and stays[at - 1].length < stays[at - 2].length
    if is_return and not _outlasts(stays[at - 1].length, to_old):
        return None
    # A host that takes over from another may only be having its turn.
    earlier = hosts[max(place - _LEVEL_RUNS, 0) : place]
    if not to_new and len(set(earlier[-_FEWEST_BEFORE:])) == 1 and hosts[place] != earlier[-1]:
        same_host = (hosts[place:] == earlier[-1]) & (heights[place:] > 0.5)
        to_new = [] if same_host.any() else [len(earlier)]
    highest = max((heights[s.start : s.stop].max() for s in visits if s.is_high), default=math.inf)
    is_beyond = heights[own.start : own.stop] > highest
    lasts = _outlasts(own.length, to_new, int(is_beyond.sum()) if is_beyond.mean() > 0.75 else 0)
    if not (lasts or (len(to_new) == 1 and own is stays[-1])):
        return None
    # Rounding in the mean must not carry a level past the largest or the smallest double.
    before, after = (math.exp(min(max(level, -744.0), 709.0)) for level in (old, new))
    confirmed = lasts and place < len(cut.columns) - 1
    return Step(cut.row, int(cut.columns[place]), before, after, confirmed)


def _stays(heights: Floats, spread: float) -> list[_Stay]:
    """From a row scaled so that the two levels are 0 and 1. A stay ends only at a value that is
    much nearer to the other level, and too far from its own for noise.
    """
    clear = np.flatnonzero(np.abs(heights - 0.5) > max(2 / 3, _SPIKE * spread) - 0.5)
    is_high = heights[clear] > 0.5
    first = np.flatnonzero(np.diff(is_high, prepend=~is_high[:1]))
    bounds = [*clear[first].tolist(), len(heights)]
    return list(map(_Stay, bounds, bounds[1:], is_high[first].tolist()))


def _outlasts(length: int, visits: Sequence[int], beyond: int = 0) -> bool:
    """If each run ends a visit with one chance, which is known only from these visits, then the
    length of the next has a beta-geometric distribution. Nor would most of its runs lie `beyond`
    all those of the visits, if it were one more of them.
    """
    total, count = sum(visits), len(visits)
    chance = math.comb(total, count) / math.comb(total + length - 1, count)
    chance *= math.comb(length, beyond) / math.comb(total + length, beyond)
    return length > _TIMES_ALL_VISITS * total or chance < _LONG_VISIT_CHANCE
