"""The way in: any importable file to submissions, or why it is in no known format."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Protocol

from zoo import documents
from zoo.errors import InputError, bad_file, errors_in, excerpt, some_of
from zoo.importers import json_values
from zoo.importers.files import Piece, check_size, pieces, read_beside, text_of
from zoo.importers.formats import (
    benchdnn,
    cutlass,
    gbench_csv,
    gbench_json,
    github_action,
    kernel_zoo,
    kernelbench,
    markdown,
    ncu,
    nsys,
    nvbench_csv,
    nvbench_json,
    pytest_benchmark,
    table,
    traces,
    triton,
    tvm,
)
from zoo.importers.hints import (
    CHANGING_CASES,
    ONE_HISTORY,
    ONE_KERNEL,
    has_changing_cases,
    rival_hints,
)
from zoo.importers.json_values import Node
from zoo.importers.options import ColumnReading, Options, OptionWarning
from zoo.importers.runs import SideFiles, Source, ToolRun, check_count
from zoo.importers.splitting import keys_in, split
from zoo.results import RunResult, Status

MAX_RUNS = 5_000
# Of a table or a log. They are counted first, as parsing millions would take minutes.
MAX_LINES = 250_000
MAX_WARNINGS = 20

# The runner passes zoo.text.decode, which reads only Unicode but needs no other package.
ToText = Callable[[bytes], str]


_LOOKALIKES = {
    r"\A\s*\Z": "is empty",
    r"\x00": "holds NUL characters, so it is binary or in an unknown encoding",
    r"(?m)^# Benchmark Results": "is nvbench's Markdown; run with --json FILE or --csv FILE",
    r"(?m)^Benchmark +Time +CPU": (
        "is Google Benchmark's console output; run with --benchmark_out=FILE"
    ),
    r"(?m)^Name \(time in": "is pytest-benchmark's console output; run with --benchmark-json=FILE",
    r"(?m)^ +Section: GPU Speed Of Light|^==PROF==": (
        "is Nsight Compute's output without a table; run ncu with --csv"
    ),
    r"(?m)^ *Time ?\(%\) +Total Time": "is a summary by nsys; run nsys stats with --format csv",
    r'(?m)^\{\s{0,99}"': "has text before its JSON; remove the lines above the first {",
}


class Format(Protocol):
    """The shape of a module in formats/."""

    NAME: str
    # The tool, as the list of formats names it.
    TITLE: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterable[ToolRun]: ...


# These are given one value of a JSON file at a time.
JSON_FORMATS: tuple[Format, ...] = (nvbench_json, pytest_benchmark, gbench_json, kernelbench)
# These parse the whole text themselves, as their runs are not one to a value.
WHOLE_JSON_FORMATS: tuple[Format, ...] = (traces, github_action)
# Triton's table has no mark of its own, and the general reader takes what is left.
TEXT_FORMATS: tuple[Format, ...] = (
    *(nvbench_csv, gbench_csv, ncu, nsys, cutlass, tvm, benchdnn),
    *(markdown, triton, table),
)


@dataclass(frozen=True)
class Reading:
    format: str
    submissions: tuple[RunResult, ...]
    warnings: tuple[str, ...] = ()
    # The role that each column was given, if the file is Triton's table or of no known tool.
    columns: tuple[ColumnReading, ...] = ()
    # Flags that might make more of the import. A comparison has no use for them.
    hints: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Found:
    format: str
    submission: RunResult
    columns: Sequence[ColumnReading] = ()
    is_named_after_file: bool = False
    has_sibling_kernels: bool = False
    names_its_kernel: bool = True


def read(
    data: bytes,
    file_name: str = "",
    options: Options | None = None,
    *,
    to_text: ToText = text_of,
    check_cases: bool = True,
) -> Reading:
    """Recognise a file by its content. The name only gives defaults, and nothing is opened."""
    return _read([("", data)], file_name, options or Options(), None, to_text, check_cases)


def read_path(path: Path, options: Options | None = None, *, to_text: ToText = text_of) -> Reading:
    """Like `read`, with side files from the file's own folder. Errors name the file."""
    with errors_in(path):
        name, beside = str(path.absolute()), partial(read_beside, path)
        return _read(pieces(path), name, options or Options(), beside, to_text)


def _read(
    parts: Iterable[Piece],
    file_name: str,
    options: Options,
    side_files: SideFiles | None,
    to_text: ToText,
    check_cases: bool = True,
) -> Reading:
    warnings: dict[str, None] = {}
    warn = partial(_note, warnings)
    *_, folder, name = "", *re.split(r"[/\\]", "".join(filter(str.isprintable, file_name)))
    blank = Source(
        text="",
        json=Node(None),
        warn=warn,
        options=options,
        side_files=side_files,
        implementation_from=keys_in(options.implementation_from),
        kernel_from=keys_in(options.kernel_from),
        stem=(name.rpartition(".")[0] or name).strip(),
        folder=folder,
    )
    found: list[_Found] = []
    for place, data in parts:
        with errors_in(place):
            for each in _read_piece(data, blank, to_text):
                found.append(each)
                check_count(len(found), MAX_RUNS, "runs")
    if blank.parts:
        runs = split(
            [f.submission for f in found], blank.implementation_from, blank.kernel_from, warn
        )
        found = [replace(found[at], submission=run) for at, run in runs]
        check_count(len(found), MAX_RUNS, "runs")
    formats = dict.fromkeys(each.format for each in found)
    if options.metric and formats.keys().isdisjoint({triton.NAME, table.NAME}):
        warn(OptionWarning.about("metric", "was not used: this format names its own units"))
    if options.columns and table.NAME not in formats:
        warn(OptionWarning.about("columns", "was not used: this format fixes its columns' roles"))
    nest = bool(blank.kernel_from) or any(each.has_sibling_kernels for each in found)
    submissions = tuple(options.apply([f.submission for f in found], warn, nest_kernels=nest))
    for each, submission in zip(found, submissions, strict=True):
        if each.format != kernel_zoo.NAME or blank.parts:
            documents.validate(submission if check_cases else replace(submission, cases=()))
    hints = tuple(_hints(found[0], submissions, options))
    return Reading(", ".join(formats), submissions, tuple(warnings), tuple(found[0].columns), hints)


def _hints(first: _Found, submissions: Sequence[RunResult], options: Options) -> Iterator[str]:
    if first.submission.commit.id and has_changing_cases(submissions):
        yield CHANGING_CASES
    # A tool names its file after the benchmark, but people name theirs after the day or the run.
    is_home_made = first.format == table.NAME
    if is_home_made and not (
        first.names_its_kernel or first.is_named_after_file or options.kernel or options.kernel_from
    ):
        yield ONE_KERNEL
    if first.format == kernel_zoo.NAME or options.implementation_from:
        return
    is_named_after_file = first.is_named_after_file and not options.implementation
    if len({each.implementation.name for each in submissions}) == 1 and not options.kernel_from:
        yield from rival_hints(submissions[-1], is_named_after_file, is_home_made)
    if is_named_after_file:
        yield ONE_HISTORY


def _note(warnings: dict[str, None], warning: str) -> None:
    is_too_many = warning not in warnings and len(warnings) >= MAX_WARNINGS
    warnings["more warnings were left out" if is_too_many else warning] = None


def _read_piece(data: bytes, blank: Source, to_text: ToText) -> Iterator[_Found]:
    check_size(len(data))
    text = to_text(data).lstrip("\ufeff")
    whole = replace(blank, text=text.replace("\r\n", "\n").replace("\r", "\n"))
    if format := _recognise(whole, WHOLE_JSON_FORMATS):
        yield from _convert(whole, format)
    elif kernel_zoo.MARK.search(whole.text):
        yield from _read_output(whole)
    elif json_values.is_json(whole.text):
        for value in json_values.values(whole.text, whole.warn):
            yield from _read_value(whole, value)
    else:
        yield from _read_text(whole)


def _read_output(whole: Source) -> Iterator[_Found]:
    """Result documents, with whatever else their program printed round them."""
    passed_over, is_empty = None, True
    for value in json_values.among_log_lines(whole.text, kernel_zoo.MARK):
        source = replace(whole, text=value.text, json=value.root)
        if kernel_zoo.is_log_line(source) and not _recognise(source, JSON_FORMATS):
            passed_over = passed_over or value
        else:
            is_empty = False
            yield from _read_value(whole, value)
    if is_empty and passed_over and json_values.is_json(whole.text):
        yield from _read_value(whole, passed_over)
    elif is_empty:
        yield from _read_text(whole)


def _read_value(whole: Source, value: json_values.Value) -> Iterator[_Found]:
    source = replace(whole, text=value.text, json=value.root)
    with errors_in(value.place):
        if kernel_zoo.recognises(source):
            yield from (_Found(kernel_zoo.NAME, found) for found in kernel_zoo.read(source))
        else:
            yield from _convert(source, _recognise(source, JSON_FORMATS))


def _read_text(whole: Source) -> Iterator[_Found]:
    check_count(whole.text.count("\n"), MAX_LINES, "lines")
    return _convert(whole, _recognise(whole, TEXT_FORMATS))


def _convert(source: Source, format: Format | None) -> Iterator[_Found]:
    if format is None:
        raise _explain(source)
    if format.NAME == table.NAME and (error := _lookalike(source)):
        raise error
    runs = list(format.read(source))
    has_siblings = len({run.kernel for run in runs}) > 1
    # Of the text, so that the same file saved on Windows is still the same.
    of_file, is_empty, now = _sha256(source.text.strip()), True, datetime.now(UTC)
    for run in runs:
        undated = replace(run, date=None) if source.options.ran_at else run
        sha256 = of_file if run.text is None else _sha256(run.text)
        submission = undated.submission(source.stem, format.NAME, sha256, source.warn)
        if submission.imported and not submission.imported.dated:
            # The rivals in one file were measured together, which their one date says.
            submission = replace(submission, ran_at=now)
        if submission.cases:
            is_empty, is_unnamed = False, bool(source.stem) and not run.implementation
            has_kernel = bool(run.kernel) or not source.stem
            yield _Found(format.NAME, submission, run.columns, is_unnamed, has_siblings, has_kernel)
    if is_empty:
        raise bad_file(f"is in the format {format.NAME}, but holds no results")


def known_formats() -> str:
    """The list that help texts, pages and errors show."""
    formats = (*JSON_FORMATS, *WHOLE_JSON_FORMATS, *TEXT_FORMATS)
    tools = dict.fromkeys(format.TITLE for format in formats if format is not table)
    return f"{', '.join(tools)}, {kernel_zoo.TITLE}, and {table.TITLE}"


def _recognise(source: Source, formats: Iterable[Format]) -> Format | None:
    return next((format for format in formats if format.recognises(source)), None)


def _lookalike(source: Source) -> InputError | None:
    """For text that a tool wrote, but not in the form that can be read."""
    for pattern, cause in _LOOKALIKES.items():
        if re.search(pattern, source.text[:1_000_000]):
            return bad_file(cause)
    return None


def _explain(source: Source) -> InputError:
    """Why it is in no format, and what to bring instead."""
    value = source.json.value
    if value is None and (error := _lookalike(source)):
        return error
    if value is not None:
        first = source.json.first().value
        keys = f" with the keys {some_of(list(first))}" if isinstance(first, dict) and first else ""
        what = f"it is JSON{keys}, which no known tool writes"
    elif re.search(r"[,;\t] *[-+.]?\d", source.text[:1000].partition("\n")[0]):
        what = (
            "the first row holds numbers; a table needs a header row of names, such as "
            "kernel,N,time_ms. If those numbers are sizes, give each a row, and them a column"
        )
    else:
        what = "it is neither JSON nor a table with commas, semicolons or tabs, or in Markdown"
    return InputError(f"the format was not recognised: {what}. Known are {known_formats()}")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def describe_columns(columns: Iterable[ColumnReading]) -> list[str]:
    """A line for each role, such as "columns M, N, K: axis"."""
    by_role: dict[str, list[str]] = {}
    for column in columns:
        by_role.setdefault(column.role, []).append(excerpt(column.header) or "without a name")
    return [
        f"{'column' if len(names) == 1 else 'columns'} {', '.join(names)}: {role}"
        for role, names in by_role.items()
    ]


def describe(submission: RunResult) -> str:
    """Such as "kernel scan, implementation cub, device NVIDIA H100: 36 cases, 2 skipped"."""
    statuses = Counter(case.status for case in submission.cases)
    total = len(submission.cases)
    counts = [f"{total:,} {'case' if total == 1 else 'cases'}"]
    counts += [f"{statuses[s]:,} {s}" for s in (Status.SKIPPED, Status.FAILED) if statuses[s]]
    return (
        f"kernel {excerpt(submission.kernel_id)}, "
        f"implementation {excerpt(submission.implementation.name)}, "
        f"device {excerpt(submission.device.name)}: {', '.join(counts)}"
    )
