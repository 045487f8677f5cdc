"""Typed access to another tool's JSON, with errors that give the path of a wrong value."""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from zoo.errors import InputError, Problem, path_of
from zoo.results import Scalar


class Node:
    """A value and its place. What is absent or null reads as empty."""

    __slots__ = ("_key", "_parent", "value")

    def __init__(self, value: Any, parent: "Node | None" = None, key: str | int = "") -> None:
        self.value, self._parent, self._key = value, parent, key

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
            try:
                return float(self.value)
            except (TypeError, ValueError, OverflowError):
                pass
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
