"""For a run with a baseline: how much to measure, and what to measure again before blame.

Two processes that run the same code can differ by a few percent for as long as they live, and no
number of pairs from those two shows it. So each further look takes fresh processes, and its pairs
are pooled with those of the other further looks.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from runner.measuring.sampling import StoppingCriterion
from runner.measuring.trial import Trial
from zoo.compare.default_rule import FALSE_ALARM_CHANCE
from zoo.compare.evidence import LEAST_EFFECT
from zoo.compare.model import CaseComparison, Comparison, Evidence, Verdict

_USUAL_PAIRS = 40
_LOOKS = 4
_SECOND_LOOK_BUDGET_S = 2.0
# So that one disturbed pair does not make a case inconclusive.
_SPARE_PAIRS = 5
# A live comparison should not pass a case that may be this much slower.
_WANTED_SENSITIVITY = 0.05
# A smaller slowdown is settled as none.
_LEAST_SUSPICIOUS = 0.015
# What the luck of one pair of processes may add to a slowdown.
_PROCESS_LUCK = 0.03
_PAIRS_IN_A_LOOK = 100
_MOST_PAIRS = 1000


def first_rule(rule: StoppingCriterion, case_count: int) -> StoppingCriterion:
    return replace(
        rule, fewest=max(rule.fewest, fewest_pairs(case_count)), usual=max(rule.usual, _USUAL_PAIRS)
    )


def at_least(rule: StoppingCriterion, asked: StoppingCriterion) -> StoppingCriterion:
    """A further look replaces the first one's samples, so it takes what the user asked for too."""
    fewest = max(rule.fewest, asked.fewest)
    return replace(rule, fewest=fewest, most=max(rule.most, fewest), least_s=asked.least_s)


def combined(comparisons: Sequence[tuple[str, Comparison]]) -> Comparison:
    """One verdict for the comparisons of several devices, each with its device's name."""
    if len(comparisons) == 1:
        return comparisons[0][1]
    cases = [
        replace(case, series=f"{device} {case.series}".strip())
        for device, comparison in comparisons
        for case in comparison.cases
    ]
    cases.sort(key=lambda case: (list(Verdict).index(case.verdict), -(case.ratio or 0)))
    worst = min((c for _, c in comparisons), key=lambda c: (1, 3, 0).index(c.exit_status))
    warnings = dict.fromkeys(warning for _, c in comparisons for warning in c.warnings)
    apart = any(comparison.on_different_machines for _, comparison in comparisons)
    return replace(worst, cases=tuple(cases), warnings=tuple(warnings), on_different_machines=apart)


class Pool:
    """The further looks' samples. The first look's are left out, as they chose the suspects."""

    def __init__(self) -> None:
        self._samples: dict[tuple[str, str], list[float]] = defaultdict(list)

    def join(self, trials: Sequence[Trial]) -> None:
        """Put the earlier looks' samples before each trial's own, so that they still pair up."""
        timed = [trial for trial in trials if trial.failure is None]
        count = min((len(trial.samples) for trial in timed), default=0)
        for trial in timed:
            pooled = self._samples[trial.process.entrant.name, trial.workload.case.name]
            pooled += trial.samples[:count]
            trial.samples = list(pooled)


class Gate:
    """A case is blamed once it has been slower twice running, by more than luck explains."""

    def __init__(self, case_count: int) -> None:
        self._fewest = fewest_pairs(case_count) + _SPARE_PAIRS
        self._looks = 0
        self._was_slower: set[str] = set()

    def second_looks(self, comparison: Comparison) -> dict[str, StoppingCriterion]:
        """How to measure each case that is still in doubt."""
        pairs: dict[str, int] = {}
        slower = [case for case in comparison.cases if case.verdict is Verdict.SLOWER]
        unconfirmed = [case for case in slower if case.title not in self._was_slower]
        if self._looks < _LOOKS:
            for case in (*suspects(comparison, self._looks), *unconfirmed):
                pairs[case.id] = max(pairs.get(case.id, 0), pairs_wanted(case))
        self._looks += 1
        self._was_slower = {case.title for case in slower}
        return {
            name: StoppingCriterion(
                fewest=self._fewest, usual=count, most=count, budget_s=_SECOND_LOOK_BUDGET_S
            )
            for name, count in pairs.items()
        }


def fewest_pairs(case_count: int) -> int:
    """With fewer, even a side that loses every pair may just be unlucky."""
    return math.ceil(math.log2(max(case_count, 1) / FALSE_ALARM_CHANCE))


def suspects(comparison: Comparison, looks: int = 0) -> list[CaseComparison]:
    """The cases that are not settled once this many further looks have been pooled."""
    return [case for case in comparison.cases if _is_suspect(case, looks)]


def pairs_wanted(case: CaseComparison) -> int:
    """The same for each look, so that no process outweighs the others, unless noise needs more."""
    if case.verdict is Verdict.INCONCLUSIVE and case.evidence is Evidence.PAIRS:
        return min(max(case.count, _PAIRS_IN_A_LOOK), _MOST_PAIRS)
    return _PAIRS_IN_A_LOOK


def _is_suspect(case: CaseComparison, looks: int) -> bool:
    if case.ratio is None or case.detectable is None:
        return False
    if case.verdict is Verdict.INCONCLUSIVE or (case.verdict is Verdict.SLOWER and not looks):
        return True
    if case.evidence is not Evidence.PAIRS:
        return False
    slowdown = case.ratio - 1
    if not looks:
        return slowdown >= min(_LEAST_SUSPICIOUS, _WANTED_SENSITIVITY - case.detectable)
    beyond_luck = LEAST_EFFECT[Evidence.PAIRS] + _PROCESS_LUCK / math.sqrt(looks)
    return slowdown >= _LEAST_SUSPICIOUS and (
        case.verdict is Verdict.SAME or slowdown < beyond_luck
    )
