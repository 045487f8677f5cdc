"""Other tools' formats, and which of them a file is in."""

from collections.abc import Iterable
from typing import Protocol

from zoo.importers.formats import (
    benchdnn,
    gbench_csv,
    gbench_json,
    nvbench_csv,
    nvbench_json,
    pytest_benchmark,
    triton,
    tvm,
)
from zoo.importers.runs import ToolRun
from zoo.importers.source import Source


class Format(Protocol):
    """The shape of a module in formats/."""

    NAME: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterable[ToolRun]: ...


JSON_FORMATS: tuple[Format, ...] = (nvbench_json, pytest_benchmark, gbench_json)
# Triton's table has no mark of its own, so it comes last.
TEXT_FORMATS: tuple[Format, ...] = (nvbench_csv, gbench_csv, tvm, benchdnn, triton)


def recognise(source: Source, formats: Iterable[Format]) -> Format | None:
    return next((format for format in formats if format.recognises(source)), None)
