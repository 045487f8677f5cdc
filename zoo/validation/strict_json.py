"""JSON without what Python's parser lets through and databases or browsers choke on."""

import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from zoo.errors import InputError, Problem, path_of, refuse
from zoo.text import decode

MAX_DEPTH = 32
# More than 32 MiB of any tool's results hold.
MAX_CONTAINERS = 1_000_000
TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"
ALL_TOO_DEEP = f"the JSON {TOO_DEEP}"

# What fits in 800 MB, counted in empty objects. One that holds something takes up to four times as
# much. No valid result document comes near it.
_ROOM_FOR_A_DOCUMENT = 11_200_000
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?:?')
_ALL_AS_LISTS = str.maketrans("{}", "[]")

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

_Path = tuple[str | int, ...]


class _RepeatsKeys(dict[str, Any]):
    """An object that named a key twice, kept until its path is known."""

    repeated: list[str]


def loads(data: bytes | str) -> Any:
    """Parse, or raise InputError with the line of a syntax error or the path of each bad value."""
    value = parse(data)
    check(value)
    return value


def parse(data: bytes | str, *, is_document: bool = False) -> Any:
    """The first half of `loads`: the value is not safe to use until `check` has passed it."""
    text = decode(data) if isinstance(data, bytes) else data
    check_bulk(text, is_document=is_document)
    try:
        return json.loads(text, object_pairs_hook=_make_object)
    except json.JSONDecodeError as error:
        raise InputError(
            f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        ) from None
    except RecursionError:
        raise InputError(ALL_TOO_DEEP) from None
    except ValueError:
        raise InputError("the JSON holds an integer with thousands of digits") from None


def check(value: Any) -> None:
    """Refuse repeated keys, numbers that are not finite, unstorable text and deep nesting."""
    refuse(problems(value))


def problems(value: Any, at: _Path = ()) -> Iterator[Problem]:
    """What `check` refuses, for a value that stands at the given path."""
    return (Problem(path_of(path), message) for path, message in _faults(value, at))


def check_bulk(data: bytes | str, *, is_document: bool = False) -> None:
    """Refuse, before it is parsed, a text whose objects and lists would fill the memory.

    Parsed, 32 MiB of nested brackets take 1.4 GB. A result document may hold more objects than
    other JSON, as each metric is one.
    """
    text = decode(data) if isinstance(data, bytes) else data
    if text.count("[") + text.count("{") <= MAX_CONTAINERS:
        return
    outline = _STRING.sub("0", text).translate(_ALL_AS_LISTS)
    if "[" * (MAX_DEPTH + 1) in outline.replace("0", ""):
        raise InputError(ALL_TOO_DEEP)
    count = outline.count("[")
    if is_document:
        empty = outline.count("[]")
        is_too_much = empty + 4 * (count - empty) > _ROOM_FOR_A_DOCUMENT
    else:
        is_too_much = count > MAX_CONTAINERS
    if is_too_much:
        raise InputError(f"the JSON holds more than {MAX_CONTAINERS:,} objects and lists")


def _make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) == len(pairs):
        return made
    marked = _RepeatsKeys(made)
    marked.repeated = [key for key, n in Counter(key for key, _ in pairs).items() if n > 1]
    return marked


def _faults(value: Any, path: _Path) -> Iterator[tuple[_Path, str]]:
    if not isinstance(value, (dict, list)):
        yield from [(path, fault)] if (fault := _scalar_fault(value)) else []
    elif len(path) >= MAX_DEPTH:
        yield path, TOO_DEEP
    elif isinstance(value, dict) or not _all_finite(value):
        for key in getattr(value, "repeated", ()):
            yield (*path, key), "is a duplicate key"
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str) and _UNSTORABLE.search(key):
                yield (*path, key), "has a NUL character or a lone surrogate in its name"
            if isinstance(item, (dict, list)) or _scalar_fault(item):
                yield from _faults(item, (*path, key))


def _scalar_fault(value: str | float | None) -> str | None:
    if isinstance(value, str):
        return _UNSTORABLE.search(value) and "holds a NUL character or a lone surrogate"
    if value is None or abs(value) <= sys.float_info.max:
        return None
    return "is NaN, infinite or beyond the range of a double"


def _all_finite(items: list[Any]) -> bool:
    try:
        return all(map(math.isfinite, items))
    except (TypeError, OverflowError):
        return False
