"""Validation against the JSON Schemas in schemas/. Only this module knows the validator."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from zoo.errors import Problem, excerpt, path_of
from zoo.paths import resource_dir

if TYPE_CHECKING:
    import jsonschema_rs

SchemaName = Literal["benchmark_output", "submission", "cases"]


def load(name: SchemaName) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((resource_dir("schemas") / f"{name}.json").read_bytes())
    return schema


@cache
def validator_available() -> bool:
    """False on a bare GPU host, where the runner leaves validation to the server."""
    return find_spec("jsonschema_rs") is not None


def problems(name: SchemaName, value: Any) -> Iterator[Problem]:
    """Each way in which a value breaks the schema; none where there is no validator."""
    if not validator_available() or _validator(name).is_valid(value):
        return
    for error in _validator(name).iter_errors(value):
        yield from _explain(error)


@cache
def _validator(name: SchemaName) -> "jsonschema_rs.Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for(load(name), validate_formats=True, mask="the value")


def _explain(error: "jsonschema_rs.ValidationError") -> Iterator[Problem]:
    from jsonschema_rs import ValidationErrorKind as Kind

    path, kind = error.instance_path, error.kind
    if isinstance(kind, Kind.Required):
        yield Problem(path_of([*path, str(kind.property)]), "is required")
    elif isinstance(kind, Kind.AdditionalProperties):
        for key in kind.unexpected:
            yield Problem(path_of([*path, key]), "is not a known field")
    elif isinstance(kind, Kind.Enum):
        options = ", ".join(map(str, kind.options))
        yield Problem(path_of(path), f"{_shown(error.instance)} is not one of {options}")
    else:
        yield Problem(path_of(path), error.message.replace("the value", _shown(error.instance), 1))


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "the object" if isinstance(value, dict) else "the list"
    return excerpt(json.dumps(value, ensure_ascii=False))
