"""Generated requests: nothing may end in a 500, and answers must match the OpenAPI schema."""

import json

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from leaderboard.models import Submission
from tests.payloads import case_payload, payload
from zoo.text import visible

URL = "/api/v1/submissions/"


@pytest.fixture
def application(db):
    # As Django's own test client does, since the test's transaction must stay open.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield WSGIHandler()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def test_every_route_survives_schemathesis(application, token, upload):
    stored = upload()
    known = {"kernel": "saxpy", "case": "small", "device": "sm_90", "submission_id": stored.pk}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", application)
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) >= 10
    for operation in operations:

        @settings(max_examples=12, suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(), st.booleans())
        def check(case, names_what_exists):
            # Random names would seldom get past a 404.
            for given_values in (case.query, case.path_parameters) if names_what_exists else ():
                for name in known.keys() & (given_values or {}).keys():
                    given_values[name] = known[name]
            case.call_and_validate(headers={"Authorization": f"Bearer {token}"}, checks=checks)

        check()


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
SIZE = st.floats(min_value=0, allow_infinity=False) | st.integers(0, 10**30)
POSITIVE = SIZE.filter(bool)
METRIC = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["time_s", "latency", "gbps", "sample_count", "noise"]) | TEXT,
        "value": SIZE.filter(lambda value: value < 1e290),
    },
    optional={"hint": st.sampled_from(["duration", "byte_rate", "item_rate", "percentage"])},
)
CASE = st.fixed_dictionaries(
    {
        "test_case_id": st.sampled_from("abc"),
        "correctness": st.sampled_from(["passed", "passed", "failed", "skipped"]),
        "accept": st.sampled_from([True, True, False]),
        "accept_reason": TEXT,
        "error": st.none() | TEXT,
        "metrics": st.lists(METRIC, min_size=1, max_size=3),
    },
    optional={
        "samples": st.lists(POSITIVE, max_size=7),
        "fingerprint": TEXT,
        "axes": st.dictionaries(TEXT, TEXT | SIZE, max_size=2),
    },
)
SOUND = st.builds(
    payload,
    # It names the implementation here, and a name that shows nothing is refused.
    runner_id=TEXT.filter(visible),
    ran_at=st.sampled_from(
        ["0001-01-01T00:00:00Z", "1969-12-31t23:59:60z", "2026-01-01T00:00:00Z"]
    ),
    device=st.fixed_dictionaries({"name": st.just("GPU")}, optional={"peak_bytes_per_s": POSITIVE}),
    cases=st.lists(CASE, max_size=3, unique_by=lambda case: case["test_case_id"]),
)


def test_any_sound_documents_upload_and_can_be_read(api):
    @settings(max_examples=40)
    @given(st.lists(SOUND, min_size=1, max_size=2))
    def check(documents):
        with transaction.atomic():
            for document in documents:
                answer = api.post(URL, document, "application/json")
                assert answer.status_code in (200, 201), answer.content
            board = api.get("/api/v1/leaderboard/?kernel=saxpy")
            assert board.json()["entries"]
            for page in (f"{URL}{answer.json()['id']}/", answer.json()["url"], board.json()["url"]):
                assert api.get(page).status_code == 200
            transaction.set_rollback(True)

    check()


def test_a_damaged_document_is_stored_whole_or_refused(api):
    sound = json.dumps(payload(cases=[case_payload(samples=[1, 2], axes={"n": 1})])).encode()
    damage = st.sampled_from([b"\\u0000", b"\\ud800", b"e999", b"-", b"NaN", b"[", b'"', b""])

    @settings(max_examples=150)
    @given(st.integers(0, len(sound)), st.integers(0, 6), damage | st.binary(max_size=3))
    def check(at, cut, inserted):
        before = Submission.objects.count()
        answer = api.post(URL, sound[:at] + inserted + sound[at + cut :], "application/json")
        assert answer.status_code in (200, 201, 400)
        assert Submission.objects.count() - before == (answer.status_code == 201)

    check()
