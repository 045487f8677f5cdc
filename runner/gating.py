"""For a run with a baseline: how much to measure, and what to measure again before blame."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from runner.measuring.sampling import StoppingCriterion
from runner.measuring.trial import Trial
from zoo.compare.model import Comparison, Verdict
from zoo.compare.suspects import fewest_pairs, pairs_wanted, suspects

_USUAL_PAIRS = 40
_LOOKS = 4
_SECOND_LOOK_BUDGET_S = 2.0
# So that one disturbed pair does not make a case inconclusive.
_SPARE_PAIRS = 5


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
