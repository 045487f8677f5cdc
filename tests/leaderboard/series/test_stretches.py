import random
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command

from leaderboard import moderation
from leaderboard.models import Board, Case, Device, Result, Stretch, Submission
from leaderboard.scheduler.periodic import run_chores
from leaderboard.series import stretches
from leaderboard.series.reading import read_series
from tests.leaderboard.boards import FAILED, SKIPPED, run

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _short_stretches(monkeypatch):
    monkeypatch.setattr(stretches, "RUNS_IN_STRETCH", 3)


def values(case="x", device="sm_90", **choice):
    board = Board.objects.get(device__name=device)
    return [point.value for point in read_series(board, Case.objects.get(name=case), **choice)]


def upload_days(upload, days, **overrides):
    return [upload(**run("a", day, x=day) | overrides) for day in days]


def from_the_rows(case, branch, implementation):
    results = Result.objects.filter(
        case=case, submission__withdrawn_at=None, submission__branch__in=["", branch or ""]
    ).order_by("submission__ran_at", "submission_id")
    return [
        (
            *(run.ran_at, run.pk, run.entry_id, run.source_hash, run.commit_id, run.branch),
            *(run.dirty, r.status, r.counts, r.held, r.value, r.noise, r.reason),
        )
        for r in results.select_related("submission__entry")
        if implementation in (None, (run := r.submission).entry.implementation)
    ]


@pytest.mark.parametrize("seed", range(2))
def test_a_series_is_the_same_however_far_it_is_packed(upload, account, seed):
    rng, stored = random.Random(seed), []
    for step in range(70):
        outcomes = [step + 1.0, {"samples": [1, 2, 3, 4, 5 + step]}, 0.0, FAILED, SKIPPED]
        cases = {"x": rng.choice(outcomes)} if step == 0 or rng.random() < 0.8 else {}
        cases |= {"rare": 1.0} if step == 0 or not cases else {}
        # Out of order, and often at the same time.
        moment = START + timedelta(
            hours=step // 8 - rng.choice([0, 0, 0, 5]), microseconds=step % 2
        )
        commit = {"id": f'"{step}µ\n', "dirty": rng.random() < 0.2}
        commit |= {"branch": "topic"} if rng.random() < 0.2 else {}
        own = run(rng.choice("aab"), version=f"v{step // 9}", **cases)
        stored.append(upload(**own | {"ran_at": moment.isoformat(), "commit": commit}))
        if rng.random() < 0.15:
            chosen = rng.choice(stored)
            if chosen.withdrawn_at:
                moderation.reinstate(chosen)
            else:
                moderation.withdraw(chosen, account)
        if rng.random() < 0.3:
            stretches.pack_history()
        case = Case.objects.get(name=rng.choice(["x", "x", "rare"]))
        choice = {"branch": rng.choice([None, "topic"]), "implementation": rng.choice([None, "b"])}
        expected = from_the_rows(case, **choice)
        for limit in (1, 4, 1000):
            found = read_series(Board.objects.get(), case, limit=limit, **choice)
            assert [(point.ran_at, *point[2:-2]) for point in found] == expected[-limit:]
    assert Stretch.objects.count() > 5


def test_packed_runs_are_not_read_from_their_rows(upload):
    upload_days(upload, range(1, 8))
    run_chores()
    assert not stretches.pending_boards()
    Result.objects.update(value=0.5)
    assert values() == [1, 2, 3, 4, 5, 6, 0.5]


def test_rebuild_replaces_a_stretch_that_was_damaged(upload):
    upload_days(upload, range(1, 4))
    Result.objects.update(value=0.5)
    run_chores()
    call_command("rebuild", kernel="saxpy")
    assert values() == [1, 2, 3]
    run_chores()
    assert (Stretch.objects.count(), values()) == (1, [1, 2, 3])


def test_a_run_withdrawn_while_it_is_being_packed_stays_out(upload, account, monkeypatch):
    runs = upload_days(upload, range(1, 5))
    read = stretches._results_by_case

    def read_then_withdraw(ids):
        results = read(ids)
        moderation.withdraw(runs[1], account)
        return results

    monkeypatch.setattr(stretches, "_results_by_case", read_then_withdraw)
    stretches.pack_history()
    assert (Stretch.objects.get().last_id, values()) == (runs[3].pk, [1, 3, 4])


def test_packed_runs_follow_an_alias_and_a_new_default_branch(upload):
    upload_days(upload, (1, 3, 5), device={"name": "other"})
    upload_days(upload, (2, 4, 6))
    [trunk] = upload_days(upload, [7], commit={"branch": "trunk"})
    upload_days(upload, (8, 9, 10))
    run_chores()
    other = Device.objects.get(name="other")
    moderation.set_alias(other, Device.objects.get(name="sm_90"))
    assert values() == [1, 2, 3, 4, 5, 6, 8, 9, 10]
    run_chores()
    moderation.set_default_branch(trunk.kernel, "trunk")
    assert values() == list(range(1, 11))
    run_chores()
    moderation.set_alias(other, None)
    assert (values(), values(device="other")) == ([2, 4, 6, 7, 8, 9, 10], [1, 3, 5])


def test_heavy_runs_fill_a_stretch_sooner(upload, monkeypatch):
    monkeypatch.setattr(stretches, "_RESULTS_IN_STRETCH", 4)
    upload(**run("a", 1, x=1, y=1))
    upload(**run("a", 2, x=2, y=1))
    upload(**run("a", 3, x=3) | {"commit": {"id": "c" * 300}})
    stretches.pack_history()
    ids = sorted(Submission.objects.values_list("pk", flat=True))
    assert sorted(Stretch.objects.values_list("last_id", flat=True)) == ids[1:]
    assert values(limit=2) == [2, 3]


def test_a_long_backlog_leaves_the_other_chores_their_turn(upload, monkeypatch):
    monkeypatch.setattr(stretches, "_STRETCHES_A_PASS", 1)
    upload_days(upload, range(1, 7))
    for count in (1, 2, 2):
        assert stretches.pending_boards()
        stretches.pack_history()
        assert Stretch.objects.count() == count
    assert not stretches.pending_boards()


def test_the_route_answers_alike_before_and_after(upload, client):
    for day, time in enumerate(("00:00:00Z", "00:00:00.25+02:00", "23:59:59.000001Z"), start=1):
        upload(**run("a", x=day) | {"ran_at": f"1969-01-0{day}T{time}"})
    before = client.get("/api/v1/history/?kernel=saxpy&case=x").json()
    run_chores()
    assert Stretch.objects.exists()
    assert client.get("/api/v1/history/?kernel=saxpy&case=x").json() == before
    assert [point["ran_at"] for point in before["series"][0]["points"]] == [
        "1969-01-01T00:00:00Z",
        "1969-01-01T22:00:00.250000Z",
        "1969-01-03T23:59:59.000001Z",
    ]
