"""The one validator, for JSON from outside and for the documents that the runner writes.

It refuses what Python's parser lets through and databases or browsers choke on: repeated keys,
numbers that are not finite, unstorable text and deep nesting. In the same pass it checks a JSON
Schema from schemas/. It needs no library, as a GPU host may have none, and so it knows only the
keywords that those schemas use.
"""

import json
import math
import operator
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import cache, cached_property, partial
from types import NoneType
from typing import Any, Literal

from zoo.errors import InputError, Problem, excerpt, path_of, refuse
from zoo.paths import resource_dir
from zoo.text import decode

SchemaName = Literal["benchmark_output", "submission", "cases"]
_Path = tuple[str | int, ...]
# Whether a value is sound, and what to say if it is not. VALUE there stands for the value.
_Test = tuple[Callable[[Any], object], str]

MAX_DEPTH = 32
# A result document of 32 MiB holds fewer. Parsed, 32 MiB of bare brackets would take 1.4 GB.
MAX_CONTAINERS = 1_500_000

_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"
_NOT_FINITE = "is NaN, infinite or beyond the range of a double"
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?:?')
_is_storable = re.compile("[^\x00\ud800-\udfff]*").fullmatch
_RFC_3339 = re.compile(
    r"(?ai)\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?"
    r"(Z|[-+]([01]\d|2[0-3]):[0-5]\d)"
)
_TYPES: dict[str, list[type]] = {
    "object": [dict],
    "array": [list],
    "string": [str],
    "boolean": [bool],
    "integer": [int, float],
    "number": [int, float],
    "null": [NoneType],
}
# Each keyword's comparison has the bound on its left.
_BOUNDS = {
    "minimum": (operator.le, "VALUE is less than the minimum of {}"),
    "exclusiveMinimum": (operator.lt, "VALUE is less than or equal to the minimum of {}"),
    "maximum": (operator.ge, "VALUE is greater than the maximum of {}"),
}
_LENGTHS: dict[str, tuple[type, Callable[[int, int], bool], str]] = {
    "minLength": (str, operator.le, "VALUE is too short: it needs {:,} or more characters"),
    "maxLength": (str, operator.ge, "VALUE is longer than {:,} characters"),
    "minItems": (list, operator.le, "needs {:,} or more items"),
    "maxItems": (list, operator.ge, "has more than the limit of {:,} items"),
    "minProperties": (dict, operator.le, "needs {:,} or more fields"),
}
# The keywords that describe a value, or concern only what it holds.
_NO_TESTS = (
    *("$schema", "$id", "$defs", "title", "description"),
    *("required", "properties", "additionalProperties", "items", "allOf"),
)


def loads(data: bytes | str) -> Any:
    """Parse, or raise InputError with the line of a syntax error or the path of each bad value."""
    value = parse(data)
    refuse(problems(value))
    return value


def parse(data: bytes | str) -> Any:
    """The first half of `loads`: the value is not safe to use until `problems` has found none."""
    text = decode(data) if isinstance(data, bytes) else data
    if _brackets(text) > MAX_CONTAINERS and _brackets(_STRING.sub("", text)) > MAX_CONTAINERS:
        raise InputError(f"the JSON holds more than {MAX_CONTAINERS:,} objects and lists")
    with parser_errors():
        return json.loads(text, object_pairs_hook=_make_object)


@contextmanager
def parser_errors() -> Iterator[None]:
    """Turns what Python's JSON parser raises into an InputError."""
    try:
        yield
    except json.JSONDecodeError as error:
        message = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        if error.msg.startswith("Unterminated") or error.pos >= len(error.doc.rstrip()):
            message += "; it ends too soon"
        raise InputError(f"not valid JSON: {message}") from None
    except RecursionError:
        raise InputError(f"the JSON {_TOO_DEEP}") from None
    except ValueError:
        raise InputError("the JSON holds an integer with thousands of digits") from None


def _brackets(text: str) -> int:
    return text.count("[") + text.count("{")


class _RepeatsKeys(dict[str, Any]):
    """An object that named a key twice, kept until its path is known."""

    repeated: list[str]


def _make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) == len(pairs):
        return made
    marked = _RepeatsKeys(made)
    marked.repeated = [key for key, n in Counter(key for key, _ in pairs).items() if n > 1]
    return marked


def load_schema(name: SchemaName) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((resource_dir("schemas") / f"{name}.json").read_bytes())
    return schema


def problems(value: Any, schema: SchemaName | None = None) -> Iterator[Problem]:
    """The value's faults, each found only when it is asked for."""
    return _problems(value, _rule_of(schema), ())


def case_problems(case: Any, index: int) -> Iterator[Problem]:
    """The same for one of a submission's cases."""
    return _problems(case, _rule_of("submission").properties["cases"].items, ("cases", index))


class _Rule:
    """A schema, made ready to check many values."""

    def __init__(self, schema: Any, named: dict[str, Any]) -> None:
        if isinstance(schema, bool):
            schema = {} if schema else {"not": {}}
        elif "$ref" in schema:
            schema = named[schema["$ref"].removeprefix("#/$defs/")]
        self._schema, self._named = schema, named
        self.tests: Callable[[type], list[_Test]] = cache(partial(_tests, schema))
        self.required: list[str] = schema.get("required", [])
        self.properties = {k: _Rule(s, named) for k, s in schema.get("properties", {}).items()}
        self.branches = [
            (_Rule(branch["if"], named), _Rule(branch["then"], named))
            for branch in schema.get("allOf", ())
        ]

    @cached_property
    def other_properties(self) -> "_Rule":
        return self._inner("additionalProperties")

    @cached_property
    def items(self) -> "_Rule":
        return self._inner("items")

    def _inner(self, keyword: str) -> "_Rule":
        """The rule that allows anything is its own inner rule."""
        return _Rule(self._schema.get(keyword, {}), self._named) if self._schema else self


@cache
def _rule_of(name: SchemaName | None) -> _Rule:
    schema = load_schema(name) if name else {}
    return _Rule(schema, schema.get("$defs", {}))


def _tests(schema: dict[str, Any], subclass: type) -> list[_Test]:
    """For the values of one type, which may be a subclass such as NumPy's float64."""
    kinds = (kind for kind in subclass.__mro__ if any(kind in each for each in _TYPES.values()))
    if (kind := next(kinds, None)) is None:
        return [(_never, f"is a {subclass.__name__}, which JSON cannot hold")]
    always: dict[type, list[_Test]] = {
        str: [(_is_storable, "holds a NUL character or a lone surrogate")],
        float: [(math.isfinite, _NOT_FINITE)],
        int: [(lambda number: abs(number) <= sys.float_info.max, _NOT_FINITE)],
    }
    own = (_test(keyword, given, kind) for keyword, given in schema.items())
    return [*always.get(kind, []), *filter(None, own)]


def _test(keyword: str, given: Any, kind: type) -> _Test | None:
    """None if the keyword asks nothing of this type."""
    match keyword:
        case "type":
            names = [given] if isinstance(given, str) else given
            complaint = f"VALUE is not of type {' or '.join(map(json.dumps, names))}"
            if not any(kind in _TYPES[name] for name in names):
                return _never, complaint
            if kind is float and "number" not in names:
                return float.is_integer, complaint
        case "enum" | "const":
            options = given if keyword == "enum" else [given]
            return options.__contains__, f"VALUE is not one of {', '.join(options)}"
        case "not" if given == {}:
            return _never, "is not a known field"
        case "pattern":
            # A group that could backtrack would take memory for each of its repetitions.
            pattern = re.compile(given.replace(")*", ")*+"))
            return (pattern.fullmatch, f'VALUE does not match "{given}"') if kind is str else None
        case "format" if given == "date-time":
            example = "2026-01-31T09:30:00Z or 2026-01-31T10:30:00+01:00"
            return (_is_time, f"VALUE is not a time like {example}") if kind is str else None
        case _ if keyword in _BOUNDS:
            holds, complaint = _BOUNDS[keyword]
            is_number = kind in _TYPES["number"]
            return (partial(holds, given), complaint.format(given)) if is_number else None
        case _ if keyword in _LENGTHS:
            sized, fits, complaint = _LENGTHS[keyword]
            if kind is sized:
                return lambda value: fits(given, len(value)), complaint.format(given)
        case _ if keyword not in _NO_TESTS:
            raise NotImplementedError(f"the schema keyword {keyword}")
    return None


def _never(value: Any) -> bool:
    return False


def _is_time(text: str) -> bool:
    with suppress(ValueError):
        return bool(_RFC_3339.fullmatch(text) and date.fromisoformat(text[:10]))
    return False


def _complaint(value: Any, rule: _Rule) -> str | None:
    """About the value itself, and not about what it holds."""
    for is_sound, complaint in rule.tests(type(value)):
        if not is_sound(value):
            return complaint
    return None


def _problems(value: Any, rule: _Rule, path: _Path) -> Iterator[Problem]:
    if complaint := _complaint(value, rule):
        yield Problem(path_of(path), complaint.replace("VALUE", _shown(value)))
    elif len(path) >= MAX_DEPTH and isinstance(value, (dict, list)):
        yield Problem(path_of(path), _TOO_DEEP)
    elif isinstance(value, dict):
        yield from _object_problems(value, rule, path)
    elif isinstance(value, list) and not _are_sound_floats(value, rule.items):
        for index, item in enumerate(value):
            yield from _problems(item, rule.items, (*path, index))


def _object_problems(value: dict[str, Any], rule: _Rule, path: _Path) -> Iterator[Problem]:
    for key in getattr(value, "repeated", ()):
        yield Problem(path_of((*path, key)), "is a duplicate key")
    for key in rule.required:
        if key not in value:
            yield Problem(path_of((*path, key)), "is required")
    for key, item in value.items():
        if (inner := rule.properties.get(key)) is None:
            inner = rule.other_properties
            if not _is_storable(key):
                message = "has a NUL character or a lone surrogate in its name"
                yield Problem(path_of((*path, key)), message)
        # Most members are sound scalars, for which a generator would cost more than the tests.
        if isinstance(item, (dict, list)) or _complaint(item, inner):
            yield from _problems(item, inner, (*path, key))
    for condition, branch in rule.branches:
        if not any(_problems(value, condition, path)):
            yield from _problems(value, branch, path)


def _are_sound_floats(items: list[Any], rule: _Rule) -> bool:
    """A short cut for samples, of which an upload may hold millions."""
    return set(map(type, items)) == {float} and all(
        all(map(is_sound, items)) for is_sound, _ in rule.tests(float)
    )


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "the object" if isinstance(value, dict) else "the list"
    if isinstance(value, str) and len(value) > 1000:
        value = value[:500] + value[-500:]
    return excerpt(json.dumps(value, ensure_ascii=False, default=str))
