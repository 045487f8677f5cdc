"""The limits on a document, and the faults that only a strict reading finds."""

import json
import tracemalloc

import pytest

from tests.payloads import case_payload, payload
from zoo import documents, validation
from zoo.errors import MAX_PROBLEMS, InputError

MEBIBYTE = 2**20


def with_cases(cases):
    return json.dumps(payload(cases="@")).replace('"@"', f"[{cases}]").encode()


def case_with(field, text):
    return json.dumps(case_payload(**{field: "@"})).replace('"@"', text)


def after_many_cases(case):
    many = (json.dumps(case_payload(f"c{index}")) for index in range(1000))
    return with_cases(",".join([*many, case]))


@pytest.mark.parametrize(
    ("axes", "path"),
    [
        ('{"a": 1, "a": "\\u003a"}', "a"),
        ('{"a": 1e999}', "a"),
        ('{"a": NaN}', "a"),
        ('{"a": "\\u0000"}', "a"),
        ('{"a": "\\ud800"}', "a"),
    ],
)
def test_a_fault_at_the_end_of_a_long_list_is_found(axes, path):
    with pytest.raises(InputError) as refusal:
        documents.read(after_many_cases(case_with("axes", axes)))
    assert [problem.path for problem in refusal.value.problems] == [f"cases[1000].axes.{path}"]


def test_a_key_that_is_repeated_beside_the_cases_is_refused():
    with pytest.raises(InputError, match="arch: is a duplicate key"):
        documents.read(json.dumps(payload()).replace("{", '{"arch": "other", ', 1))


def test_an_integer_past_64_bits_stays_exact():
    read = documents.read(after_many_cases(case_with("axes", f'{{"n": {2**64 + 1}}}')))
    assert read.cases[-1].axes == {"n": 2**64 + 1}


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('{"cases": [\n1,\n 22222,\n  x]}', "line 4, column 3"),
        ('{"cases": [\n1,\n 22222], x}', "line 3, column 10"),
    ],
)
def test_a_syntax_error_keeps_its_place(text, place):
    with pytest.raises(InputError, match=place):
        documents.read(text)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda n: with_cases("{}," * n + "{}"), "cases: has more than the limit of 20,000"),
        (
            lambda n: with_cases(case_with("samples", f"[{'1,' * n}1]")),
            r"cases\[0\].samples: has more than the limit of 10,000",
        ),
        (lambda n: with_cases("[" + "{}," * n + "{}]"), r"cases\[0\]: holds more than"),
        (lambda n: with_cases("[" * n), "is nested more than 32 deep"),
        (lambda n: b"[" + b"{}," * n + b"{}]", "holds more than the limit of 50,000 values"),
    ],
)
@pytest.mark.parametrize("count", [60_000, MEBIBYTE])
def test_input_past_a_limit_is_refused(make, message, count):
    with pytest.raises(InputError, match=message):
        documents.read(make(count))


@pytest.mark.parametrize("item", ["[" * 30 + "]" * 30, '{"":' * 30 + "0" + "}" * 30])
def test_a_document_that_would_fill_the_memory_is_refused_unparsed(item):
    body = with_cases(",".join([item] * 100_000))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="more than 1,500,000 objects and lists"):
            documents.read(body)
        # Parsed, these would take 250 MiB and more.
        assert tracemalloc.get_traced_memory()[1] < 128 * MEBIBYTE
    finally:
        tracemalloc.stop()


def test_the_limits_themselves_are_allowed():
    cases = [case_payload(f"c{index}") for index in range(documents.MAX_CASES)]
    cases[-1]["samples"] = [1.5] * documents.MAX_SAMPLES
    read = documents.read(json.dumps(payload(cases=cases)))
    assert (len(read.cases), len(read.cases[-1].samples)) == (20_000, 10_000)


def test_a_document_may_be_filled_with_metrics():
    metrics = '{"name":"a","value":1},' * (32 * MEBIBYTE // 23)
    assert metrics.count("{") < validation.MAX_CONTAINERS


def test_other_json_with_millions_of_containers_is_refused_unparsed():
    with pytest.raises(InputError, match="more than 1,500,000 objects and lists"):
        validation.parse(b"[" + b"{}," * 2 * MEBIBYTE + b"{}]")
    assert validation.parse(json.dumps(['\\"{},' * 2 * MEBIBYTE]))


def test_only_the_first_of_very_many_schema_errors_are_built():
    with pytest.raises(InputError) as refusal:
        documents.accept(payload(cases=[{}] * 10_000))
    assert refusal.value.problems[0].path == "cases[0].test_case_id"
    assert len(refusal.value.problems) == MAX_PROBLEMS
