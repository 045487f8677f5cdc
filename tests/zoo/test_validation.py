import json

import jsonschema_rs
import numpy as np
import pytest

from tests.zoo.test_documents import EXTENDED
from zoo import validation
from zoo.catalog import BUNDLED
from zoo.errors import InputError, path_of

ODD = (None, True, -1, 2.0, 2.5, 2**60, "", "a b", "a\n", "cycle", [], [0] * 9, {}, {"odd": 1})


def damaged(value):
    """Every copy of a value in which one part is replaced or removed."""
    yield from ODD
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: odd} for odd in damaged(item))
    elif isinstance(value, list) and value:
        yield from ([odd] for odd in damaged(value[0]))


def places_by_the_library(validator, value):
    kinds = jsonschema_rs.ValidationErrorKind
    for error in validator.iter_errors(value):
        if isinstance(error.kind, kinds.Required):
            yield path_of([*error.instance_path, error.kind.property])
        elif isinstance(error.kind, kinds.AdditionalProperties):
            yield from (path_of([*error.instance_path, key]) for key in error.kind.unexpected)
        else:
            yield path_of(error.instance_path)


def assert_agreement(name, values):
    validator = jsonschema_rs.validator_for(validation.load_schema(name), validate_formats=True)
    for value in values:
        found = {problem.path for problem in validation.problems(value, name)}
        assert found == set(places_by_the_library(validator, value)), value


def test_a_case_file_has_its_faults_where_a_json_schema_library_finds_them():
    by_kinds = {}
    for path in sorted(BUNDLED.glob("*/cases.json")):
        for case in json.loads(path.read_bytes())["cases"]:
            by_kinds |= {tensor["data"]["kind"]: case for tensor in case["inputs"].values()}
    assert len(by_kinds) > 5
    for case in by_kinds.values():
        assert_agreement("cases", damaged({"cases": [case]}))


@pytest.mark.parametrize("name", ["submission", "benchmark_output"])
def test_a_document_has_its_faults_where_a_json_schema_library_finds_them(name):
    days = ("2026-01-31T", "2026-01-31t", "2026-01-31 ", "2026-02-30T", "20260131T", "٢026-01-31T")
    times = ("09:30:00Z", "09:30:00.5z", "09:30:00", "09:30Z", "24:00:00Z", "23:59:60Z")
    dates = [day + time for day in days for time in (*times, "09:30:00+01:00", "09:30:00+0100")]
    assert_agreement(name, [*damaged(EXTENDED), *(EXTENDED | {"ran_at": each} for each in dates)])


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"arch": 9}, 'arch: 9 is not of type "string"'),
        ({"arch": ""}, 'arch: "" is too short: it needs 1 or more characters'),
        ({"commit": {"sequence": -1}}, "commit.sequence: -1 is less than the minimum of 0"),
        ({"device": {"name": "a", "kind": "gpu"}}, '"gpu" is not one of cpu, cuda, emulated'),
        ({"ran_at": "today"}, 'ran_at: "today" is not a time like 2026-01-31T09:30:00Z'),
        ({"arch": b"sm_90"}, "arch: is a bytes, which JSON cannot hold"),
        ({"commit": {"sequence": np.float64("nan")}}, "commit.sequence: is NaN"),
    ],
)
def test_a_fault_is_told_with_its_place_and_its_value(fields, said):
    [problem] = validation.problems(EXTENDED | fields, "submission")
    assert said in str(problem)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"a": {"b": 1, "b": 2}}', r"a\.b: is a duplicate key"),
        ('{"a": [1.5, 1e999]}', r"a\[1\]: is NaN, infinite"),
        ('{"\\u0000": 1}', "NUL character or a lone surrogate in its name"),
        ("[" * 33 + "]" * 33, "nested more than 32 deep"),
    ],
)
def test_what_cannot_be_stored_is_refused_with_no_schema_too(text, said):
    with pytest.raises(InputError, match=said):
        validation.loads(text)
