"""The closing tables of a run, as plain text. The summary comes last, where the eye lands."""

import statistics
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner.console import printable
from runner.plan import RunOutcome, TuningSweep
from runner.records import THROTTLED, describe
from zoo.compare.model import Unit
from zoo.results import CANNOT_TELL, CaseResult, RunResult, Status
from zoo.units import Hint, format_duration, format_flop_rate, format_value

WIDTH = 80

_LISTED_FAILURES = 3
_FAILURE_LINES = 30
_STATUS_WORDS = {Status.FAILED: "FAILED", Status.NOT_ACCEPTED: "not accepted"}


def render(outcome: RunOutcome, baseline: str | None) -> str:
    """`baseline` names the implementation that speed-ups are stated against."""
    submissions, device = outcome.submissions, outcome.device
    method = device.timing or "correctness alone, no times"
    parts = [
        [f"{submissions[0].kernel_id} on {device.model.name} ({method})"],
        _cases(submissions),
        list(_sweeps(outcome.sweeps)),
        [line for submission in submissions for line in failures(submission)],
        _summary(submissions, baseline),
    ]
    return printable("\n\n".join("\n".join(part) for part in parts if part))


def columns(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """Aligned lines, without the columns that are empty below their heading.

    `alignment` has a < or a > for each column. A row of one cell is a line of its own.
    """
    full = [row for row in rows if len(row) > 1]
    kept = [i for i in range(len(alignment)) if any(row[i] for row in full[1:])]
    widths = {i: max(len(row[i]) for row in full) for i in kept}
    return [
        "  ".join(f"{row[i]:{alignment[i]}{widths[i]}}" for i in kept).rstrip()
        if len(row) > 1
        else row[0]
        for row in rows
    ]


def _cases(submissions: Sequence[RunResult]) -> list[str]:
    by_case: dict[str, list[tuple[str, CaseResult]]] = defaultdict(list)
    for submission in submissions:
        for case in submission.cases:
            by_case[case.id].append((submission.implementation.name, case))
    rows: list[Sequence[str]] = [("case", "status", "median", "noise", "rate", "vs best")]
    for name, results in by_case.items():
        if len(submissions) == 1:
            rows += named_row(name, (*_cells(results[0][1]), ""))
            continue
        best_s = min((case.time_s for _, case in results if case.time_s), default=0)
        rows.append((name,))
        for implementation, case in results:
            gap = f"{case.time_s / best_s:.2f}x" if case.time_s and not case.error else ""
            rows += named_row(f"  {implementation}", (*_cells(case), gap), room=24)
    return columns(rows, "<<>>>>")


def named_row(name: str, cells: Sequence[str], room: int = 33) -> list[Sequence[str]]:
    """A long name gets a line of its own, whole, so that it can be copied into --case."""
    return [(name, *cells)] if len(name) <= room else [(name,), ("", *cells)]


def _cells(case: CaseResult) -> tuple[str, str, str, str]:
    values = {metric.name: metric.value for metric in case.metrics}
    rate = ""
    # A folder's own program may give a rate and no time.
    if not case.time_s and (given := case.rate) and given.hint:
        rate = Unit(given.hint, given.counts_flops).show(given.value)
    if "bytes_per_s" in values:
        rate = format_value(values["bytes_per_s"], Hint.BYTE_RATE)
    # Where both are known, arithmetic is what limits a case that does much of it for each byte.
    if values.get("flops_per_s", 0) > 8 * values.get("bytes_per_s", 0):
        rate = format_flop_rate(values["flops_per_s"])
    status = _STATUS_WORDS.get(case.status, case.status.value)
    return (
        THROTTLED if case.accept_reason == THROTTLED else status,
        format_duration(case.time_s) if case.time_s else "",
        "" if case.noise is None else format_value(case.noise, Hint.PERCENTAGE),
        rate,
    )


class CaseError(NamedTuple):
    case: str
    # Or else it was skipped.
    failed: bool
    reason: str
    error: str


def failures(submission: RunResult, most_lines: int = _FAILURE_LINES) -> Iterator[str]:
    errors = [
        CaseError(case.id, case.status is Status.FAILED, case.accept_reason, case.error)
        for case in submission.cases
        if case.error and case.accept_reason != CANNOT_TELL
    ]
    return errors_of(submission.implementation.name, errors, most_lines)


def errors_of(
    name: str, errors: Sequence[CaseError], most_lines: int = _FAILURE_LINES
) -> Iterator[str]:
    """The first few cases for each reason, since one bug often fails sixty."""
    by_reason: dict[str, list[CaseError]] = defaultdict(list)
    for each in errors:
        by_reason[each.reason].append(each)
    for reason, cases in by_reason.items():
        shown = cases[: 1 if len({case.error for case in cases}) == 1 else _LISTED_FAILURES]
        for case in shown:
            yield f"{name} {'failed' if case.failed else 'skipped'} {case.case}"
            yield from _indented(case.error, most_lines)
        if more := len(cases) - len(shown):
            yield f'{name}: {more} more with the reason "{reason}"'


def _indented(text: str, most_lines: int = _FAILURE_LINES) -> Iterator[str]:
    """The first line is a sentence; the rest is a log or a traceback, best left unwrapped."""
    first, *rest = text.splitlines()
    yield from textwrap.wrap(
        first,
        WIDTH,
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    yield from (f"  {line}".rstrip() for line in rest[:most_lines])
    if len(rest) > most_lines:
        yield f"  ({len(rest) - most_lines} more lines are in the result document)"


def _sweeps(sweeps: Sequence[TuningSweep]) -> Iterator[str]:
    for name in dict.fromkeys(sweep.implementation for sweep in sweeps):
        own = [sweep for sweep in sweeps if sweep.implementation == name]
        rows: list[Sequence[str]] = [(f"tuning of {name}", "tried", "failed", "worst/best", "best")]
        for sweep in own:
            spread = f"{sweep.spread:.2f}x" if sweep.spread else ""
            cells = (str(sweep.tried), str(len(sweep.failed)), spread, describe(sweep.best or {}))
            rows += named_row(sweep.case, cells)
        yield from columns(rows, "<>>><")
        failures = {describe(choice): (s.case, why) for s in own[::-1] for choice, why in s.failed}
        for choice, (case, why) in failures.items():
            yield f"{name} with {choice} failed {case}"
            yield from _indented(why)


def _summary(submissions: Sequence[RunResult], baseline: str | None) -> list[str]:
    times = {
        s.implementation.name: {
            c.id: c.time_s for c in s.cases if c.time_s and c.accept_reason != CANNOT_TELL
        }
        for s in submissions
    }
    # Means are comparable only over the same cases, and a wrong implementation earns none.
    timed = [
        s.implementation.name for s in submissions if s.accept and times[s.implementation.name]
    ]
    shared = set.intersection(*(set(times[name]) for name in timed)) if timed else set()
    means = {n: statistics.geometric_mean(times[n][c] for c in shared) for n in timed if shared}
    rows = [
        (
            "implementation",
            "passed",
            "failed",
            "skipped",
            "not accepted",
            "geometric mean",
            "speed-up",
        )
    ]
    for submission in sorted(submissions, key=lambda s: means.get(s.implementation.name, 1e300)):
        name = submission.implementation.name
        checked = (case for case in submission.cases if case.status is not Status.UNCHECKED)
        counts = Counter("" if c.accept_reason == CANNOT_TELL else c.correctness for c in checked)
        speed_up = ""
        if name in means and baseline in means and len(means) > 1:
            speed_up = "baseline" if name == baseline else f"{means[baseline] / means[name]:.2f}x"
        mean = format_duration(means[name]) if name in means else ""
        passed, failed, skipped = map(str, (counts["passed"], counts["failed"], counts["skipped"]))
        rows.append((name, passed, failed, skipped, str(counts[""] or ""), mean, speed_up))
    lines = columns(rows, "<>>>>>>")
    unsound = (c.error for s in submissions for c in s.cases if c.accept_reason == CANNOT_TELL)
    if why := next(unsound, None):
        lines += textwrap.wrap(f"Not accepted, as {why}.", WIDTH)
    if means and any(len(times[name]) > len(shared) for name in timed):
        lines.append(f"The means are over the {len(shared)} cases that all of these timed.")
    for submission in submissions:
        if any(m.name == "synchronizes" for case in submission.cases for m in case.metrics):
            name = submission.implementation.name
            cause = "waits for the GPU or fills its launch queue"
            lines.append(f"{name} {cause}, so its times include launch delay.")
    return lines
