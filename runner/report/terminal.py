"""Reports and comparisons for a terminal or a log. The answer comes last, where the eye lands."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean

from runner.console import columns, printable
from runner.records import THROTTLED, describe
from runner.report.model import SOLVED, CaseReport, Report, model_estimate
from zoo.catalog import KernelFolder
from zoo.compare import wording
from zoo.compare.model import Comparison, Unit, Verdict
from zoo.errors import excerpt, some_of
from zoo.results import CANNOT_TELL, Status
from zoo.stats.ties import fast_p
from zoo.units import Hint, short_bytes, short_duration, short_flop_rate, short_value, significant

WIDTH = 80
MOST_CASES = 10

_LISTED_FAILURES = 3
_FAILURE_LINES = 30
_WIDEST_CELL = 200
_USE_VERBOSE = "--verbose prints all."
_STATUS_WORDS = {Status.FAILED: "FAILED", Status.NOT_ACCEPTED: "not accepted"}
_COLOURS = {
    Verdict.FAILED: 31,
    Verdict.SLOWER: 31,
    Verdict.MORE_MEMORY: 31,
    Verdict.MISSING: 31,
    Verdict.INCONCLUSIVE: 33,
    Verdict.FASTER: 32,
}

Row = Sequence[str]


def one_kernel(
    reports: Sequence[Report], most_cases: int | None, where_rest: str = _USE_VERBOSE
) -> str:
    """Of the implementations that ran together on one device. None shows every case."""
    ran = [report for report in reports if report.cases or report.failure]
    method = ran[0].timing or "correctness alone, no times"
    title = f"{ran[0].kernel} on {ran[0].device} ({method})"
    return paragraphs([title], *details(ran, most_cases, where_rest), _summary(ran))


def details(
    reports: Sequence[Report], most_cases: int | None, where_rest: str = _USE_VERBOSE
) -> Iterator[Iterable[str]]:
    """The paragraphs that come before an answer: the cases, what tuning found, and failures."""
    by_case: dict[str, list[tuple[Report, CaseReport]]] = defaultdict(list)
    for report in reports:
        for case in report.cases:
            by_case[case.case].append((report, case))
    shown = list(by_case)
    if most_cases is not None and len(shown) > most_cases:
        shown = sorted(shown, key=lambda name: max(r.concern(case) for r, case in by_case[name]))
        shown = shown[::-1][:most_cases]
    table = _cases({name: by_case[name] for name in shown}, is_alone=len(reports) == 1)
    yield [*table, *_left_out(len(shown), len(by_case), where_rest)] if shown else []
    yield from (_sweeps(report, shown) for report in reports)
    yield (line for report in reports for line in failures(report))


def paragraphs(*blocks: Iterable[str]) -> str:
    return printable("\n\n".join(filter(None, map("\n".join, blocks))))


def _left_out(shown: int, total: int, where_rest: str) -> list[str]:
    return [f"These are the worst {shown} of {total:,} cases. {where_rest}"] * (shown < total)


def _cases(by_case: dict[str, list[tuple[Report, CaseReport]]], *, is_alone: bool) -> list[str]:
    rows: list[Row] = [
        ("case", "status", "median", "noise", "memory", "rate", "speed-up", "vs best", "vs leader")
    ]
    for name, results in by_case.items():
        if is_alone:
            rows += _named_row(name, _cells(*results[0], None))
            continue
        best_s = min((case.time_s for _, case in results if case.time_s), default=None)
        rows.append((name,))
        for report, case in results:
            rows += _named_row(f"  {report.implementation}", _cells(report, case, best_s), room=20)
    return columns(rows, "<<>>>>>>>")


def _named_row(name: str, cells: Row, room: int = 33) -> list[Row]:
    """A long name gets a line of its own, whole, so that it can be copied into --case."""
    return [(name, *cells)] if len(name) <= room else [(name,), ("", *cells)]


def _cells(report: Report, case: CaseReport, best_s: float | None) -> Row:
    def over(other_s: float | None) -> str:
        return _factor(case.time_s / other_s) if case.time_s and other_s and not case.error else ""

    status = THROTTLED if case.reason == THROTTLED else _STATUS_WORDS.get(case.status, case.status)
    return (
        status + ", worker's time" * case.timed_by_worker,
        _time(case.time_s),
        "" if case.noise is None else short_value(case.noise, Hint.PERCENTAGE),
        "" if case.peak_bytes is None else short_bytes(case.peak_bytes),
        _quantity(*case.rate) if case.rate else "",
        "" if report.is_baseline else _factor(case.speedup),
        over(best_s),
        over(case.leader_time_s),
    )


def _time(time_s: float | None) -> str:
    return short_duration(time_s) if time_s else ""


def _factor(ratio: float | None) -> str:
    return f"{significant(ratio, 3)}x" if ratio else ""


def _quantity(unit: Unit, value: float) -> str:
    return short_flop_rate(value) if unit.counts_flops else short_value(value, unit.hint)


def failures(report: Report, most_lines: int = _FAILURE_LINES) -> Iterator[str]:
    """The first few cases for each reason, since one bug often fails sixty."""
    name = report.implementation
    by_reason: dict[str, list[CaseReport]] = defaultdict(list)
    for case in report.cases:
        if case.error and case.reason != CANNOT_TELL:
            by_reason[case.reason].append(case)
    for reason, cases in by_reason.items():
        shown = cases[: 1 if len({case.error for case in cases}) == 1 else _LISTED_FAILURES]
        for case in shown:
            yield f"{name} {'failed' if case.status is Status.FAILED else 'skipped'} {case.case}"
            yield from _indented(case.error or "", most_lines)
        if more := len(cases) - len(shown):
            yield f'{name}: {more} more with the reason "{reason}"'


def _indented(text: str, most_lines: int = _FAILURE_LINES) -> Iterator[str]:
    """The first line is a sentence; the rest is a log or a traceback, best left unwrapped."""
    first, *rest = text.splitlines()
    wrapped = textwrap.wrap(first, WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    yield from (f"  {line}".rstrip() for line in [*wrapped, *rest[:most_lines]])
    if len(rest) > most_lines:
        yield f"  ({len(rest) - most_lines} more lines are in the result document)"


def _sweeps(report: Report, shown: Sequence[str]) -> Iterator[str]:
    name = report.implementation
    rows: list[Row] = [(f"tuning of {name}", "tried", "failed", "worst/best", "best")]
    for sweep in report.sweeps:
        if sweep.case in shown:
            counts = str(sweep.tried), str(len(sweep.failed))
            rows += _named_row(
                sweep.case, (*counts, _factor(sweep.spread), describe(sweep.best or {}))
            )
    yield from columns(rows, "<>>><")
    failed = {describe(each): (s.case, why) for s in report.sweeps[::-1] for each, why in s.failed}
    for choice, (case, why) in failed.items():
        yield f"{name} with {choice} failed {case}"
        yield from _indented(why)


def _summary(reports: Sequence[Report]) -> Iterator[str]:
    # Means are comparable only over the same cases.
    timed = [{case.case for case in r.cases if case.is_timed} for r in reports if r.time_s]
    shared = set.intersection(*timed) if timed else set()
    means = [replace(r, cases=[case for case in r.cases if case.case in shared]) for r in reports]
    counted = ("passed", "failed", "skipped", "not accepted")
    score = "time of all calls" if any(mean.is_total for mean in means) else "geometric mean"
    rows: list[Row] = [("implementation", *counted, score, "speed-up")]
    for report, mean in sorted(
        zip(reports, means, strict=True), key=lambda p: p[1].time_s or 1e300
    ):
        counts = Counter(map(_counts_as, report.cases))
        speedup = "baseline" if report.is_baseline else _factor(mean.speedup)
        rows.append(
            (
                report.implementation,
                *(str(counts[word]) for word in counted[:3]),
                str(counts["not accepted"] or ""),
                _time(mean.time_s),
                speedup if mean.speedup and len(timed) > 1 else "",
            )
        )
    yield from columns(rows, "<>>>>>>")
    if why := next((c.error for r in reports for c in r.cases if c.reason == CANNOT_TELL), None):
        yield from textwrap.wrap(f"Not accepted, as {why}.", WIDTH)
    if shared and any(cases != shared for cases in timed):
        yield f"The scores are over the {len(shared)} cases that all of these timed."
    for report, mean in zip(reports, means, strict=True):
        if mean.versus_baseline == "within_noise":
            yield f"{report.implementation} is within noise of the baseline."
        if report.not_run:
            yield f"{report.implementation} never came to {report.not_run:,} of its cases."
        if report.library and report.library.operations and not report.is_baseline:
            verb = "is library only:" if report.library.only else "runs"
            ran = some_of(report.library.operations)
            yield from textwrap.wrap(f"{report.implementation} {verb} {ran}.", WIDTH)
        if report.synchronizes:
            cause = "waits for the GPU or fills its launch queue"
            yield f"{report.implementation} {cause}, so its times include launch delay."


def _counts_as(case: CaseReport) -> str:
    if case.reason == CANNOT_TELL:
        return "not accepted"
    # A throttled answer is right all the same.
    return "passed" if case.status is Status.NOT_ACCEPTED else case.status


def many_kernels(title: str, reports: Sequence[Report], kernel_count: int) -> str:
    """A row for each report, but for a baseline only where it failed or ran alone."""
    set_aside = {report.kernel for report in reports if report.verdict == CANNOT_TELL}
    contested = {r.kernel for r in reports if r.implementation and not r.is_baseline}
    shown = [
        report
        for report in reports
        if not (report.is_baseline and report.verdict == SOLVED and report.kernel in contested)
    ]
    by_name: dict[str, list[Report]] = defaultdict(list)
    for report in shown:
        if report.implementation and not (report.is_baseline and contested):
            by_name[report.implementation].append(report)
    rows: list[Row] = [("kernel", "implementation", "result", "time", "speed-up")]
    for report in shown:
        name = report.implementation if len(by_name) > 1 or report.is_baseline else ""
        means = _time(report.time_s), "" if report.is_baseline else _factor(report.speedup)
        rows.append(
            (report.kernel, name, report.verdict, *(m * report.is_wholly_timed for m in means))
        )
    totals: list[Row] = [
        ("implementation", "solved", "over 1x", "over 2x", "geometric-mean speed-up")
    ]
    count = kernel_count - len(set_aside)
    totals += ((name, *_totals(own, count)) for name, own in by_name.items() if count)
    left_out = [f"Set aside, as they cannot tell right from wrong: {len(set_aside)}."]
    answer = columns(totals, "<>>>>") + left_out * bool(set_aside)
    return paragraphs([title], columns(rows, "<<<>>"), answer)


def whole_model(kernels: Sequence[KernelFolder], reports: Sequence[Report]) -> str:
    """Empty for kernels that were not traced."""
    if not (model := model_estimate(kernels, reports)).best_speedup:
        return paragraphs(textwrap.wrap(model.why_not, WIDTH))
    names = dict.fromkeys(r.implementation for r in reports if r.cases and not r.is_baseline)
    rows: list[Row] = [(f"the whole of {model.name}, with", "estimated speed-up")]
    rows += ((name, _factor(model.speedups.get(name, 1))) for name in names)
    rows += [("the best of each case", _factor(model.best_speedup))] * (len(names) != 1)
    covered = f"That is of its forward pass, of which this run's cases take {model.share:.0%}."
    partly = "It counts each case that an entry wins, even if it skips others and solves no kernel."
    return paragraphs([*columns(rows, "<>"), covered, partly])


def _totals(reports: Sequence[Report], count: int) -> Row:
    def of_all(share: float) -> str:
        return f"{share * count:.0f} of {count} ({share:.0%})"

    solved = of_all(len({r.kernel for r in reports if r.verdict == SOLVED}) / count)
    reports = [report for report in reports if report.is_wholly_timed]
    speedups = [r.speedup for r in reports if r.speedup and not r.is_baseline]
    if not speedups:
        return solved, "", "", ""
    # A kernel that ran on several devices counts once, by its best.
    best = {r.kernel: r.sure_speedup for r in sorted(reports, key=lambda r: r.sure_speedup)}
    fast = (of_all(fast_p(sorted(best.values()), p, count)) for p in (1, 2))
    return solved, *fast, _factor(geometric_mean(speedups))


def comparison(compared: Comparison, most_cases: int | None = None, colour: bool = False) -> str:
    """No line starts with a user's text, which a CI service might take for a command."""
    cases = compared.cases[:most_cases]
    rows = [[excerpt(cell, _WIDEST_CELL) for cell in wording.cells(c, _quantity)] for c in cases]
    table = columns([wording.COLUMNS, *rows], "".join("<>"[each] for each in wording.NUMERIC))
    for number, case in enumerate(cases, start=1):
        if colour and (code := _COLOURS.get(case.verdict)):
            table[number] = f"\x1b[{code}m{table[number]}\x1b[0m"
    table += _left_out(len(cases), len(compared.cases), _USE_VERBOSE)
    changes = [
        f"Differs in {excerpt(each.what)}: {excerpt(each.base or 'none')} -> "
        f"{excerpt(each.new or 'none')}"
        for each in compared.differences
    ]
    closing = [
        *wording.method(compared),
        *(f"Warning: {excerpt(warning, 400)}" for warning in compared.warnings),
        wording.headline(compared),
    ]
    return "\n\n".join("\n".join(block) for block in (table, changes, closing) if block)
