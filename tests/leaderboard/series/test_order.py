"""Boards, charts and alerts go by the order of the commits, whenever those were run."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command

from leaderboard import moderation
from leaderboard.alerts import alerts
from leaderboard.alerts.analysis import analyse_changes
from leaderboard.ingest.upload import ingest
from leaderboard.models import Board, Case, Submission
from leaderboard.series.points import read_series
from tests.conftest import SAMPLES_DIR
from tests.leaderboard.alerts.runs import Trunk, commit_of
from tests.leaderboard.boards import FAILED, entry, ranking, run
from tests.leaderboard.pages.reading import chart, get

pytestmark = pytest.mark.django_db
FAULTS = SAMPLES_DIR / "inputs/faults"


def commit(number, *, timed=True, **more):
    time = {"time": f"2025-06-{number:02}T12:00:00+02:00"} if timed else {}
    return {"id": commit_of(number), **time, **more}


def history(**choice):
    points = read_series(Board.objects.get(), Case.objects.get(kernel__name="saxpy"), **choice)
    return [int(point.commit_id[:7] or 0) for point in points]


def shown():
    return int(ranking().entries[0].commit_id[:7])


def test_running_the_commits_in_between_moves_the_alert_and_not_the_board():
    trunk = Trunk()

    def measure(*numbers):
        for number in numbers:
            trunk.add({"a": 2 if number >= 6 else 1}, commit=commit(number))
        [alert] = alerts.listed()
        return alert.pk, int(alert.previous.commit_id[:7]), int(alert.submission.commit_id[:7])

    first, *span = measure(1, 2, 3, 4, 7, 8)
    assert span == [4, 7]
    assert measure(6) == (first, 4, 6)
    assert measure(5) == (first, 5, 6)
    assert (shown(), history()) == (8, [1, 2, 3, 4, 5, 6, 7, 8])


def test_an_old_commit_with_no_time_goes_back_to_the_place_that_it_has():
    trunk = Trunk()
    for number in [*range(1, 13), 2, 3]:
        trunk.add({"a": 0.1 if number < 7 else 0.05}, commit=commit(number, timed=False))
    assert (shown(), history()[:6], alerts.listed().count()) == (12, [1, 2, 2, 3, 3, 4], 0)


@pytest.mark.samples
def test_the_files_of_an_old_commit_that_was_run_again(account):
    for name in ("history", "rerun"):
        for line in (FAULTS / f"old_commit_{name}.jsonl").read_bytes().splitlines():
            ingest(line, account)
            analyse_changes()
    [only] = ranking("rerun").entries
    assert (only.commit_id[:2], only.score) == ("12", pytest.approx(50e-6, rel=0.02))
    assert not alerts.listed()


def test_an_abbreviated_id_and_another_accounts_run_name_the_same_commit(upload):
    for day in (1, 2):
        upload(**run("k", day, x=day), commit=commit(day, timed=False))
    upload(**run("k", 3, x=1), commit={"id": commit_of(1)[:9]})
    upload(by="bob", **run("other", 4, x=2), commit=commit(2, timed=False))
    upload(by="bob", **run("other", 5, x=1), commit=commit(1, timed=False))
    assert (entry("k").score, entry("other").score) == (2, 2)


def test_another_account_cannot_move_a_commit(upload):
    for day in (1, 2):
        upload(**run("k", day, x=day), commit=commit(day, timed=False))
    upload(
        by="bob", **run("k", 3, x=9), commit={"id": commit_of(2), "time": "2001-01-01T00:00:00Z"}
    )
    call_command("rebuild", verbosity=0)
    assert [each.score for each in ranking().entries] == [2, 9]


def test_uncommitted_code_and_runs_of_one_commit_go_by_when_they_ran(upload):
    upload(**run("k", 1, "v2", x=2), commit=commit(2))
    upload(**run("k", 3, "v2", x=FAILED), commit=commit(2))
    upload(**run("k", 2, "v2", x=2), commit=commit(2))
    assert entry("k").failed_cases == ("x",)
    upload(**run("k", 4, "edited", x=7), commit=commit(1, dirty=True))
    assert entry("k").score == 7


def test_the_commits_of_one_rebase_keep_their_order(upload):
    for day, sequence in enumerate([2, 0, 1], start=1):
        own = commit(1) | {"id": commit_of(sequence + 1), "sequence": sequence}
        upload(**run("k", day, x=1), commit=own)
    assert (shown(), history()) == (3, [1, 2, 3])


def test_a_time_that_comes_later_puts_the_commits_runs_in_their_place(post):
    post(**run("k", 1, x=1), commit=commit(5))
    [untimed] = post(**run("k", 2, x=1), commit=commit(2, timed=False))["warnings"]
    assert "it has no commit time" in untimed
    post(**run("k", 3, x=1), commit=commit(3, timed=False))
    assert shown() == 3
    query = "?commit_time=2025-06-03T12:00:00+02:00"
    again = post(query=query, **run("k", 3, x=1), commit=commit(3, timed=False))
    assert (again["status"], shown()) == (200, 2)
    [warning] = post(**run("k", 4, x=1), commit=commit(2))["warnings"]
    assert (shown(), history()) == (5, [2, 2, 3, 5])
    assert "It goes before submission" in warning


def test_a_run_dated_hours_ahead_hides_no_later_failure(post):
    def at(**offset):
        return {"ran_at": (datetime.now(UTC) + timedelta(**offset)).isoformat()}

    post(**run("k", x=1) | at(days=-1), commit={"id": "one"})
    ahead = post(**run("k", x=2) | at(hours=9), commit={"id": "two"})
    assert (entry("k").score, "dated ahead" in ahead["warnings"][0]) == (2, True)
    # This one had begun before the other was uploaded.
    post(**run("k", x=FAILED) | at(minutes=-5), commit={"id": "three"})
    analyse_changes()
    assert (entry("k").failed_cases, alerts.listed().get().failed_count) == (("x",), 1)
    call_command("rebuild", verbosity=0)
    assert entry("k").failed_cases == ("x",)


def test_a_commit_dated_ahead_goes_between_its_neighbours(post):
    post(**run("k", 1, x=1), commit=commit(1))
    ahead = commit(2) | {"time": "9999-12-31T23:59:59Z", "sequence": 9}
    [warning] = post(**run("k", 2, x=1), commit=ahead)["warnings"]
    assert ("commit is dated ahead" in warning, shown()) == (True, 2)
    post(**run("k", 3, x=1), commit=commit(3))
    post(**run("k", 4, x=1), commit=ahead)
    assert (shown(), history()) == (3, [1, 2, 2, 3])
    call_command("rebuild", verbosity=0)
    assert history() == [1, 2, 2, 3]


def test_a_later_upload_corrects_a_commits_time(upload):
    upload(**run("k", 1, x=1), commit=commit(1))
    upload(**run("k", 2, x=1), commit=commit(2) | {"time": "1970-01-01T00:00:05Z"})
    upload(**run("k", 3, x=1), commit=commit(2))
    assert (shown(), history()) == (2, [1, 2, 2])


def test_the_chart_draws_the_commits_in_order_and_nightly_repeats_apart(client, upload):
    for day, number in enumerate([1, 3, 3, 2, 1], start=1):
        upload(**run("k", day, x=number), commit=commit(number))
    [line] = chart(get(client, "/case/", kernel="saxpy", case="x"), "history")["series"]
    days = [(point[0] - line["points"][0][0]) / 86_400_000 for point in line["points"]]
    assert (days, [point[1] for point in line["points"]]) == ([0, 0, 1, 2, 3], [1, 1, 2, 3, 3])


def test_the_commits_details_are_shown_as_text(client, upload):
    stored = upload(commit=commit(1, subject="<b>Tile</b> it", author="Zoë", sequence=3))
    told = json.loads(get(client, f"/api/v1/submissions/{stored.pk}/"))
    details = [told[f"commit_{name}"] for name in ("time", "subject", "author")]
    assert details == ["2025-06-01T10:00:00Z", "<b>Tile</b> it", "Zoë"]
    assert "&lt;b&gt;Tile" in get(client, f"/submissions/{stored.pk}/")


@pytest.mark.parametrize("seed", range(3))
def test_any_history_is_the_same_after_a_rebuild(upload, seed):
    rng, stored = random.Random(seed), []
    for step in range(25):
        number = rng.randint(1, 6)
        own = commit(number, timed=rng.random() < 0.4, dirty=rng.random() < 0.15)
        cases = run("k", rng.randint(1, 28), f"v{number // 2}", x=step + 1)
        stored.append(upload(by=rng.choice(["local", "bob"]), **cases, commit=own))
        if step and rng.random() < 0.25:
            chosen = rng.choice(stored[1:])
            if chosen.withdrawn_at:
                moderation.reinstate(chosen)
            else:
                moderation.withdraw(chosen, chosen.account)
        expected = list(Submission.objects.active().in_order().values_list("pk", flat=True))
        for limit in (2, 100):
            points = read_series(Board.objects.get(), Case.objects.get(), limit=limit)
            assert [point.submission_id for point in points] == expected[-limit:]
    before = ranking().entries, history()
    Submission.objects.update(placed_at=datetime(2000, 1, 1, tzinfo=UTC))
    call_command("rebuild", verbosity=0)
    assert (ranking().entries, history()) == before
