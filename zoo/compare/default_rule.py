"""The default rule: a slowdown must be larger than both the least effect and the noise."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from zoo.compare import evidence
from zoo.compare.evidence import CLEAR_GAP, LEAST_EFFECT, PLAIN_THRESHOLD, Estimate
from zoo.compare.matching import run_of
from zoo.compare.model import CaseComparison, Evidence, Match, Run, Unit, Verdict
from zoo.results import RunResult, Status
from zoo.stats.ties import Gain

# The chance that noise alone makes any case of a comparison significant.
FALSE_ALARM_CHANCE = 0.01

# A slowdown that reaches this share of the noise's margin is neither blamed nor passed.
_NEARLY = 0.8
_BLIND = math.log(2)
_ROUNDING = 1e-9


def judge(match: Match, case: CaseComparison, case_count: int) -> CaseComparison:
    """Give the verdict on a case whose runs all have values above zero."""
    shift = math.log(case.ratio or 1.0)
    estimate = _best_estimate(match, shift, FALSE_ALARM_CHANCE / case_count)
    least = math.log1p(LEAST_EFFECT[estimate.evidence])
    verdict = _verdict(estimate, least - _ROUNDING)
    note = case.note
    if verdict is Verdict.INCONCLUSIVE:
        if _values(match.base) == _values(match.new):
            verdict = Verdict.SAME
        else:
            note = note or "too noisy to tell"
    elif verdict is Verdict.SLOWER and estimate.shift < CLEAR_GAP and _disowned(match):
        verdict = Verdict.INCONCLUSIVE
    is_paired = estimate.evidence is Evidence.PAIRS
    if is_paired and (times := evidence.paired_times(match.base, match.new)):
        case = replace(case, base=times[0], new=times[1])
        note = note or "the times are those of the samples that took turns"
    return replace(
        case,
        verdict=verdict,
        ratio=bounded_exp(estimate.shift) if is_paired else case.ratio,
        evidence=estimate.evidence,
        count=estimate.count,
        detectable=bounded_exp(max(least, estimate.below)) - 1,
        note=note,
    )


def estimates(base: RunResult, new: RunResult) -> dict[str, Estimate]:
    """For each case that has a time in both runs."""
    bases, found = {case.id: run_of(base, case, Unit()) for case in base.cases}, {}
    for case in new.cases:
        before, after = bases.get(case.id), run_of(new, case, Unit())
        if before and before.value and after.value:
            shift = math.log(after.value) - math.log(before.value)
            match = Match(case.id, (before,), (after,))
            found[case.id] = _best_estimate(match, shift, FALSE_ALARM_CHANCE)
    return found


def gain_of(base_s: float, new_s: float, estimate: Estimate | None) -> Gain:
    """The ratio of the two times, unless the turns tell of quite another.

    On a machine with two speeds, the two medians may fall one on each.
    """
    shift = math.log(new_s) - math.log(base_s)
    if estimate is None:
        return Gain.of(bounded_exp(-shift))
    least = math.log1p(LEAST_EFFECT[estimate.evidence])
    return Gain(
        bounded_exp(-(shift if abs(shift - estimate.shift) < PLAIN_THRESHOLD else estimate.shift)),
        bounded_exp(-estimate.shift - max(estimate.above, least)),
        bounded_exp(-estimate.shift + max(estimate.below, least)),
    )


def allow_for_the_machine(judged: Sequence[tuple[Match, CaseComparison]]) -> list[CaseComparison]:
    """One run does not show how runs differ, but its cases together do. The runs are timed ones."""
    by_series: dict[str, list[int]] = defaultdict(list)
    for place, (match, case) in enumerate(judged):
        is_unpaired = case.detectable and case.evidence is not Evidence.PAIRS
        if is_unpaired and 1 in (len(match.base), len(match.new)):
            by_series[case.series].append(place)
    cases = [case for _, case in judged]
    for places in by_series.values():
        runs = [(judged[place][0].base[-1], judged[place][0].new[-1]) for place in places]
        shifts = [math.log(cases[place].ratio or 1) for place in places]
        reach = evidence.between_runs(runs, shifts, FALSE_ALARM_CHANCE / len(places))
        for place in places:
            cases[place] = _beyond(cases[place], math.expm1(min(reach, _BLIND - _ROUNDING)))
    return cases


def _beyond(case: CaseComparison, slowdown: float) -> CaseComparison:
    if slowdown <= (case.detectable or 0):
        return case
    if case.verdict is Verdict.SLOWER and (case.ratio or 1) <= 1 + slowdown:
        note = case.note or "the two runs differ this much by themselves"
        case = replace(case, verdict=Verdict.INCONCLUSIVE, note=note)
    return replace(case, detectable=slowdown)


def bounded_exp(power: float) -> float:
    """Documents may hold any double, and a ratio of two must still be one, and not zero."""
    return math.exp(min(max(power, -700.0), 700.0))


def _best_estimate(match: Match, shift: float, chance: float) -> Estimate:
    base, new = match.base, match.new
    return (
        (None if match.unit.is_rate else evidence.from_pairs(base, new, chance))
        or evidence.from_history(match.history, (len(base), len(new)), shift, chance)
        or evidence.from_runs(_values(base), _values(new), shift, chance)
        or evidence.from_samples(base[0], new[0], shift, chance)
        or Estimate(Evidence.SINGLE, 1, shift)
    )


def _verdict(estimate: Estimate, least: float) -> Verdict:
    shift = estimate.shift
    if shift >= least and shift > estimate.below:
        return Verdict.SLOWER
    if -shift >= least and -shift > estimate.above:
        return Verdict.FASTER
    is_suspect = shift >= max(least, min(_NEARLY * estimate.below, PLAIN_THRESHOLD))
    could_hide_doubling = estimate.below > _BLIND and shift + estimate.above > _BLIND
    return Verdict.INCONCLUSIVE if is_suspect or could_hide_doubling else Verdict.SAME


def _values(runs: Sequence[Run]) -> list[float]:
    return sorted(run.value for run in runs if run.value)


def _disowned(match: Match) -> bool:
    return any(run.status is Status.NOT_ACCEPTED for run in match.new)
