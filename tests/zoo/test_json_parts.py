import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.payloads import case_payload, payload
from zoo import documents, json_parts, json_scan, schema, strict_json
from zoo.errors import InputError
from zoo.json_parts import LongList, parse_in_parts

TEXT = st.text('[]{},"\\: aé', max_size=6) | st.just("cases")
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
LISTED = st.fixed_dictionaries({"a": VALUES, "cases": st.lists(VALUES, max_size=5), "z": VALUES})
MEBIBYTE = 2**20


def in_tiny_parts(text):
    """Every offset is then near a boundary."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_scan, "_CHUNK_BYTES", 7)
        patch.setattr(json_parts, "_BATCH_BYTES", 4)
        head, items = parse_in_parts(text, LongList("cases", 100, lambda *_: None))
        if listed := list(items):
            head["cases"] = listed
        return head


def outcome(parse, text):
    try:
        return parse(text)
    except InputError:
        return InputError


def with_cases(cases):
    return json.dumps(payload(cases="@")).replace('"@"', f"[{cases}]").encode()


def with_samples(samples):
    return json.dumps(case_payload(samples="@")).replace('"@"', f"[{samples}]")


@given(LISTED, st.sampled_from([None, 1]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_the_parts_make_up_the_whole(value, indent, encoding):
    text = json.dumps(value, indent=indent, ensure_ascii=False).encode(encoding)
    assert in_tiny_parts(text) == value


@pytest.mark.parametrize(
    ("item", "path"),
    [
        ('{"a": {"b": 1, "b": 2}}', "a.b"),
        ('{"a": 1, "a": "\\u003a"}', "a"),
        ('{"a": [1e999]}', "a[0]"),
        ('{"a": NaN}', "a"),
        ('{"a": "\\u0000"}', "a"),
        ('{"a": "\\ud800"}', "a"),
    ],
)
def test_the_quick_way_through_a_long_list_hides_no_fault(item, path):
    sound, faulty = in_tiny_parts(f'{{"cases": [{{"a": "b:c"}}, {item}]}}')["cases"]
    assert list(strict_json.problems(sound)) == []
    assert [problem.path for problem in strict_json.problems(faulty)] == [path]


def test_an_integer_past_64_bits_stays_exact():
    value = {"cases": [{"n": 2**64 + 1}, {"n": -(2**63) - 1}]}
    assert in_tiny_parts(json.dumps(value)) == value


@given(LISTED, st.data())
def test_damage_is_refused_exactly_when_the_parser_refuses_it(value, data):
    text = json.dumps(value)
    for at in data.draw(st.lists(st.integers(0, len(text)), min_size=4, max_size=4)):
        damaged = text[:at] + data.draw(st.sampled_from(['"', ",", "]", "}", ""])) + text[at + 1 :]
        assert outcome(in_tiny_parts, damaged) == outcome(strict_json.parse, damaged)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('{"cases": [\n1,\n 22222,\n  x]}', "line 4, column 3"),
        ('{"cases": [\n1,\n 22222], x}', "line 3, column 10"),
        ('{"cases": [\n11111,\n]}', "line 3"),
    ],
)
def test_a_syntax_error_keeps_its_place(text, place):
    with pytest.raises(InputError, match=place):
        in_tiny_parts(text)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda n: with_cases("{}," * n + "{}"), "cases: has more than the limit of 20,000"),
        (lambda n: with_cases(with_samples("1," * n + "1")), r"cases\[0\].samples: has more"),
        (lambda n: with_cases("[" + "{}," * n + "{}]"), r"cases\[0\]: holds more than"),
        (lambda n: with_cases("[" * n), r"cases\[0\]: is nested more than 32 deep"),
        (lambda n: b"[" + b"{}," * n + b"{}]", "holds more than the limit of 50,000 values"),
    ],
)
def test_input_past_a_limit_is_refused_before_it_is_built(make, message):
    body = make(4 * MEBIBYTE)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            documents.read(body)
        # Parsed, these would take 300 MiB.
        assert tracemalloc.get_traced_memory()[1] < 32 * MEBIBYTE
    finally:
        tracemalloc.stop()


def test_the_limits_themselves_are_allowed():
    cases = [case_payload(f"c{index}") for index in range(documents.MAX_CASES)]
    cases[-1]["samples"] = [1.5] * documents.MAX_SAMPLES
    read = documents.read(json.dumps(payload(cases=cases)))
    assert (len(read.cases), len(read.cases[-1].samples)) == (20_000, 10_000)


def test_any_json_with_millions_of_containers_is_refused_unparsed():
    with pytest.raises(InputError, match="more than 1,000,000 objects and lists"):
        strict_json.parse(b"[" + b"{}," * MEBIBYTE + b"{}]")
    assert strict_json.parse(json.dumps(["{}," * MEBIBYTE]))


def test_only_the_first_of_very_many_schema_errors_are_built():
    problems = list(schema.problems("submission", payload(cases=[{}] * 10_000)))
    assert problems[0].path == "cases[0].test_case_id"
    assert len(problems) < 2000
