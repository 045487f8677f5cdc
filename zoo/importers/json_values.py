"""Other tools' JSON: one value, one a line, or several files appended to each other."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from zoo import validation
from zoo.errors import InputError, Problem, path_of
from zoo.results import Scalar

# A log may open with a bracket too, as in "[12:00] starting".
_START = re.compile(r'\s*(\{|\[\s*[\[\]{"])')
_SPACE = re.compile(r"\s*")
_OPENING = re.compile(r'(\[\s{0,99})?\{\s{0,99}"')
# Text after a value on its line, other than a next value or the end of a colour.
_REST_OF_LINE = re.compile(r"[^\S\n]*[^\s{\[\x1b]")

# What Google Benchmark has written over the years that is not JSON.
_BARE_PATH = re.compile(r'("executable":\s*")([^"\n]*)')
_NOT_FINITE = re.compile(r'(?<=": )(?:-?(?:nan(?:\(ind\))?|inf)|\d{1,9}%)(?=\s*[,}])')
_GROUPED = re.compile(r"(?<=\": )\d{1,3}(?:(?:[,' \xa0\u202f]\d{3})+|(?:\.\d{3}){2,})(?=\s*[,}])")
_MENDED = "the file is not valid JSON, in ways known of Google Benchmark; they were mended"


@dataclass(slots=True, eq=False)
class Node:
    """A value and its place. What is absent or null reads as empty."""

    value: Any
    _parent: "Node | None" = None
    _key: str | int = ""

    def __getitem__(self, key: str) -> "Node":
        return Node(self._object().get(key), self, key)

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and all(key in self.value for key in keys)

    def entries(self) -> Iterator[tuple[str, "Node"]]:
        return ((key, Node(value, self, key)) for key, value in self._object().items())

    def elements(self) -> Iterator["Node"]:
        if not isinstance(self.value, list | None):
            raise self.error("is not a list")
        return (Node(value, self, index) for index, value in enumerate(self.value or ()))

    def first(self) -> "Node":
        """The first element of a list, or this value itself if it is no list."""
        return next(self.elements(), self) if isinstance(self.value, list) else self

    def text(self) -> str:
        if not isinstance(self.value, str | None):
            raise self.error("is not text")
        return self.value or ""

    def name(self) -> str:
        """Text that must be there."""
        if not self.text():
            raise self.error("is missing or empty")
        return self.text()

    def flag(self) -> bool:
        if not isinstance(self.value, bool | None):
            raise self.error("is not true or false")
        return bool(self.value)

    def number(self) -> float | None:
        """A number, bare or in quotes. It may be NaN or infinite."""
        if self.value is None:
            return None
        if not isinstance(self.value, bool):
            with suppress(TypeError, ValueError, OverflowError):
                return float(self.value)
        raise self.error("is not a number")

    def time(self) -> float:
        """A number that must be there, and could be a duration."""
        value = self.number()
        if value is None or not 0 <= value < math.inf:
            raise self.error("is missing" if value is None else f"{value} is not a time")
        return value

    def zoned_time(self) -> str | None:
        """A date with its offset, as git gives it, in UTC. None if this is anything else."""
        with suppress(ValueError, OverflowError):
            if (time := datetime.fromisoformat(self.text())).tzinfo:
                return time.astimezone(UTC).isoformat()
        return None

    def count(self) -> int:
        value = self.number()
        return int(value) if value is not None and 0 < value < math.inf else 0

    def scalars(self) -> dict[str, Scalar]:
        """An object's texts, flags and finite numbers; nothing, if this is not an object."""
        pairs = self.value.items() if isinstance(self.value, dict) else ()
        return {
            key: value
            for key, value in pairs
            if isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e308)
        }

    def error(self, message: str) -> InputError:
        return InputError(Problem(path_of(self._path()), message))

    def _path(self) -> list[str | int]:
        return [*self._parent._path(), self._key] if self._parent else []

    def _object(self) -> dict[str, Any]:
        if not isinstance(self.value, dict | None):
            raise self.error("is not an object")
        return self.value or {}


@dataclass(frozen=True)
class Value:
    text: str
    root: Node
    place: str  # the line where it starts, if the file holds more than this value


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def values(text: str, warn: Callable[[str], None]) -> Iterator[Value]:
    position, line, mended = _after_space(text, 0), 1, False
    counted = 0
    while position < len(text):
        with validation.parser_errors():
            try:
                parsed, end = _DECODER.raw_decode(text, position)
            except json.JSONDecodeError:
                if mended or '"real_time"' not in text or '"kernel_id"' in text:
                    raise
                warn(_MENDED)
                text, mended = text[:position] + _mend(text[position:]), True
                continue
        line += text.count("\n", counted, position)
        following = _after_space(text, end)
        is_alone = counted == 0 and following == len(text) and not text[:position].strip()
        yield Value(text[position:end], Node(parsed), "" if is_alone else f"line {line}")
        counted, position = position, following


def first_value(text: str) -> Node:
    """For recognising a format. Empty if the text does not begin with sound JSON."""
    with suppress(InputError):
        if is_json(text):
            return next(values(text, warn=lambda warning: None)).root
    return Node(None)


def among_log_lines(text: str, mark: re.Pattern[str]) -> Iterator[Value]:
    """The objects, and lists of objects, in a program's output. All other text is passed over.

    Broken JSON is passed over too, unless `mark` shows that it was meant to be read, or the
    output was cut off inside it.
    """
    position, line, counted = 0, 1, 0
    while opening := _OPENING.search(text, position):
        start = opening.start()
        with validation.parser_errors():
            try:
                parsed, position = _DECODER.raw_decode(text, start)
                rest = _REST_OF_LINE.match(text, position)
                if rest and mark.search(text, start, position):
                    raise json.JSONDecodeError("Extra data", text, rest.end() - 1)
            except json.JSONDecodeError as error:
                line_end = text.find("\n", error.pos) + 1 or len(text)
                next_value = text.find("\n{", start) + 1 or len(text)
                is_meant = mark.search(text, start, min(line_end, next_value))
                if is_meant or (line_end == len(text) and not text.endswith("\n")):
                    raise
                position = opening.end()
                continue
        line, counted = line + text.count("\n", counted, start), start
        is_alone = line == 1 and _after_space(text, position) == len(text)
        yield Value(text[start:position], Node(parsed), "" if is_alone else f"line {line}")


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _mend(text: str) -> str:
    text = _BARE_PATH.sub(lambda path: path[1] + path[2].replace("\\", "/"), text)
    text = _NOT_FINITE.sub("NaN", text)
    return _GROUPED.sub(lambda number: re.sub(r"\D", "", number[0]), text)


def _first_wins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A user's counter named "real_time" is written after the real one, and must not replace it."""
    made = dict(pairs)
    return made if len(made) == len(pairs) else made | dict(reversed(pairs))


_DECODER = json.JSONDecoder(object_pairs_hook=_first_wins)
