import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from leaderboard import moderation
from leaderboard.alerts.models import Alert
from leaderboard.models import Token
from leaderboard.models.tokens import account_named
from tests.leaderboard.alerts.runs import FAILS, commit_of


@pytest.fixture
def alert(trunk):
    trunk.repeat(6, {"a": 1, "b": 2}, analyse=False, environment={"driver": "550", "cuda": "12"})
    trunk.repeat(2, {"a": 1.2, "b": FAILS}, environment={"driver": "<b>570", "cuda": "12"})
    return Alert.objects.get()


def answer(client, alert, body):
    return client.post(f"/api/v1/alerts/{alert.pk}/", body, "application/json")


def test_an_alert_lists_its_cases_commit_range_and_environment(alert, trunk, client):
    [found] = client.get("/api/v1/alerts/").json()["results"]
    assert found == client.get(f"/api/v1/alerts/{alert.pk}/").json()
    assert (found["previous_submission"], found["submission"]) == (
        trunk.runs[5].pk,
        trunk.runs[6].pk,
    )
    assert found["commit_range"] == {"last_good": commit_of(5), "first_bad": commit_of(6)}
    assert found["environment_changes"] == [{"name": "driver", "before": "550", "after": "<b>570"}]
    assert [(c["case"], c["verdict"], c["ratio"], c["reason"]) for c in found["cases"]] == [
        ("b", "failed", None, "wrong at index 3"),
        ("a", "slower", pytest.approx(1.2, abs=0.02), ""),
    ]


@pytest.mark.parametrize("route", ["/api/v1/alerts/", "/alerts/"])
def test_lists_are_filtered(alert, client, route):
    def shows(**filters):
        return f"/alerts/{alert.pk}/" in client.get(route, filters).text

    assert shows(kernel="saxpy", device="sm_90", implementation="script", state="open")
    assert not any(shows(**{name: "other"}) for name in ("kernel", "device", "implementation"))
    assert not shows(state="muted")
    assert client.get(route, {"state": "closed"}).status_code == 400


@pytest.mark.parametrize("route", ["/api/v1/alerts/", "/alerts/"])
def test_more_alerts_take_no_more_queries(alert, trunk, client, route):
    def queries():
        with CaptureQueriesContext(connection) as made:
            assert client.get(route).status_code == 200
        return len(made)

    with_one = queries()
    for cases in ({"b": 2}, {"b": FAILS}) * 2:
        trunk.add(cases)
    assert (Alert.objects.count(), queries()) == (3, with_one)


def test_the_uploader_accepts_with_a_reason(alert, api):
    found = answer(api, alert, {"state": "accepted", "reason": "more exact"}).json()
    assert [found[name] for name in ("state", "reason", "decided_by")] == [
        "accepted",
        "more exact",
        "local",
    ]


@pytest.mark.parametrize(
    "body",
    [{"state": "muted"}, {"state": "muted", "reason": " "}, {"state": "gone"}, [], "{", "null"],
)
def test_a_bad_answer_changes_nothing(alert, api, body):
    assert answer(api, alert, body).status_code == 400
    assert Alert.objects.get().state == "open"


def test_only_owners_and_admins_may_answer(alert, client):
    body, page = {"state": "muted", "reason": "noisy"}, f"/alerts/{alert.pk}/answer/"
    other = account_named("other")
    theirs = Client(headers={"Authorization": f"Bearer {Token.objects.issue(other, 'tests')[1]}"})
    assert answer(client, alert, body).status_code == 401
    assert answer(theirs, alert, body).status_code == 403
    assert client.post(page, body).url.startswith("/login/")
    client.force_login(other)
    assert client.post(page, body).status_code == 403
    assert Alert.objects.get().state == "open"
    other.is_superuser = True
    other.save()
    assert answer(theirs, alert, body).json()["state"] == "muted"


def test_the_pages_keep_uploaded_text_as_text(alert, client):
    page = client.get(f"/alerts/{alert.pk}/").text
    assert "&lt;b&gt;570" in page
    assert "<b>" not in page
    assert f"alert #{alert.pk}" in client.get(f"/submissions/{alert.submission_id}/").text


def test_a_withdrawn_run_takes_its_alert_out_of_sight(alert, account, client):
    moderation.withdraw(alert.submission, account)
    for route in (f"/alerts/{alert.pk}/", f"/api/v1/alerts/{alert.pk}/", f"/alerts/{10**30}/"):
        assert client.get(route).status_code == 404
