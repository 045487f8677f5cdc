"""JSON without what Python's parser lets through and databases or browsers choke on."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from zoo.errors import InputError, Problem, path_of, refuse
from zoo.json_scan import MAX_DEPTH, Landmark, landmarks
from zoo.text import decode

# More than 32 MiB of any tool's results hold.
MAX_CONTAINERS = 1_000_000
TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"
ALL_TOO_DEEP = f"the JSON {TOO_DEEP}"

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# orjson would round an integer past 64 bits to a float.
_NUMBER_SHAPES = re.sub(rb"[^0.]", b" ", re.sub(rb"\d", b"0", bytes(range(256))))
_LONG_INTEGER = b" " + b"0" * 19

_Path = tuple[str | int, ...]


class _RepeatsKeys(dict[str, Any]):
    """An object that named a key twice, kept until its path is known."""

    repeated: list[str]


class _Checked(dict[str, Any]):
    """An object that is known to hold nothing that `check` refuses."""


def loads(data: bytes | str) -> Any:
    """Parse, or raise InputError with the line of a syntax error or the path of each bad value."""
    value = parse(data)
    check(value)
    return value


def parse(data: bytes | str) -> Any:
    """The first half of `loads`: the value is not safe to use until `check` has passed it."""
    check_bulk(data)
    text = decode(data) if isinstance(data, bytes) else data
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


def parse_sound_objects(text: bytes) -> list[Any] | None:
    """A list of objects, parsed and checked at once. None means: use `parse`, which is slower.

    The caller has bounded the depth. orjson refuses what is not finite; a NUL or a surrogate needs
    an escape; and a repeated key loses its colon on the way back to text.
    """
    if b"\\u" in text or _LONG_INTEGER in text.translate(_NUMBER_SHAPES):
        return None
    try:
        import orjson

        items = orjson.loads(text)
        has_every_key = orjson.dumps(items).count(b":") == text.count(b":")
    except (ImportError, ValueError, TypeError):
        return None
    is_sound = has_every_key and all(type(item) is dict for item in items)
    return list(map(_Checked, items)) if is_sound else None


def check(value: Any) -> None:
    """Refuse repeated keys, numbers that are not finite, unstorable text and deep nesting."""
    refuse(problems(value))


def problems(value: Any, at: _Path = ()) -> Iterator[Problem]:
    """What `check` refuses, for a value that stands at the given path."""
    if type(value) is not _Checked and not _is_plainly_fine([value], MAX_DEPTH - len(at)):
        yield from (Problem(path_of(path), message) for path, message in _faults(value, at))


def check_bulk(data: bytes | str) -> None:
    """Refuse, before it is parsed, a text whose objects and lists would fill the memory."""
    if len(data) <= MAX_CONTAINERS:
        return
    for mark in landmarks(as_utf8(data), down_to=-(2**30), with_commas=False):
        check_landmark(mark)


def check_landmark(mark: Landmark) -> None:
    if mark.depth > MAX_DEPTH:
        raise InputError(ALL_TOO_DEEP)
    if mark.containers > MAX_CONTAINERS:
        raise InputError(f"the JSON holds more than {MAX_CONTAINERS:,} objects and lists")


def as_utf8(data: bytes | str) -> bytes:
    if isinstance(data, bytes) and json.detect_encoding(data).startswith("utf-8"):
        return data
    return (decode(data) if isinstance(data, bytes) else data).encode(errors="surrogatepass")


def _is_plainly_fine(items: Iterable[Any], depth_left: int) -> bool:
    """The usual case, ten times faster than finding paths. False only means: look closer."""
    for item in items:
        kind = type(item)
        if kind is str:
            is_fine = item.isprintable() or not _UNSTORABLE.search(item)
        elif kind is float or kind is int:
            is_fine = -1e308 < item < 1e308
        elif kind is dict:
            is_fine = depth_left > 0 and "".join(item).isprintable()
            is_fine = is_fine and _is_plainly_fine(item.values(), depth_left - 1)
        elif kind is list:
            is_fine = depth_left > 0 and (
                _all_finite(item) or _is_plainly_fine(item, depth_left - 1)
            )
        else:
            is_fine = item is None or kind is bool
        if not is_fine:
            return False
    return True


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
        yield path, TOO_DEEP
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
        # The sum is quicker, and overflows only for numbers near the limit.
        return math.isfinite(sum(items, 0.0)) or all(map(math.isfinite, items))
    except (TypeError, OverflowError):
        return False
