"""What becomes of an alert after it is raised."""

from leaderboard import moderation
from leaderboard.alerts.analysis import analyse_changes
from leaderboard.alerts.models import Alert, State
from leaderboard.alerts.states import decide
from tests.leaderboard.alerts.runs import FAILS, SKIPPED
from tests.leaderboard.pages.reading import answer, get, plain

GOOD = {"a": 1, "b": 2}


def states():
    return list(Alert.objects.order_by("pk").values_list("state", flat=True))


def test_a_failure_is_fixed_once_all_its_cases_have_passed_again(trunk, client, account):
    trunk.add(GOOD)
    alert = trunk.add({"a": FAILS, "b": FAILS}).alert
    trunk.add({"a": 1, "b": SKIPPED})
    trunk.add(GOOD, commit={"branch": "try"})
    assert states() == ["open"]
    mending = trunk.add({"b": 2}, commit={"subject": "Mend b"})
    assert (states(), Alert.objects.get().fixed_in) == (["fixed"], mending)
    assert "Its cases pass again: 0000004ccccc Mend b" in plain(get(client, f"/alerts/{alert.pk}/"))
    moderation.withdraw(mending, account)
    analyse_changes()
    assert states() == ["open"]


def test_a_failure_that_comes_back_is_a_new_alert_and_an_answer_stands(trunk, account, api):
    for cases in (GOOD, {"a": FAILS}, GOOD, {"a": FAILS}):
        trunk.add(cases)
    first, second = Alert.objects.order_by("pk")
    decide(second, account, State.ACCEPTED, "known")
    trunk.add(GOOD)
    assert states() == ["fixed", "accepted"]
    chosen = api.post(f"/api/v1/alerts/{first.pk}/", {"state": "fixed"}, "application/json")
    assert chosen.status_code == 400


def test_reopening_a_muted_alert_frees_those_that_it_silenced(trunk, account):
    first = trunk.step().alert
    decide(first, account, State.MUTED, "noisy")
    trunk.repeat(4, {"a": 1.2, "b": 2})
    trunk.repeat(3, {"a": 1.5, "b": 2})
    assert states() == ["muted", "muted"]
    decide(first, account, State.OPEN, "")
    assert states() == ["open", "open"]


def test_muting_silences_the_later_alerts_that_are_there_already(trunk, account):
    for level in (1, 1.2, 1.5, 2):
        trunk.repeat(6, {"a": level}, analyse=False)
    analyse_changes()
    decide(Alert.objects.order_by("submission")[1], account, State.MUTED, "noisy")
    assert [alert.state for alert in Alert.objects.order_by("submission")] == [
        "open",
        "muted",
        "muted",
    ]


def test_a_drift_has_a_total_that_starts_again_after_a_recovery(trunk, client):
    for level in (1, 1.5, 1, 1.1, 1.21, 1.331):
        trunk.repeat(6, {"a": level, "b": 2}, analyse=False)
    analyse_changes()
    spike, *drift = Alert.objects.order_by("submission")
    assert len(drift) == 3
    assert "drift" not in get(client, f"/alerts/{spike.pk}/")
    assert "3 alerts add up to 33." in plain(get(client, f"/alerts/{drift[1].pk}/"))
    assert get(client, "/alerts/").count("a drift: 3 alerts add up to 33.") == 3


def test_the_list_names_commits_and_says_what_a_filter_hides(trunk, client):
    trunk.step(commit={"subject": "Tile by 32", "author": "Ada"})
    assert "Tile by 32, Ada" in get(client, "/alerts/", device="SM_9", implementation="scr")
    page = get(client, "/alerts/", implementation="other")
    assert answer(page) == "No open alert matches these filters. In all there is 1."
