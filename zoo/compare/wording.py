"""A comparison in words, for every report and page. All of it is plain text."""

import statistics
from collections import Counter
from collections.abc import Callable

from zoo.compare.evidence import LEAST_EFFECT
from zoo.compare.model import CaseComparison, Comparison, Evidence, Rule, Unit, Verdict
from zoo.units import short_bytes

COLUMNS = ("Verdict", "Case", "Base", "New", "Ratio", "Could see", "Evidence", "Note")
NUMERIC = (False, False, True, True, True, True, False, False)

_METHODS = {
    Evidence.PAIRS: "samples that took turns, by a sign test on the pairs",
    Evidence.RUNS: "the spread between the runs",
    Evidence.HISTORY: "the spread between earlier runs of the series",
    Evidence.SAMPLES: "the samples of one run a side, which do not show how runs differ",
}
_ONEDNN = "oneDNN's rule: a one-sided t-test, and a median or minimum at least 10% slower"


def headline(comparison: Comparison) -> str:
    """Regression: 2 slower, 48 same (geometric mean 1.012×)"""
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in comparison.counts.items())
    mean = f" (geometric mean {ratio_text(comparison.ratio)})" if comparison.ratio else ""
    caveat = ", but the sides ran on different machines" * comparison.on_different_machines
    return f"{comparison.outcome.capitalize()}: {counts or 'no cases'}{mean}{caveat}"


def method(comparison: Comparison) -> list[str]:
    """Sentences on how the cases were judged and how small a slowdown could have been seen."""
    used = Counter(case.evidence for case in comparison.cases if case.ratio)
    sentences = [
        f"{used[evidence]:,} {'case' if used[evidence] == 1 else 'cases'} judged by "
        f"{_method(evidence, comparison.rule)}."
        for evidence in Evidence
        if used[evidence]
    ]
    if limits := [case.detectable for case in comparison.cases if case.detectable is not None]:
        typical, worst = percent(statistics.median_high(limits)), percent(max(limits))
        spread = "" if typical == worst else f" in the median case, {worst} in the noisiest"
        sentences.append(f"The smallest slowdown that could have been seen is {typical}{spread}.")
    if Verdict.MORE_MEMORY in comparison.counts:
        sentences.append("Peak memory may grow by 10%; --allow-more-memory accepts any growth.")
    return sentences


def cells(case: CaseComparison, show: Callable[[Unit, float], str] = Unit.show) -> tuple[str, ...]:
    """One for each of COLUMNS."""
    return (
        case.verdict.value,
        case.title,
        "" if case.base is None else show(case.unit, case.base),
        "" if case.new is None else show(case.unit, case.new),
        ratio_text(case.ratio),
        "" if case.detectable is None else percent(case.detectable),
        evidence_text(case),
        "; ".join(filter(None, [case.note, case.memory_change and _memory(case)])),
    )


def _memory(case: CaseComparison) -> str:
    base, new = (short_bytes(size or 0) for size in (case.base_peak_bytes, case.new_peak_bytes))
    return f"peak memory {case.memory_change} from {base} to {new}"


def describe(case: CaseComparison) -> str:
    """slower: 1.000 ms -> 2.000 ms (2.000×)"""
    verdict, _, base, new, ratio, *_, note = cells(case)
    change = f"{base} -> {new}" + (f" ({ratio})" if ratio else "") if base and new else ""
    parts = [note] if case.verdict is Verdict.MORE_MEMORY else [change, note]
    details = "; ".join(filter(None, parts))
    return f"{verdict}: {details}" if details else verdict


def evidence_text(case: CaseComparison) -> str:
    if case.evidence in (Evidence.PAIRS, Evidence.RUNS, Evidence.SAMPLES) and case.count > 1:
        return f"{case.count:,} {case.evidence}"
    return case.evidence or ""


def ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.3f}×" if 0.01 <= ratio < 100 else f"{ratio:.3g}×"


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 10 else "over 1000%"


def _method(evidence: Evidence, rule: Rule) -> str:
    if evidence is Evidence.T_TEST:
        return _ONEDNN
    least = f"{LEAST_EFFECT[evidence] * 100:g}%"
    if evidence is Evidence.SINGLE:
        advice = "; repeat the runs for a test" if rule is Rule.DEFAULT else ""
        return f"a plain threshold of {least}, as there is only a single time a side{advice}"
    return f"{_METHODS[evidence]} (least effect {least})"
