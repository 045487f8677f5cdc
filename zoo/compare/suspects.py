"""For live comparisons: how much to measure, and what to measure again before it is blamed."""

import math

from zoo.compare.default_rule import FALSE_ALARM_CHANCE
from zoo.compare.evidence import LEAST_EFFECT
from zoo.compare.model import CaseComparison, Comparison, Evidence, Verdict

# A live comparison should not pass a case that may be this much slower.
_WANTED_SENSITIVITY = 0.05
_FEWEST_FRESH_PAIRS = 80
_MOST_PAIRS = 600


def fewest_pairs(case_count: int) -> int:
    """With fewer, even a side that loses every pair may just be unlucky."""
    return math.ceil(math.log2(max(case_count, 1) / FALSE_ALARM_CHANCE))


def suspects(comparison: Comparison) -> list[CaseComparison]:
    """The cases that look slower, or whose noise could hide a slowdown of 5%."""
    return [case for case in comparison.cases if _is_suspect(case)]


def pairs_wanted(case: CaseComparison) -> int:
    """How many fresh pairs should settle a suspect. The margin shrinks with their square root."""
    if case.evidence is not Evidence.PAIRS or case.detectable is None:
        return _FEWEST_FRESH_PAIRS
    excess = min(case.detectable / LEAST_EFFECT[Evidence.PAIRS], _MOST_PAIRS)
    return min(max(math.ceil(1.25 * case.count * excess**2), _FEWEST_FRESH_PAIRS), _MOST_PAIRS)


def _is_suspect(case: CaseComparison) -> bool:
    if case.ratio is None or case.detectable is None:
        return False
    if case.verdict in (Verdict.SLOWER, Verdict.INCONCLUSIVE):
        return True
    return case.verdict is Verdict.SAME and case.ratio - 1 + case.detectable >= _WANTED_SENSITIVITY
