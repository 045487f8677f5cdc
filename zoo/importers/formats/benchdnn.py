"""The standard output of oneDNN's benchdnn, in any template and amid other lines."""

import io
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import takewhile

from zoo.documents import MAX_CASES
from zoo.errors import InputError, bad_file, errors_in, excerpt
from zoo.importers.names import CaseName, axis_value, case_id
from zoo.importers.number_style import NumberStyle, is_number
from zoo.importers.runs import Row, Source, ToolRun, seconds
from zoo.importers.tables import DELIMITERS, split_line, warn_if_cut
from zoo.metrics import Metric
from zoo.results import Scalar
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
_DISPLACED = re.compile(r"(?:--mode=[PF] |perf,[cg]pu,).{1,2000},[\d.]{1,20}$")
_ENDS = 1_000_000
_FAILURES = ("FAILED", "UNTESTED_FAILED", "INVALID_ARGUMENTS")
_SKIPS = ("SKIPPED", "UNIMPLEMENTED", "DEFERRED")
_TIMES = {"-": "min_s", "0": "mean_s", "+": "max_s"}
_RATES = {"flops": ("flops_per_s", Hint.ITEM_RATE), "bw": ("bytes_per_s", Hint.BYTE_RATE)}
_ZERO = "benchdnn printed a time of 0, as it does for a problem that it skips"

# They say how long to measure and what to print, not what to compute.
_RUN_SETTINGS = frozenset(
    {"mode", "mode-modifier", "max-ms-per-prb", "fix-times-per-prb", "repeats-per-prb"}
    | {"perf-template", "verbose", "summary", "fast-ref", "fast-ref-gpu", "canonical"}
)

_MEASURED = re.compile(
    r"([-0+]?)([kmg]?)(time|flops|ctime|cpdtime|cptime|ops|freq|clocks|bw|(?:i|o|io)bytes)"
)
_PLAIN_MODIFIERS = {"min_": "-", "avg_": "0", "max_": "+"}
_LETTERS_OF_2018 = {"t": "time", "p": "flops", "O": "ops", "F": "freq", "c": "clocks"}
_LETTERS_OF_2018 |= {"n": "name", "d": "prb", "D": "desc"}
_SCALES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_NOT_IDENTITY = ("perf", "engine", "impl", "name", "idx")
_RATE_FIELDS = ("-time", "-gflops", "0time", "0gflops")


@dataclass(frozen=True)
class Measured:
    position: int
    quantity: str
    modifier: str  # "-" minimum, "0" average, "+" maximum
    scale: float


@dataclass(frozen=True)
class Template:
    """Fields in lower case, without their percent signs. `prefix` starts every line."""

    fields: tuple[str, ...]
    delimiter: str = ","
    prefix: str = ""

    @cached_property
    def measured(self) -> list[Measured]:
        return [
            Measured(i, m[3], m[1] or ("+" if m[3] == "ctime" else "-"), _SCALES[m[2]])
            for i, field in enumerate(self.fields)
            if (m := _MEASURED.fullmatch(field))
        ]

    @cached_property
    def identity(self) -> list[int]:
        """The fields that say which problem ran."""
        if "prb" in self.fields:
            return [self.fields.index("prb")]
        return [
            index
            for index, field in enumerate(self.fields)
            if field not in (*_NOT_IDENTITY, self.prefix) and not _MEASURED.fullmatch(field)
        ]

    def align(self, cells: list[str]) -> list[str] | None:
        """A cell for each field, or None if there are too few. The problem may hold commas."""
        surplus = len(cells) - len(self.fields)
        if surplus < 0 or not self.identity:
            return None
        start = self.identity[-1]
        spread = cells[start : start + surplus + 1]
        if surplus and "prb" in self.fields and is_number(spread[-1]):
            raise InputError(
                f"has {len(cells)} fields, but the template has {len(self.fields)}; was it saved "
                "with decimal commas, or written with another template?"
            )
        return [*cells[:start], ",".join(spread), *cells[start + surplus + 1 :]]


def recognises(source: Source) -> bool:
    # The head and the tail, where the results follow a long build.
    text = source.text
    ends = f"{text[:_ENDS]}\n{text[max(len(text) - _ENDS, _ENDS) :]}"
    return "Output template: " in text or bool(_MARK.search(_DECORATION.sub("", ends)))


def read(source: Source) -> Iterator[ToolRun]:
    yield ToolRun(tool="benchdnn", rows=_rows(source))


def _rows(source: Source) -> Iterator[Row]:
    template: Template | None = None
    status: Row | None = None
    has_results = False
    for number, written in enumerate(io.StringIO(source.text), start=1):
        line = _DECORATION.sub("", written).strip().lstrip("\ufeff")
        with errors_in(f"line {number}"):
            if header := _header(line):
                template = header
            elif "__REPRO:" in line:
                yield from filter(None, [status])
                status = _status(line)
            elif row := _result(line, number, template, source):
                # A status line is followed by its problem's result line, with a time of 0.
                if status and _is_same_problem(status, row):
                    row, status = replace(status, name=row.name), None
                if not written.endswith("\n"):
                    warn_if_cut(split_line(line, _delimiter(line))[-1:], source.warn)
                has_results = True
                yield from filter(None, [status, row])
                status = None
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


def _result(line: str, number: int, template: Template | None, source: Source) -> Row | None:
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
        return _row(template, fields)
    if is_expected:
        raise InputError(f"has {len(cells)} fields, but the template has {len(template.fields)}")
    return None


def _row(template: Template, fields: list[str]) -> Row:
    engine = fields[template.fields.index("engine")] if "engine" in template.fields else ""
    problem = ",".join(fields[index] for index in template.identity)
    if not problem:
        raise InputError("names no problem")
    name = problem_name(problem, engine)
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


# Naming is the slowest step, and a log repeats its problems.
@lru_cache(maxsize=MAX_CASES)
def problem_name(text: str, engine: str = "") -> CaseName:
    """Versions differ in the order of options, and in _ or - within their names."""
    if not text.startswith("--"):
        identity = f"gpu {text}" if engine.lower() == "gpu" else text
        return CaseName(case_id(identity), text)
    options, shape = [], []
    for token in text.split():
        name, _, value = token.removeprefix("--").partition("=")
        if not token.startswith("--"):
            shape.append(token)
        elif (name := name.replace("_", "-")) not in _RUN_SETTINGS and token != "--engine=cpu":
            options.append((name, value))
    # The driver, which has no value, comes first. A repeated option keeps its order.
    options.sort(key=lambda option: (bool(option[1]), option[0]))
    readable = ".".join([*(value or name for name, value in options), *shape])
    axes: dict[str, Scalar] = {
        name if value else "driver": axis_value(value or name) for name, value in options
    }
    if shape:
        axes["shape"] = axis_value(" ".join(shape))
    return CaseName(case_id(json.dumps([options, shape]), readable), text, axes)


def without_impl(text: str) -> str:
    """Newer versions add the implementation that was chosen to a status line's command."""
    return " ".join(token for token in text.split() if not token.startswith("--impl="))


# For a log with no header, where every line is matched to one of a few templates.
_built_in = cache(Template)


def from_header(cells: list[str], delimiter: str) -> Template:
    """From "perf,%prb%,%-time%" or from the plain "perf,prb,min_time"."""
    is_literal = cells[0].lower() == "perf" or ("%" in "".join(cells) and "%" not in cells[0])
    template = Template(tuple(map(_field, cells)), delimiter, cells[0].lower() * is_literal)
    if not any(field.quantity in ("time", "flops") for field in template.measured):
        raise InputError("the template has no field of its own for a time, such as %-time%")
    if not template.identity:
        raise InputError("the template has no field of its own for the problem, such as %prb%")
    return template


def from_shape(cells: list[str], delimiter: str) -> Template:
    """The built-in or CI template that a line follows, for logs that have lost their header."""
    last = cells[:-7:-1]  # six numbers end the longest of them
    numbers = len(list(takewhile(is_number, last)))
    if cells[0].lower() != "perf":
        if numbers > 2:
            raise InputError('has no "Output template:" line above it to say which is the time')
        return _built_in(("prb", "-time", "unknown")[: max(numbers, 1) + 1], delimiter)
    problem = next((index for index, cell in enumerate(cells) if cell.startswith("--")), None)
    if numbers == 2 and problem == 2:
        return _built_in(("perf", "engine", "prb", "-time", "0time"), delimiter, "perf")
    if numbers < 5 or len(cells) < 8:
        raise InputError('follows no built-in template, and has no "Output template:" line')
    if cells[1].lower() not in ("cpu", "gpu"):
        head = ["name", "prb"]
    elif problem == 3 or (problem is None and len(cells) == 10):
        head = ["engine", "name", "prb"]
    else:
        head = ["engine", "impl", "name", "desc" if problem is None else "prb"]
    # The field after the operation count is a frequency or a creation time, by version.
    return _built_in(
        ("perf", *head, *("gops", "freq")[: numbers - 4], *_RATE_FIELDS), delimiter, "perf"
    )


def _field(text: str) -> str:
    if old := re.fullmatch(r"%([-0+]?[KMG]?)([A-Za-z])", text):
        return old[1].lower() + _LETTERS_OF_2018.get(old[2], old[2])
    field = text.strip("%").lower()
    return _PLAIN_MODIFIERS[field[:4]] + field[4:] if field[:4] in _PLAIN_MODIFIERS else field
