"""Validation against the JSON Schemas in schemas/. Only this module knows the validator."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from zoo.errors import MAX_PROBLEMS, Problem, excerpt, path_of
from zoo.paths import resource_dir
from zoo.validation import plain_schema

if TYPE_CHECKING:
    import jsonschema_rs

SchemaName = Literal["benchmark_output", "submission", "cases"]
_Path = tuple[str | int, ...]


def load(name: SchemaName) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((resource_dir("schemas") / f"{name}.json").read_bytes())
    return schema


@cache
def validator_available() -> bool:
    """False on a bare GPU host, where a plainer check stands in."""
    return find_spec("jsonschema_rs") is not None


def problems(name: SchemaName, value: Any) -> Iterator[Problem]:
    """Ways in which a value breaks the schema."""
    return _problems(name, False, value, ())


def case_problems(case: Any, index: int) -> Iterator[Problem]:
    """The same for one of a submission's cases."""
    return _problems("submission", True, case, ("cases", index))


def _problems(name: SchemaName, is_case: bool, value: Any, at: _Path) -> Iterator[Problem]:
    if not validator_available():
        yield from plain_schema.problems(_rules(name, is_case), value, at)
        return
    if (validator := _validator(name, is_case)).is_valid(value):
        return
    # The validator builds all its errors before it gives the first, at a kilobyte each. So it
    # is shown the shortest beginnings of the lists that are at fault.
    length = 2 * MAX_PROBLEMS
    while validator.is_valid(shortened := _shorten(value, length)):
        length *= 2
    for error in validator.iter_errors(shortened):
        yield from _explain(error, at)


def _shorten(value: Any, length: int) -> Any:
    if isinstance(value, dict):
        return {key: _shorten(item, length) for key, item in value.items()}
    if isinstance(value, list):
        return [_shorten(item, length) for item in value[:length]]
    return value


@cache
def _rules(name: SchemaName, is_case: bool) -> Any:
    return load(name)["properties"]["cases"]["items"] if is_case else load(name)


@cache
def _validator(name: SchemaName, is_case: bool) -> "jsonschema_rs.Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for(
        _rules(name, is_case), validate_formats=True, mask="the value"
    )


def _explain(error: "jsonschema_rs.ValidationError", at: _Path) -> Iterator[Problem]:
    from jsonschema_rs import ValidationErrorKind as Kind

    path, kind = [*at, *error.instance_path], error.kind
    if isinstance(kind, Kind.Required):
        yield Problem(path_of([*path, str(kind.property)]), "is required")
    elif isinstance(kind, Kind.AdditionalProperties):
        for key in kind.unexpected:
            yield Problem(path_of([*path, key]), "is not a known field")
    elif isinstance(kind, Kind.Format) and kind.format == "date-time":
        example = "2026-01-31T09:30:00Z or 2026-01-31T10:30:00+01:00"
        yield Problem(path_of(path), f"{_shown(error.instance)} is not a time like {example}")
    elif isinstance(kind, Kind.Enum):
        options = ", ".join(map(str, kind.options))
        yield Problem(path_of(path), f"{_shown(error.instance)} is not one of {options}")
    else:
        yield Problem(path_of(path), error.message.replace("the value", _shown(error.instance), 1))


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "the object" if isinstance(value, dict) else "the list"
    if isinstance(value, str) and len(value) > 1000:
        value = value[:500] + value[-500:]
    return excerpt(json.dumps(value, ensure_ascii=False))
