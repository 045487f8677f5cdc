"""How large a difference is, and how large one noise alone could make.

All sizes here are logarithms of new cost over base cost, so a shift above zero is a slowdown.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from zoo.compare.model import Evidence, Run
from zoo.stats import NEAR_TICKS, central_time, relative_noise, sign_rank, t_critical
from zoo.stats.changepoints import run_spread

# Smaller differences are never blamed. The weaker the evidence, the more of the machine's mood
# it cannot see.
LEAST_EFFECT = {
    Evidence.PAIRS: 0.025,
    Evidence.RUNS: 0.03,
    Evidence.HISTORY: 0.03,
    Evidence.SAMPLES: 0.08,
    Evidence.SINGLE: 0.10,
}
PLAIN_THRESHOLD = math.log1p(LEAST_EFFECT[Evidence.SINGLE])

# When the bulks of the two sides lie this far apart, no test is needed.
CLEAR_GAP = math.log(1.5)

# With two or three runs, Student's t asks for dozens of standard errors. That would make a
# second run lose slowdowns that one run finds by the plain threshold.
_MOST_ERRORS = 8

# Samples of one run are correlated, so more than these tell nothing new about the next run.
_MOST_SAMPLES = 25
_MEDIAN_ERROR = math.sqrt(math.pi / 2)
_FEWEST_IN_HISTORY = 5
_TRIMMED_SHARE = 0.2
_SHARE_ON_GRID = 0.75

_FEWEST_FOR_SCATTER, _MOST_FOR_SCATTER = 5, 200
# Of normal values, a quarter of all pairs lie closer than a deviation over this.
_DEVIATIONS_IN_QUARTILE_GAP = 2.22
# A disturbance that has met a whole case moves its time about this many times as far as it moves
# the noise of a case that it has met in part.
_SHIFT_PER_NOISE = 4


@dataclass(frozen=True)
class Estimate:
    evidence: Evidence
    count: int
    shift: float
    # How far below and above `shift` the truth may lie.
    below: float = 0.0
    above: float = 0.0


def from_pairs(base: Sequence[Run], new: Sequence[Run], chance: float) -> Estimate | None:
    """The median ratio of the samples that took turns, bounded by the sign test."""
    before, after = _paired_samples(base, new)
    if not before or not (rank := sign_rank(chance, len(before))):
        return None
    tick_s = max(run.tick_s for run in (*base, *new))
    if tick_s and (on_grid := _from_ticking_pairs(before, after, tick_s, chance)):
        return on_grid
    shifts = np.sort(np.log(after) - np.log(before)).tolist()
    shift = statistics.median(shifts)
    quarter = len(shifts) // 4
    low = max(shifts[rank - 1], shifts[quarter] - CLEAR_GAP)
    high = min(shifts[-rank], shifts[-quarter - 1] + CLEAR_GAP)
    least = _tick_error(tick_s, statistics.median(before), len(shifts))
    margins = max(shift - low, least), max(high - shift, least)
    return Estimate(Evidence.PAIRS, len(shifts), shift, *margins)


def paired_times(base: Sequence[Run], new: Sequence[Run]) -> tuple[float, float] | None:
    """Each side's time in the samples that took turns, if it has others too.

    Those others were taken under other conditions, so they have no place beside the pairs' ratio.
    """
    before, after = _paired_samples(base, new)
    if len(before) + len(after) >= sum(len(run.samples) or 1 for run in (*base, *new)):
        return None
    tick_s = max(run.tick_s for run in (*base, *new))
    return central_time(before, tick_s), central_time(after, tick_s)


def _paired_samples(base: Sequence[Run], new: Sequence[Run]) -> tuple[list[float], list[float]]:
    partners = {run.turns_id: run.samples for run in base if run.turns_id}
    before: list[float] = []
    after: list[float] = []
    for run in new:
        partner = partners.get(run.turns_id or "", ())
        before += partner[: len(run.samples)]
        after += run.samples[: len(partner)]
    return before, after


def _from_ticking_pairs(
    before: Sequence[float], after: Sequence[float], tick_s: float, chance: float
) -> Estimate | None:
    """For pairs that mostly differ by the same few ticks, where a median would snap to the grid.

    The differences within two ticks of the median one are averaged, and bounded by Student's t.
    """
    count, base_s = len(before), central_time(before, tick_s)
    gaps = np.subtract(after, before) / base_s
    near = gaps[np.abs(gaps - np.median(gaps)) < NEAR_TICKS * tick_s / base_s]
    if (
        len(near) < max(_SHARE_ON_GRID * count, 2)
        or not -1 < (gap := float(near.mean())) < math.inf
    ):
        return None
    error = float(near.std(ddof=1)) * math.sqrt(count) / len(near)
    margin = t_critical(chance, len(near) - 1) * error / (1 + gap)
    margin = max(margin, _tick_error(tick_s, base_s, count))
    return Estimate(Evidence.PAIRS, count, math.log1p(gap), margin, margin)


def _tick_error(tick_s: float, time_s: float, count: int) -> float:
    return min(tick_s / math.sqrt(count) / time_s, CLEAR_GAP)


def from_runs(
    base: Sequence[float], new: Sequence[float], shift: float, chance: float
) -> Estimate | None:
    """Yuen's t-test on trimmed runs, so that one disturbed run hides nothing."""
    if len(base) + len(new) < 3:
        return None
    sides = [_Trimmed.of(base), _Trimmed.of(new)]
    degrees = sum(side.kept - 1 for side in sides)
    variance = sum(side.squares for side in sides) / degrees
    error = math.sqrt(variance * sum(1 / side.kept for side in sides))
    margin = min(_margin(error, degrees, chance), CLEAR_GAP + sum(side.reach for side in sides))
    return Estimate(Evidence.RUNS, min(len(base), len(new)), shift, margin, margin)


def from_history(
    history: Sequence[float], counts: tuple[int, int], shift: float, chance: float
) -> Estimate | None:
    """For sides with fewer runs than their series has had."""
    values = [value for value in history if value > 0]
    if len(values) < max(_FEWEST_IN_HISTORY, sum(counts)):
        return None
    spread, degrees = run_spread(np.log(values)[np.newaxis])
    error = float(spread[0]) * math.sqrt(sum(1 / count for count in counts))
    margin = min(_margin(error, degrees, chance), CLEAR_GAP + 2 * float(spread[0]))
    return Estimate(Evidence.HISTORY, len(values), shift, margin, margin)


def from_samples(base: Run, new: Run, shift: float, chance: float) -> Estimate | None:
    base_noise, new_noise = _noise(base), _noise(new)
    if base_noise is None or new_noise is None:
        return None
    counts = [len(run.samples) or run.sample_count or 1 for run in (base, new)]
    useful = [min(count, _MOST_SAMPLES) for count in counts]
    error = _MEDIAN_ERROR * math.hypot(
        base_noise / math.sqrt(useful[0]), new_noise / math.sqrt(useful[1])
    )
    reach = statistics.NormalDist().inv_cdf(0.75) * (base_noise + new_noise)
    margin = min(_margin(error, max(sum(useful) - 2, 1), chance), CLEAR_GAP + reach)
    for run, count in zip((base, new), counts, strict=True):
        margin = max(margin, _tick_error(run.tick_s, run.value or math.inf, count))
    return Estimate(Evidence.SAMPLES, min(counts), shift, margin, margin)


def between_runs(cases: Sequence[tuple[Run, Run]], shifts: Sequence[float], chance: float) -> float:
    """How large a slowdown the machine explains, by what all cases of two runs show of it."""
    return max(_scatter(shifts, chance), *(_disturbance(*case) for case in cases))


def _scatter(shifts: Sequence[float], chance: float) -> float:
    """By the lower quartile of the gaps between any two cases, Rousseeuw and Croux's Qn.

    Cases that the code has slowed alike lie close to each other, so they do not widen it, however
    many they are. Nor do those that a machine with two speeds has moved alike, but that moves some
    cases each way.
    """
    if len(shifts) < _FEWEST_FOR_SCATTER:
        return 0.0
    ordered = sorted(shifts)
    some = ordered[:: math.ceil(len(shifts) / _MOST_FOR_SCATTER)]
    gap = statistics.quantiles([high - low for low, high in combinations(some, 2)])[0]
    each_way = min(-ordered[1], ordered[-2])
    return max(
        t_critical(chance, len(shifts) - 1) * _DEVIATIONS_IN_QUARTILE_GAP * gap, 2 * each_way
    )


def _disturbance(base: Run, new: Run) -> float:
    """A steady machine gives a case much the same noise in each run, however large that is.

    A neighbour that wakes for a moment slows a few cases only, which their scatter does not show.
    """
    base_noise, new_noise = _noise(base), _noise(new)
    if base_noise is None or new_noise is None:
        return 0.0
    low, high = sorted((base_noise, new_noise))
    return _SHIFT_PER_NOISE * max(high - 2 * low, 0)


def _margin(error: float, degrees: int, chance: float) -> float:
    return min(t_critical(chance, degrees) * error, max(_MOST_ERRORS * error, PLAIN_THRESHOLD))


def _noise(run: Run) -> float | None:
    noise = relative_noise(run.samples) if run.noise is None else run.noise
    if noise is None and len(run.samples) > 1:
        return _Trimmed.of(run.samples).reach
    # A tool that took one sample may print a deviation of zero.
    return None if len(run.samples) < 2 and run.sample_count == 1 else noise


@dataclass(frozen=True)
class _Trimmed:
    kept: int
    # The sum of squares, with the extremes pulled in to the kept range.
    squares: float
    # From the median to the far end of the kept range.
    reach: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "_Trimmed":
        logs = sorted(map(math.log, values))
        cut = int(len(logs) * _TRIMMED_SHARE)
        low, middle, high = logs[cut], statistics.median(logs), logs[-cut - 1]
        pulled = [min(max(value, low), high) for value in logs]
        mean = statistics.fmean(pulled)
        squares = sum((value - mean) ** 2 for value in pulled)
        return cls(len(logs) - 2 * cut, squares, max(middle - low, high - middle))
