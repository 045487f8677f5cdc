import random
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command

from leaderboard import moderation
from leaderboard.models import Board, Case, Device, Result
from leaderboard.series.points import read_series
from tests.leaderboard.boards import FAILED, SKIPPED, run

START = datetime(2026, 1, 1, tzinfo=UTC)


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
def test_a_series_follows_uploads_and_withdrawals_in_any_order(upload, account, seed):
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
        case = Case.objects.get(name=rng.choice(["x", "x", "rare"]))
        choice = {"branch": rng.choice([None, "topic"]), "implementation": rng.choice([None, "b"])}
        expected = from_the_rows(case, **choice)
        for limit in (1, 4, 1000):
            found = read_series(Board.objects.get(), case, limit=limit, **choice)
            assert [(point.ran_at, *point[2:-2]) for point in found] == expected[-limit:]


def test_rebuild_replaces_results_that_were_damaged(upload):
    upload_days(upload, range(1, 4))
    Result.objects.update(value=0.5)
    call_command("rebuild", kernel="saxpy")
    assert values() == [1, 2, 3]


def test_a_series_follows_an_alias_and_a_new_default_branch(upload):
    upload_days(upload, (1, 3, 5), device={"name": "other"})
    upload_days(upload, (2, 4, 6))
    [trunk] = upload_days(upload, [7], commit={"branch": "trunk"})
    upload_days(upload, (8, 9, 10))
    other = Device.objects.get(name="other")
    moderation.set_alias(other, Device.objects.get(name="sm_90"))
    assert values() == [1, 2, 3, 4, 5, 6, 8, 9, 10]
    moderation.set_default_branch(trunk.kernel, "trunk")
    assert values() == list(range(1, 11))
    moderation.set_alias(other, None)
    assert (values(), values(device="other")) == ([2, 4, 6, 7, 8, 9, 10], [1, 3, 5])


def test_the_route_gives_dates_in_utc_to_the_microsecond(upload, client):
    for day, time in enumerate(("00:00:00Z", "00:00:00.25+02:00", "23:59:59.000001Z"), start=1):
        upload(**run("a", x=day) | {"ran_at": f"1969-01-0{day}T{time}"})
    history = client.get("/api/v1/history/?kernel=saxpy&case=x").json()
    assert [point["ran_at"] for point in history["series"][0]["points"]] == [
        "1969-01-01T00:00:00Z",
        "1969-01-01T22:00:00.250000Z",
        "1969-01-03T23:59:59.000001Z",
    ]
