"""Other tools' formats, and which of them a file is in."""

from collections.abc import Iterable
from typing import Protocol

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
