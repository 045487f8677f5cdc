"""Which format a file is in, or why it is in none and what to bring instead."""

import re
from collections.abc import Iterable
from typing import Protocol

from zoo.errors import InputError, bad_file, some_of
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
from zoo.importers.runs import ToolRun
from zoo.importers.source import Source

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


def known_formats() -> str:
    """The list that help texts, pages and errors show."""
    formats = (*JSON_FORMATS, *WHOLE_JSON_FORMATS, *TEXT_FORMATS)
    tools = dict.fromkeys(format.TITLE for format in formats if format is not table)
    return f"{', '.join(tools)}, {kernel_zoo.TITLE}, and {table.TITLE}"


def recognise(source: Source, formats: Iterable[Format]) -> Format | None:
    return next((format for format in formats if format.recognises(source)), None)


def lookalike(source: Source) -> InputError | None:
    """For text that a tool wrote, but not in the form that can be read."""
    for pattern, cause in _LOOKALIKES.items():
        if re.search(pattern, source.text[:1_000_000]):
            return bad_file(cause)
    return None


def explain(source: Source) -> InputError:
    value = source.json.value
    if value is None and (error := lookalike(source)):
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
