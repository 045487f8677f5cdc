"""JSON without what Python's parser lets through and databases or browsers choke on."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from zoo.errors import InputError, Problem, path_of, refuse
from zoo.text import decode

MAX_DEPTH = 32

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"

_Path = tuple[str | int, ...]


class _RepeatsKeys(dict[str, Any]):
    """An object that named a key twice, kept until its path is known."""

    repeated: list[str]


def loads(data: bytes | str) -> Any:
    """Parse, or raise InputError with the line of a syntax error or the path of each bad value."""
    value = parse(data)
    check(value)
    return value


def parse(data: bytes | str) -> Any:
    """The first half of `loads`: the value is not safe to use until `check` has passed it."""
    text = decode(data) if isinstance(data, bytes) else data
    try:
        return json.loads(text, object_pairs_hook=_make_object)
    except json.JSONDecodeError as error:
        raise InputError(
            f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        ) from None
    except RecursionError:
        raise InputError(f"the JSON {_TOO_DEEP}") from None
    except ValueError:
        raise InputError("the JSON holds an integer with thousands of digits") from None


def check(value: Any) -> None:
    """Refuse repeated keys, numbers that are not finite, unstorable text and deep nesting."""
    refuse(Problem(path_of(path), message) for path, message in _faults(value, ()))


def _make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) == len(pairs):
        return made
    marked = _RepeatsKeys(made)
    marked.repeated = [key for key, n in Counter(key for key, _ in pairs).items() if n > 1]
    return marked


def _faults(value: Any, path: _Path) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, str):
        if _UNSTORABLE.search(value):
            yield path, "holds a NUL character or a lone surrogate"
    elif isinstance(value, int | float):
        if not _all_finite([value]):
            yield path, "is NaN, infinite or beyond the range of a double"
    elif value is not None and len(path) >= MAX_DEPTH:
        yield path, _TOO_DEEP
    elif isinstance(value, dict):
        yield from _object_faults(value, path)
    elif isinstance(value, list) and not _all_finite(value):
        for index, item in enumerate(value):
            yield from _faults(item, (*path, index))


def _object_faults(value: dict[str, Any], path: _Path) -> Iterator[tuple[_Path, str]]:
    for key in getattr(value, "repeated", ()):
        yield (*path, key), "is a duplicate key"
    for key, item in value.items():
        if _UNSTORABLE.search(key):
            yield (*path, key), "has a NUL character or a lone surrogate in its name"
        yield from _faults(item, (*path, key))


def _all_finite(items: list[Any]) -> bool:
    try:
        return all(map(math.isfinite, items))
    except (TypeError, OverflowError):
        return False
