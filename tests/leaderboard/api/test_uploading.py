import json
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.db.models import F
from django.test import Client

from leaderboard.api import submissions
from leaderboard.models import Kernel, RateWindow, Token
from tests.payloads import case_payload, payload

URL = "/api/v1/submissions/"


def post(client, body=None, query="", **extra):
    return client.post(URL + query, body or payload(), "application/json", **extra)


def test_an_upload_is_answered_with_its_page_and_a_repeat_with_the_same(api):
    first, again = post(api), post(api)
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json() == again.json()
    assert first.json().keys() == {"id", "url", "warnings"}
    assert api.get(first.json()["url"]).status_code == 200


def test_the_document_comes_back_as_uploaded_whatever_the_query(api):
    text = json.dumps(payload(runner_id="µ"), indent=3, ensure_ascii=False).encode()
    page = f"{URL}{post(api, text, '?implementation=mine').json()['id']}/"
    assert api.get(f"{page}document/").content == text
    assert api.get(page).json()["implementation"] == "mine"


def test_a_branchs_upload_links_to_its_comparison(api):
    base = post(api).json()["id"]
    answer = post(api, query="?branch=faster").json()
    assert answer["comparison_url"].endswith(f"/compare/?base={base}&new={answer['id']}")


def test_any_content_type_will_do(api):
    body = json.dumps(payload())
    assert api.post(URL, body, "application/x-www-form-urlencoded").status_code == 201


def test_bad_input_names_each_path_and_stores_nothing(api):
    cases = [case_payload("a", -1), case_payload("b", correctness="fine"), case_payload("a")]
    answer = post(api, payload(arch="", cases=cases))
    assert answer.status_code == 400
    assert [error["path"] for error in answer.json()["errors"]] == [
        "arch",
        "cases[0].metrics[0].value",
        "cases[1].correctness",
        "cases[2].test_case_id",
    ]
    assert not Kernel.objects.exists()


@pytest.mark.parametrize("body", [b" ", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 5000])
def test_what_is_no_document_gets_a_400(api, body):
    answer = post(api, body)
    assert (answer.status_code, list(answer.json())) == (400, ["errors"])


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic YTpi", "Bearer \xff"])
def test_writing_needs_a_token(db, header):
    answer = post(Client(), headers={"Authorization": header})
    assert (answer.status_code, answer["WWW-Authenticate"]) == (401, "Bearer")
    assert answer.json()["errors"][0]["message"]


def test_a_login_is_not_enough_to_write(admin_client):
    assert post(admin_client).status_code == 401


def test_a_disabled_accounts_token_is_refused(api, account):
    account.is_active = False
    account.save()
    assert post(api).status_code == 401


def test_a_token_is_stored_only_as_a_prefix_and_a_digest(token):
    assert token[12:] not in str(Token.objects.values().get())


def test_a_body_over_the_limit_is_refused_unread(api):
    answer = post(api, CONTENT_LENGTH=str(32 * 2**20 + 1))
    assert answer.status_code == 413
    assert "32 MiB" in answer.json()["errors"][0]["message"]


def test_the_rate_limit_is_for_one_token_and_one_minute(api, account, settings):
    settings.ZOO_UPLOADS_PER_MINUTE = 2
    answers = [post(api) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [201, 200, 429]
    assert 0 < int(answers[-1]["Retry-After"]) <= 60
    assert api.get(URL).status_code == 200
    other = {"Authorization": f"Bearer {Token.objects.issue(account, 'other')[1]}"}
    assert post(api, headers=other).status_code == 200
    RateWindow.objects.update(ends_at=F("ends_at") - timedelta(minutes=1))
    assert post(api).status_code == 200


def test_a_failing_database_asks_for_a_retry(api, monkeypatch):
    def fail(*_):
        raise OperationalError("database or disk is full")

    monkeypatch.setattr(submissions, "ingest", fail)
    answer = post(api)
    assert (answer.status_code, answer["Retry-After"]) == (503, "5")


def test_a_missing_final_slash_does_not_turn_an_upload_into_a_get(api):
    answer = api.post(URL.rstrip("/"), payload(), "application/json")
    assert (answer.status_code, answer["Location"]) == (308, URL)
