"""The way in: two sides to a comparison. Commands, pages and the runner all come through here."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from zoo.compare import default_rule, onednn_rule
from zoo.compare.differences import (
    differences_between,
    of_different_problems,
    on_different_machines,
)
from zoo.compare.matching import match_cases, pair_series, warnings_of
from zoo.compare.model import (
    CaseComparison,
    Comparison,
    Evidence,
    Match,
    Outcome,
    Rule,
    Run,
    Verdict,
    blames,
)
from zoo.errors import excerpt
from zoo.results import RunResult, Status

_ORDER = {verdict: position for position, verdict in enumerate(Verdict)}
_SKIPPED_ON_BOTH = "skipped on both sides"
_FAILS_ON_BOTH = "fails on both sides"
_LOST_MEMORY = "only the base has peak_bytes, which --allow-more-memory accepts"


def compare(
    base: Sequence[RunResult],
    new: Sequence[RunResult],
    rule: Rule = Rule.DEFAULT,
    history: Mapping[str, Sequence[float]] | None = None,
    *,
    allow_more_memory: bool = False,
) -> Comparison:
    """Compare submissions. `history` maps a case's id to earlier values of the base's series."""
    series = pair_series(base, new)
    matches = [match for pair in series for match in match_cases(pair)]
    if history:
        matches = [replace(match, history=tuple(history.get(match.id, ()))) for match in matches]
    differences = [
        replace(found, what=f"{pair.name}: {found.what}") if pair.name else found
        for pair in series
        if pair.base and pair.new
        for found in differences_between(pair.base, pair.new)
    ]
    warnings = list(dict.fromkeys(warning for pair in series for warning in warnings_of(pair)))
    if any(of_different_problems(pair.base, pair.new) for pair in series):
        warnings.append(
            "The two sides were checked against different references, generators or tolerances, "
            "so they may not have done the same work."
        )
    comparison = compare_matches(matches, rule, allow_more_memory=allow_more_memory)
    return replace(
        comparison,
        differences=tuple(differences),
        warnings=(*warnings, *comparison.warnings),
        on_different_machines=any(on_different_machines(pair.base, pair.new) for pair in series),
    )


def compare_matches(
    matches: Sequence[Match], rule: Rule = Rule.DEFAULT, *, allow_more_memory: bool = False
) -> Comparison:
    """Compare cases that are matched already."""
    timed = [replace(match, base=_timed(match.base), new=_timed(match.new)) for match in matches]
    case_count = sum(bool(match.base and match.new) for match in timed)
    cases = [_compare_case(*each, rule, case_count) for each in zip(matches, timed, strict=True)]
    if rule is Rule.DEFAULT:
        cases = default_rule.allow_for_the_machine(list(zip(timed, cases, strict=True)))
    cases = cases if allow_more_memory else [_with_memory(case, rule) for case in cases]
    cases.sort(key=lambda case: (_ORDER[case.verdict], -(case.ratio or 0)))
    outcome, warnings = _outcome(cases, rule), tuple(_warnings(cases, rule))
    return Comparison(rule=rule, outcome=outcome, cases=tuple(cases), warnings=warnings)


def _compare_case(match: Match, timed: Match, rule: Rule, case_count: int) -> CaseComparison:
    base, new = _centre(timed.base or match.base), _centre(timed.new or match.new)
    case = CaseComparison(
        name=match.name,
        id=match.id or match.name,
        series=match.series,
        verdict=Verdict.SAME,
        ratio=_ratio(new, base) if match.unit.is_rate else _ratio(base, new),
        base=base,
        new=new,
        unit=match.unit,
        base_peak_bytes=_peak_bytes(match.base),
        new_peak_bytes=_peak_bytes(match.new),
    )
    if settled := _by_status(match):
        return replace(case, verdict=settled[0], note=match.note or settled[1])
    if not (timed.base and timed.new):
        return _without_times(match, case)
    case = replace(case, note=_caveat(match, timed))
    if rule is Rule.ONEDNN:
        return onednn_rule.judge(timed, case)
    return default_rule.judge(timed, case, case_count)


def _peak_bytes(runs: Sequence[Run]) -> float | None:
    known = [run.peak_bytes for run in _completed(runs) if run.peak_bytes is not None]
    return statistics.median_low(known) if known else None


def _with_memory(case: CaseComparison, rule: Rule) -> CaseComparison:
    if blames(rule, case.verdict) or case.verdict is Verdict.MISSING:
        return case
    if case.base_peak_bytes is not None and case.new_peak_bytes is None:
        note = "; ".join(filter(None, [case.note, _LOST_MEMORY]))
        return replace(case, verdict=Verdict.INCONCLUSIVE, note=note)
    return replace(case, verdict=Verdict.MORE_MEMORY) if case.memory_change == "grew" else case


def _timed(runs: Sequence[Run]) -> tuple[Run, ...]:
    """The runs to judge by. Those that their runner disowned count only if there are no others."""
    usable = [run for run in _completed(runs) if run.value and run.value > 0]
    return tuple([run for run in usable if run.status is not Status.NOT_ACCEPTED] or usable)


def _completed(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.status not in (Status.FAILED, Status.SKIPPED)]


def _first(runs: Sequence[Run], status: Status) -> Run | None:
    return next((run for run in runs if run.status is status), None)


def _centre(runs: Sequence[Run]) -> float | None:
    values = sorted(run.value for run in runs if run.value is not None)
    if not values:
        return None
    low, high = statistics.median_low(values), statistics.median_high(values)
    return low + (high - low) / 2


def _ratio(base: float | None, new: float | None) -> float | None:
    if base is None or new is None or base <= 0 or new <= 0:
        return None
    ratio = new / base
    in_range = 1e-300 < ratio < 1e300
    return ratio if in_range else default_rule.bounded_exp(math.log(new) - math.log(base))


def _by_status(match: Match) -> tuple[Verdict, str] | None:
    """The verdict where a side lacks the case, skipped it or failed it."""
    base, new = match.base, match.new
    failed_before, failure = _first(base, Status.FAILED), _first(new, Status.FAILED)
    if failure and (not failed_before or (_completed(base) and not _completed(new))):
        return Verdict.FAILED, _reason(failure)
    if not new:
        return Verdict.MISSING, "only in the base"
    if not base:
        return Verdict.NEW, ""
    if not _completed(new):
        if failure:
            return Verdict.SAME, _FAILS_ON_BOTH
        if failed_before or _completed(base):
            return Verdict.MISSING, f"skipped: {_reason(new[0])}"
        return Verdict.SAME, _SKIPPED_ON_BOTH
    if not _completed(base):
        return Verdict.NEW, "failed in the base" if failed_before else "skipped in the base"
    return None


def _without_times(match: Match, case: CaseComparison) -> CaseComparison:
    unread = [{metric for run in runs for metric in run.unread} for runs in (match.base, match.new)]
    if case.base is None and case.new is None:
        if unread[0] != unread[1]:
            note = (
                match.note or "no metric's name says whether it is a time or a rate, in what unit"
            )
            return replace(case, verdict=Verdict.INCONCLUSIVE, note=note)
        if not unread[0]:
            return replace(case, note="no time on either side")
        return replace(case, evidence=Evidence.SINGLE, count=1, note="equal, in an unknown unit")
    if case.base == case.new:
        return replace(case, evidence=Evidence.SINGLE, count=1, note="zero on both sides")
    if case.new is None:
        return replace(case, verdict=Verdict.MISSING, note="no longer timed")
    if case.base is None:
        return replace(case, verdict=Verdict.NEW, note="not timed in the base")
    return replace(case, verdict=Verdict.INCONCLUSIVE, note="a value of zero gives no ratio")


def _caveat(match: Match, timed: Match) -> str:
    if _first(match.new, Status.FAILED):
        return _FAILS_ON_BOTH
    if disowned := _first((*timed.new, *timed.base), Status.NOT_ACCEPTED):
        return f"not accepted by its runner: {_reason(disowned)}"
    return match.note


def _reason(run: Run) -> str:
    return excerpt(" ".join(run.reason.split()), 200) or "no reason given"


def _outcome(cases: Sequence[CaseComparison], rule: Rule) -> Outcome:
    if any(blames(rule, case.verdict) for case in cases):
        return Outcome.REGRESSION
    in_doubt = rule is Rule.DEFAULT and any(case.verdict is Verdict.INCONCLUSIVE for case in cases)
    in_doubt |= any(case.note.endswith(_LOST_MEMORY) for case in cases)
    if in_doubt or not any(case.evidence for case in cases):
        return Outcome.INCONCLUSIVE
    return Outcome.PASS


def _warnings(cases: Sequence[CaseComparison], rule: Rule) -> Iterable[str]:
    if all(case.verdict in (Verdict.MISSING, Verdict.NEW) for case in cases):
        yield "The two sides have no measured case in common."
    elif not any(case.evidence for case in cases):
        yield "No case has a time or a rate on both sides, so speed was not compared."
    if failing := sum(case.note == _FAILS_ON_BOTH for case in cases):
        yield f"Cases that fail on both sides, which is no regression: {failing}."
    if skipped := sum(case.note == _SKIPPED_ON_BOTH for case in cases):
        yield f'Cases that count as "same" only because both sides skipped them: {skipped}.'
    missing = sum(case.verdict is Verdict.MISSING for case in cases)
    if missing and not blames(rule, Verdict.MISSING):
        yield f"Cases that are missing, which only warns under this rule: {missing}."
