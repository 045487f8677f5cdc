"""Other tools' formats, and which of them a file is in."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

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
from zoo.importers.runs import Run
from zoo.importers.source import Source


class Format(Protocol):
    """The shape of a module in formats/."""

    NAME: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterable[Run]: ...


class JsonFormat(Format, Protocol):
    def check_limits(self, data: bytes) -> None:
        """From a look at the text of any large value, which is not yet parsed or recognised."""


class TextFormat(Format, Protocol):
    def check_limits(self, text: str) -> None:
        """Of a text that it recognises, before that is read."""


_Kind = TypeVar("_Kind", bound=Format)

JSON_FORMATS: tuple[JsonFormat, ...] = (nvbench_json, pytest_benchmark, gbench_json)
# Triton's table has no mark of its own, so it comes last.
TEXT_FORMATS: tuple[TextFormat, ...] = (nvbench_csv, gbench_csv, tvm, benchdnn, triton)


def recognise(source: Source, formats: Iterable[_Kind]) -> _Kind | None:
    return next((format for format in formats if format.recognises(source)), None)
