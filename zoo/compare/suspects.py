"""For live comparisons: how much to measure, and what to measure again before it is blamed.

Two processes that run the same code can differ by a few percent for as long as they live, and no
number of pairs from those two shows it. So each further look takes fresh processes, and its pairs
are pooled with those of the other further looks.
"""

import math

from zoo.compare.default_rule import FALSE_ALARM_CHANCE
from zoo.compare.evidence import LEAST_EFFECT
from zoo.compare.model import CaseComparison, Comparison, Evidence, Verdict

# A live comparison should not pass a case that may be this much slower.
_WANTED_SENSITIVITY = 0.05
# A smaller slowdown is settled as none.
_LEAST_SUSPICIOUS = 0.015
# What the luck of one pair of processes may add to a slowdown.
_PROCESS_LUCK = 0.03
_PAIRS_IN_A_LOOK = 100
_MOST_PAIRS = 1000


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
