import json

import pytest

from tests.payloads import case_payload, payload, submission
from zoo import documents, validation
from zoo.errors import InputError
from zoo.results import Status

EXTENDED = payload(
    implementation={"name": "tiled", "source_hash": "abc", "source": {"tiled.py": "pass\n"}},
    device={"name": "Test GPU", "peak_bytes_per_s": 1e12, "properties": {"sms": 8}},
    commit={"id": "1234", "branch": "work", "dirty": False},
    timing="events",
    environment={"driver": "1.0"},
    cases=[
        case_payload(
            correctness_detail={"max_abs_err": 0.0},
            metrics=[{"name": "time_s", "value": 1e-3, "hint": "duration"}],
            samples=[1e-3, 2e-3],
            label="small <1>",
            axes={"n": 4},
            fingerprint="f00",
        )
    ],
)


def refused_paths(document):
    with pytest.raises(InputError) as caught:
        documents.read(document if isinstance(document, str) else json.dumps(document))
    return {problem.path for problem in caught.value.problems}


def test_a_document_survives_the_round_trip():
    assert documents.to_document(documents.accept(EXTENDED)) == EXTENDED


def test_the_strict_form_follows_the_base_schema():
    strict = documents.to_document(documents.accept(EXTENDED), strict=True)
    assert list(validation.problems(EXTENDED, "benchmark_output"))
    assert not list(validation.problems(strict, "benchmark_output"))


def test_a_base_document_is_named_by_its_runner_and_architecture():
    plain = submission()
    assert (plain.implementation.name, plain.device.name) == ("script", "sm_90")
    assert plain.timing == "unspecified"


@pytest.mark.parametrize(
    ("correctness", "accept", "status"),
    [
        ("passed", True, Status.PASSED),
        ("passed", False, Status.NOT_ACCEPTED),
        ("failed", True, Status.FAILED),
        ("skipped", True, Status.UNCHECKED),
        ("skipped", False, Status.SKIPPED),
    ],
)
def test_status_follows_correctness_and_accept(correctness, accept, status):
    [case] = submission(cases=[case_payload(correctness=correctness, accept=accept)]).cases
    assert case.status is status


@pytest.mark.parametrize(
    ("overrides", "paths"),
    [
        ({"arch": 3, "colour": "red"}, {"arch", "colour"}),
        ({"overall": {"accept": True}}, {"overall.accept_reason", "overall.build_ok"}),
        ({"kernel_id": "a/../b"}, {"kernel_id"}),
        ({"ran_at": "9000-01-01T00:00:00Z"}, {"ran_at"}),
        ({"ran_at": "0000-01-01T00:00:00Z"}, {"ran_at"}),
        ({"runner_id": "a\x00"}, {"runner_id"}),
        ({"runner_id": "\ud800"}, {"runner_id"}),
        ({"cases": [case_payload(), case_payload()]}, {"cases[1].test_case_id"}),
        ({"cases": [case_payload(time_s=-1)]}, {"cases[0].metrics[0].value"}),
        ({"cases": [case_payload(time_s=float("nan"))]}, {"cases[0].metrics[0].value"}),
        ({"cases": [case_payload(time_s=10**400)]}, {"cases[0].metrics[0].value"}),
        ({"cases": [case_payload(samples=[1, 0])]}, {"cases[0].samples[1]"}),
    ],
)
def test_each_fault_is_refused_with_its_path(overrides, paths):
    assert refused_paths(payload(**overrides)) == paths


def test_a_duplicate_key_is_refused_with_its_path():
    text = json.dumps(payload()).replace('"error": null', '"error": null, "error": "x"')
    assert refused_paths(text) == {"cases[0].error"}


def test_a_leap_second_is_a_time():
    assert submission(ran_at="2016-12-31T23:59:60Z").ran_at.second == 59


def test_the_digest_ignores_order_and_spelling_but_not_values():
    one, two = case_payload("one", 1), case_payload("two", 2)
    first = documents.digest(submission(cases=[one, two]))
    respelt = submission(cases=[two, case_payload("one", 1.0)], ran_at="2026-01-02T04:04:05+01:00")
    assert documents.digest(respelt) == first
    assert documents.digest(submission(cases=[one, case_payload("two", 3)])) != first


@pytest.mark.parametrize("dated", [True, False])
def test_the_time_of_an_import_counts_only_if_the_file_gave_it(dated):
    imported = {"format": "benchdnn", "sha256": "abc", "dated": dated}
    digests = {
        documents.digest(submission(imported=imported, ran_at=f"2026-01-0{day}T00:00:00Z"))
        for day in (1, 2)
    }
    assert len(digests) == (2 if dated else 1)


def test_digests_never_change():
    """Servers have stored them, and would store a repeat again under a new one."""
    stored = "915380cd5dafb24d78551db71674c3d7a1776738b18cae67dda0d516c8917dd1"
    assert documents.digest(documents.accept(EXTENDED)) == stored
