"""The standard output of oneDNN's benchdnn, in any template and amid other lines."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from zoo.errors import InputError, bad_file, excerpt
from zoo.importers.delimited import DELIMITERS, split_line, warn_if_cut
from zoo.importers.formats._benchdnn_problems import problem_name, without_impl
from zoo.importers.formats._benchdnn_templates import Template, from_header, from_shape
from zoo.importers.limits import MAX_LOG_LINES, check_text
from zoo.importers.names import CaseName
from zoo.importers.number_style import NumberStyle, is_number
from zoo.importers.rows import Row, seconds
from zoo.importers.runs import ToolRun
from zoo.importers.source import Source
from zoo.metrics import Metric
from zoo.text import lines_of
from zoo.units import Hint

NAME = "benchdnn"
TITLE = "benchdnn"

# What a CI's log adds: a time before every line, and colours.
_DECORATION = re.compile(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]{8,20}Z |\x1b\[[\d;]{0,20}m")
_HEADER = re.compile(r'(?i)"?(?:output template|template entries): *(.+)')
_PLAIN_HEADER = re.compile(r"(?i)\b(?:min|avg|max)_(?:time|[kmg]?flops)\b")
_RESULT = re.compile(r'(?i)"?(?:perf"?[,;\t]|--[a-z])')
_STATUS = re.compile(r'"?\d{1,9}:([A-Z_]{6,20})(?: \((?!errors:|\d+ ms)(.{0,300}?)\)(?= |$))?')
_MARK = re.compile(
    r'(?im)^ {0,8}"?(?:output template:|template entries:|perf"?[,;\t]|--mode=\w'
    r"|(?:\w{1,20} ?[,;\t] ?){0,20}prb ?(?:[,;\t]|$)"
    r"|\d{1,9}:[A-Z_]{6,20} .{0,300}__REPRO:|--[a-z]+ .{1,999}[,;\t]\d)"
)
# One of these is in whatever _MARK matches, and is far quicker to look for.
_IN_EVERY_MARK = ("template", "perf", "--", "prb", "__repro")
_DISPLACED = re.compile(r"(?:--mode=[PF] |perf,[cg]pu,).{1,2000},[\d.]{1,20}$")
_ENDS = 1_000_000
_FAILURES = ("FAILED", "UNTESTED_FAILED", "INVALID_ARGUMENTS")
_SKIPS = ("SKIPPED", "UNIMPLEMENTED", "DEFERRED")
_TIMES = {"-": "min_s", "0": "mean_s", "+": "max_s"}
_RATES = {"flops": ("flops_per_s", Hint.ITEM_RATE), "bw": ("bytes_per_s", Hint.BYTE_RATE)}
_ZERO = "benchdnn printed a time of 0, as it does for a problem that it skips"

_Namer = Callable[[str, str], CaseName]


def recognises(source: Source) -> bool:
    # The head and the tail, where the results follow a long build.
    text = source.text
    ends = f"{text[:_ENDS]}\n{text[max(len(text) - _ENDS, _ENDS) :]}"
    could_match = any(map(ends.lower().__contains__, _IN_EVERY_MARK))
    return "Output template: " in text or (
        could_match and bool(_MARK.search(_DECORATION.sub("", ends)))
    )


def read(source: Source) -> Iterator[ToolRun]:
    check_text(source.text, MAX_LOG_LINES)
    yield ToolRun(tool="benchdnn", rows=_rows(source))


def _rows(source: Source) -> Iterator[Row]:
    template: Template | None = None
    status: Row | None = None
    has_results = False
    # Naming is the slowest step, and a log repeats its problems.
    name_of = cache(problem_name)
    for number, written in enumerate(lines_of(source.text), start=1):
        line = _DECORATION.sub("", written).strip().lstrip("\ufeff")
        try:
            if header := _header(line):
                template = header
            elif "__REPRO:" in line:
                yield from filter(None, [status])
                status = _status(line)
            elif row := _result(line, number, template, source, name_of):
                # A status line is followed by its problem's result line, with a time of 0.
                if status and _is_same_problem(status, row):
                    row, status = replace(status, name=row.name), None
                if not written.endswith("\n"):
                    warn_if_cut(split_line(line, _delimiter(line))[-1:], source.warn)
                has_results = True
                yield from filter(None, [status, row])
                status = None
        except InputError as error:
            raise error.within(f"line {number}") from None
    yield from filter(None, [status])
    if not has_results and not status:
        raise bad_file("is a benchdnn log without times; run it with --mode=P")


def _delimiter(line: str) -> str:
    """A comma may be a decimal mark, and a semicolon is common in other lines."""
    return next((mark for mark in reversed(DELIMITERS) if mark in line.strip(";")), ",")


def _header(line: str) -> Template | None:
    if match := _HEADER.match(line):
        delimiter = _delimiter(line)
        return from_header(split_line(match[1].replace('"', ""), delimiter), delimiter)
    if "_" in line and _PLAIN_HEADER.search(line) and not re.search(r"\w \w", line):
        return from_header(split_line(line, _delimiter(line)), _delimiter(line))
    return None


def _status(line: str) -> Row | None:
    match = _STATUS.match(line)
    problem = without_impl(line.partition("__REPRO:")[2].rstrip(",;\t"))
    if line.startswith('"'):
        problem = problem.removesuffix('"').replace('""', '"')
    if not match or not problem or match[1] not in (*_FAILURES, *_SKIPS):
        return None
    reason = f"{match[1]}: {match[2]}" if match[2] else match[1]
    name = problem_name(problem)
    return Row(name, failed=reason) if match[1] in _FAILURES else Row(name, skipped=reason)


def _is_same_problem(status: Row, row: Row) -> bool:
    if row.name.label.startswith("--"):
        return problem_name(without_impl(row.name.label)).id == status.name.id
    # The csv template prints no command line to compare.
    return row.skipped is not None or status.failed is not None


def _result(
    line: str, number: int, template: Template | None, source: Source, name_of: _Namer
) -> Row | None:
    prefix = template.prefix if template else ""
    is_expected = _RESULT.match(line) or (prefix and line.lower().startswith(prefix))
    if not is_expected and (template is None or prefix or template.fields[0] == "prb"):
        if _DISPLACED.search(line[:2000]):
            source.warn(f"line {number} was left out, as other text stands before its result")
        return None
    # Logs that were appended to each other need not all have kept their headers.
    if template and prefix == "perf" and line.startswith("--"):
        template = None
    delimiter = template.delimiter if template else _delimiter(line)
    cells = split_line(line, delimiter)
    if len(cells) < 2:
        if is_expected:
            source.warn(f'line {number} holds no time: "{excerpt(line, 40)}"')
        return None
    if template is None:
        template = from_shape(cells, delimiter)
        if "unknown" in template.fields:
            source.warn("the log has no header: the first number was read as the time in ms")
    fields = template.align(cells)
    if fields and (is_expected or all(is_number(fields[m.position]) for m in template.measured)):
        return _row(template, fields, name_of)
    if is_expected:
        raise InputError(f"has {len(cells)} fields, but the template has {len(template.fields)}")
    return None


def _row(template: Template, fields: list[str], name_of: _Namer) -> Row:
    engine = fields[template.fields.index("engine")] if "engine" in template.fields else ""
    problem = ",".join(fields[index] for index in template.identity)
    if not problem:
        raise InputError("names no problem")
    name = name_of(problem, engine)
    style = NumberStyle.of([fields[m.position] for m in template.measured], template.delimiter)
    values = {
        (m.quantity, m.modifier): style.read(fields[m.position]) * m.scale
        for m in template.measured
    }
    times = {kind: values["time", kind] / 1e3 for kind in _TIMES if ("time", kind) in values}
    if not all(0 <= time_s < math.inf for time_s in times.values()):
        raise InputError("holds a time that is negative, NaN or infinite")
    time_s = times.pop(next(iter(times))) if times else None
    metrics = [seconds(_TIMES[kind], value) for kind, value in times.items()]
    for quantity, (metric, hint) in _RATES.items():
        if rate := values.get((quantity, "-")) or values.get((quantity, "0")):
            metrics.append(Metric(metric, rate, hint))
    if time_s == 0 or (time_s is None and not metrics):
        return Row(name, skipped=_ZERO)
    for modifier, metric in (("+", "create_time_s"), ("-", "cached_create_time_s")):
        if ("ctime", modifier) in values:
            metrics.append(seconds(metric, values["ctime", modifier] / 1e3))
    return Row(name, time_s=time_s, metrics=metrics)
