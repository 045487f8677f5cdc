"""Checks a case file, or what a folder's own program prints, where there is no schema validator.

It knows only the keywords that schemas/cases.json uses. The server checks a document's others.
"""

import operator
import re
from collections.abc import Iterator
from typing import Any

from zoo.errors import Problem, excerpt, path_of

_Path = tuple[str | int, ...]
_TYPES = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "null": (type(None),),
}
# Keyword to the type that it bounds, the test that breaks it, and the words for that.
_BOUNDS = {
    "minimum": ("number", operator.lt, "is less than {}"),
    "maximum": ("number", operator.gt, "is more than {}"),
    "minLength": ("string", operator.lt, "needs a length of {} or more"),
    "minItems": ("array", operator.lt, "needs a length of {} or more"),
    "maxItems": ("array", operator.gt, "has more than {} items"),
    "minProperties": ("object", operator.lt, "needs {} or more fields"),
}


def problems(schema: dict[str, Any], value: Any, at: _Path = ()) -> Iterator[Problem]:
    return _check(schema, value, at, schema.get("$defs", {}))


def _check(rule: Any, value: Any, at: _Path, named: dict[str, Any]) -> Iterator[Problem]:
    if isinstance(rule, bool):
        yield from [] if rule else [Problem(path_of(at), "is not a known field")]
        return
    if "$ref" in rule:
        rule = named[rule["$ref"].removeprefix("#/$defs/")]
    yield from (Problem(path_of(at), message) for message in _faults(rule, value))
    if isinstance(value, list) and "items" in rule:
        for index, item in enumerate(value):
            yield from _check(rule["items"], item, (*at, index), named)
    if not isinstance(value, dict):
        return
    absent = (key for key in rule.get("required", ()) if key not in value)
    yield from (Problem(path_of([*at, key]), "is required") for key in absent)
    for key, item in value.items():
        inner = rule.get("properties", {}).get(key, rule.get("additionalProperties", True))
        yield from _check(inner, item, (*at, key), named)
    for branch in rule.get("allOf", ()):
        if not any(_check(branch["if"], value, at, named)):
            yield from _check(branch["then"], value, at, named)


def _is(kind: str, value: Any) -> bool:
    is_whole_float = kind == "integer" and isinstance(value, float) and value.is_integer()
    return is_whole_float or type(value) in _TYPES[kind]


def _faults(rule: dict[str, Any], value: Any) -> Iterator[str]:
    kinds = [rule["type"]] if isinstance(rule.get("type"), str) else rule.get("type")
    if kinds and not any(_is(kind, value) for kind in kinds):
        yield f"is not of type {' or '.join(kinds)}"
    options = [rule["const"]] if "const" in rule else rule.get("enum")
    if options and value not in options:
        yield f'"{excerpt(str(value))}" is not one of {", ".join(options)}'
    if "pattern" in rule and isinstance(value, str) and not re.fullmatch(rule["pattern"], value):
        yield f'"{excerpt(value)}" does not match "{rule["pattern"]}"'
    for keyword in rule.keys() & _BOUNDS.keys():
        kind, breaks, words = _BOUNDS[keyword]
        if _is(kind, value) and breaks(value if kind == "number" else len(value), rule[keyword]):
            yield words.format(rule[keyword])
