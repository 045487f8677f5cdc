"""Runs at different times: which are pooled, and which entries tie."""

import pytest
from django.core.management import call_command

from leaderboard.moderation import withdraw
from tests.leaderboard.boards import entry, ranking, ranks, run
from tests.leaderboard.pages.reading import get, plain, rows

BOARD = {"kernel": "saxpy"}


@pytest.mark.parametrize(
    ("name", "is_pooled"),
    [
        *((name, False) for name in ("cupy", "driver", "imported_code", "CUDA_Version")),
        *((name, True) for name in ("sm_clock", "host", "busy", "system")),
    ],
)
def test_runs_under_other_software_are_another_version(upload, name, is_pooled):
    for day in (1, 2):
        upload(**run("k", day, "v1", x=1), environment={name: "old"})
    upload(**run("k", 3, "v1", x=1000), environment={name: "new"})
    assert entry("k").score == pytest.approx(1 if is_pooled else 1000)


def test_withdrawing_the_run_under_new_software_brings_the_old_version_back(upload, account):
    upload(**run("k", 1, "v1", x=1), environment={"cupy": "13"})
    withdraw(upload(**run("k", 2, "v1", x=9), environment={"cupy": "14"}), account)
    assert entry("k").score == 1


def test_an_implementations_page_says_what_is_new_in_a_version_of_the_same_source(upload, client):
    for day, cupy in enumerate(("13", "14"), start=1):
        upload(**run("k", day, "v1", x=day), environment={"cupy": cupy, "numpy": "2"})
    versions = rows(client, "/implementation/", "versions", name="k", **BOARD)
    assert [row["software"] for row in versions] == ["cupy 14 (was 13)", None]


def test_the_margin_is_assumed_at_first_and_then_learnt_from_earlier_versions(upload, client):
    upload(**run("fast", 20, "f", x=1))
    upload(**run("slow", 21, "s", x=1.03))
    assert ranks() == {"fast": 1, "slow": 1}
    assert "up to 4.6%, assumed until" in plain(get(client, "/leaderboard/", **BOARD))
    for day in range(1, 11):
        upload(**run("slow", day, f"old{day % 2}", x=2 + day % 2 + day / 1000))
    assert ranks() == {"fast": 1, "slow": 2}
    assert "learnt from 8 repeated runs" in plain(get(client, "/leaderboard/", **BOARD))


def test_copies_of_one_file_share_a_rank(upload):
    for day, time_s in enumerate((1.04, 1, 1.02, 1.06, 1.01), start=1):
        upload(**run(f"copy{day}", day, "same", x=time_s))
    assert (set(ranks().values()), ranking().is_unsteady) == ({1}, False)


def test_an_unsteady_board_says_so(upload, client):
    for day, time_s in enumerate((1.2, 1, 1.4), start=1):
        upload(**run(f"copy{day}", day, "same", x=time_s))
    assert "This machine is unsteady" in get(client, "/leaderboard/", **BOARD)
    board = client.get("/api/v1/leaderboard/", BOARD).json()
    assert (board["unsteady"], board["repeats"]) == (True, 2)
    assert board["run_spread"] > 0.1


def test_branches_and_withdrawn_runs_teach_a_board_nothing(upload, account):
    for day, time_s in enumerate((1, 1.01, 1.02), start=1):
        upload(**run("k", day, "v1", x=time_s, y=time_s))
    before = ranking().spread
    for day in (4, 5):
        on_branch = upload(**run("k", day, "v1", x=day, y=day), commit={"branch": "topic"})
    withdraw(on_branch, account)
    withdraw(upload(**run("k", 6, "v1", x=3, y=3)), account)
    assert ranking().spread == before
    call_command("rebuild")
    assert (ranking().spread, before.repeats) == (before, 2)
