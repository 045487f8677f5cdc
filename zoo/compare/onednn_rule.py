"""The rule of oneDNN's benchdnn_comparison.py at commit bea4783."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from zoo.compare.model import CaseComparison, Evidence, Match, Run, Verdict
from zoo.stats import t_tail

SIGNIFICANCE = 0.05
THRESHOLD = 0.1


def judge(match: Match, case: CaseComparison) -> CaseComparison:
    """Give the verdict on a case whose runs all have values above zero."""
    by_run = match.unit.is_rate or min(len(match.base), len(match.new)) > 1
    base, new = (_costs(runs, by_run, match.unit.is_rate) for runs in (match.base, match.new))
    verdict = Verdict.SAME
    if is_slower(base, new):
        verdict = Verdict.SLOWER
    elif is_slower(new, base):
        verdict = Verdict.FASTER
    count = min(len(base), len(new))
    evidence = Evidence.T_TEST if len(base) + len(new) > 2 else Evidence.SINGLE
    return replace(case, verdict=verdict, evidence=evidence, count=count)


def is_slower(base: Sequence[float], new: Sequence[float]) -> bool:
    # A p-value of NaN is not above the limit, so the threshold then decides alone.
    if p_value(base, new) > SIGNIFICANCE:
        return False
    summaries = [(statistics.median(base), statistics.median(new)), (min(base), min(new))]
    return any((after - before) / before >= THRESHOLD for before, after in summaries)


def p_value(base: Sequence[float], new: Sequence[float]) -> float:
    """Student's t-test with equal variances, for the new mean being the greater."""
    degrees = len(base) + len(new) - 2
    if not degrees:
        return math.nan
    base_mean, new_mean = _mean(base), _mean(new)
    deviations = [x - base_mean for x in base] + [x - new_mean for x in new]
    error = math.hypot(*deviations) * math.sqrt((1 / len(base) + 1 / len(new)) / degrees)
    if error == 0:
        return math.nan if new_mean == base_mean else float(new_mean < base_mean)
    return t_tail((new_mean - base_mean) / error, degrees)


def _mean(values: Sequence[float]) -> float:
    # Measured from the first value, the mean of equal values is exact.
    return values[0] + sum((value - values[0]) / len(values) for value in values)


def _costs(runs: Sequence[Run], by_run: bool, is_rate: bool) -> list[float]:
    values = [
        value
        for run in runs
        for value in ((run.value,) if by_run or not run.samples else run.samples)
        if value
    ]
    return [1 / value if is_rate else milliseconds(value) for value in values]


def milliseconds(time_s: float) -> float:
    """The very number that benchdnn printed, so that a slowdown of just 10% rounds as there."""
    return float(f"{time_s * 1000:.13g}")
