"""One account cannot hurt another, and a wrong entry leads nowhere."""

import pytest

from leaderboard.models import Device
from leaderboard.rankings.types import Trust
from tests.leaderboard.boards import FAILED, entry, metrics, ranking, ranks, run, write_kernel
from tests.leaderboard.pages.reading import answer, column, get, rows
from tests.payloads import payload

pytestmark = pytest.mark.django_db
AT_1_TB = metrics(time_s=1e-3, gbps=1000)


def gpu(peak=None):
    return {"name": "H100", **({"peak_bytes_per_s": peak} if peak else {})}


def edit_device(admin_client, **form):
    address = f"/admin/leaderboard/device/{Device.objects.get().pk}/change/"
    assert admin_client.post(address, form).status_code == 302


def test_anothers_wrong_peak_holds_nobody_and_spoils_no_share(client, upload):
    upload(by="bob", **run("typo", x=AT_1_TB), device=gpu(3350))
    upload(**run("silent", x=AT_1_TB), device=gpu())
    upload(**run("right", x=AT_1_TB), device=gpu(4e12))
    assert ranks() == {"right": 1, "silent": 1, "typo": None}
    assert (entry("right").share_of_peak, entry("silent").share_of_peak) == (0.25, None)
    assert "of peak" not in get(client, "/case/", kernel="saxpy", case="x")


def test_an_admins_peak_counts_before_a_documents_for_past_runs_too(admin_client, upload):
    upload(**run("typo", x=AT_1_TB), device=gpu(3350))
    upload(**run("cheat", x=metrics(time_s=1e-5, gbps=1e5)), device=gpu(1e20))
    assert ranks() == {"cheat": 1, "typo": None}
    edit_device(admin_client, peak_bytes_per_s=4e12)
    upload(**run("later", x=AT_1_TB), device=gpu(3350))
    assert ranks() == {"later": 1, "typo": 1, "cheat": None}
    edit_device(admin_client)
    assert (ranks()["cheat"], Device.objects.get().peak_bytes_per_s) == (1, 3350)


def test_an_admin_can_confirm_an_uploads_peak(admin_client, upload):
    upload(**run("honest", x=AT_1_TB), device=gpu(4e12))
    upload(by="bob", **run("cheat", x=metrics(time_s=1e-5, gbps=1e5)), device=gpu())
    edit_device(admin_client, peak_bytes_per_s=4e12, kind="cuda")
    assert ranks()["cheat"] == 1
    edit_device(admin_client, peak_bytes_per_s=4e12, confirm_peak="on")
    assert ranks() == {"honest": 1, "cheat": None}


@pytest.mark.parametrize("change", [{}, {"runner_id": "mine", "commit": {"id": "other"}}])
def test_a_copy_of_a_document_reproduces_nothing(post, change):
    def trust():
        return {each.trust for each in ranking().entries}

    post(**run("k", 1, "v1", x=1))
    assert "this very run" in post(by="bob", **run("k", 1, "v1", x=1) | change)["warnings"][0]
    assert ranking().spread.repeats == 0
    post(**run("k", 2, "v1", x=1.001))
    assert trust() == {Trust.SELF_REPORTED}
    post(by="bob", **run("k", 3, "v1", x=1.002))
    assert trust() == {Trust.REPRODUCED}


@pytest.mark.parametrize("is_defined", [False, True])
@pytest.mark.parametrize("elsewhere", [{"timing": "other"}, {"device": {"name": "other"}}])
def test_uploads_elsewhere_move_no_badge_and_no_default_board(
    client, upload, kernel_root, elsewhere, is_defined
):
    if is_defined:
        write_kernel(kernel_root, x=1000)
    board = upload(**run("mine", 1, x=1)).entry.board
    queries = [{}, {"implementation": "mine"}, {"implementation": "mine", "device": "sm_90"}]
    before = [get(client, "/badge.svg", kernel="saxpy", **query) for query in queries]
    for name in ("mine", "b"):
        upload(by="bob", **run(name, 2, x=0.1), **elsewhere)
    assert [get(client, "/badge.svg", kernel="saxpy", **query) for query in queries] == before
    assert ranking().board == board
    assert "b: #1" in get(client, "/badge.svg", kernel="saxpy", implementation="b")


def test_a_badge_stays_with_the_account_that_had_the_name_first(client, upload):
    upload(**run("mine", x=2))
    upload(by="bob", **run("mine", x=1))
    assert "mine: #2 of 2" in get(client, "/badge.svg", kernel="saxpy", implementation="mine")


@pytest.mark.parametrize(
    "name",
    [
        "my ké\u200b",
        "\ufeffmy ké",
        "my\tké\r\n",
        "my ké\u200d\u202e",
        "my\u00a0ké",
        "my ke\u0301",
        "m\u200dy  ké ",
        "my\u3164 ké",
    ],
)
def test_a_name_that_looks_like_another_is_that_name(client, upload, name):
    upload(**run("my ké", x=2), device={"name": "my ké"}, timing="my ké")
    upload(by="bob", **run(name, x=1), device={"name": name}, timing=name)
    assert [each.implementation for each in ranking(device=name).entries] == ["my ké"] * 2
    assert answer(get(client, "/leaderboard/", kernel="saxpy")).startswith("my ké (bob) leads")


def test_a_name_must_be_visible_and_keeps_the_joiners_that_shape_it(post, api):
    unnamed = api.post("/api/v1/submissions/", payload(runner_id="\r"), "application/json")
    assert unnamed.status_code == 400
    assert unnamed.json()["errors"][0]["message"] == "holds no visible character"
    assert post(**run("\u200b", x=1))["errors"][0]["path"] == "implementation.name"
    names = ["\U0001f469\u200d\U0001f4bb", "\u0645\u06cc\u200c\u0631\u0648\u062f"]
    assert [post(**run(name, x=1))["warnings"] for name in names] == [[], []]
    assert set(ranks()) == set(names)


@pytest.mark.parametrize("choice", [{"case": "a"}, {"weight": "b:0"}, {"shape": "n=1"}])
def test_a_wrong_entry_is_neither_leader_nor_pick_under_any_filter(client, upload, choice):
    upload(**run("right", a={"time_s": 2, "axes": {"n": 1}}, b=2))
    upload(**run("wrong", 1, a=1, b=FAILED))
    # A later run of the easy case alone does not clear it.
    upload(**run("wrong", 2, a=1))
    query = {"kernel": "saxpy", **choice}
    assert answer(get(client, "/leaderboard/", **query)).startswith("right is the only ranked")
    [unranked] = rows(client, "/leaderboard/", "unranked", **query)
    assert unranked["reason"] == "Failed b: wrong at [3]"
    assert column(rows(client, "/workload/", "picks", **query), "implementation") == ["right"]


def test_with_nobody_ranked_a_wrong_entry_is_not_the_best_nor_on_the_badge(client, upload):
    upload(**run("wrong", a=1, b=FAILED, c=1))
    upload(**run("partial", a=3))
    best = column(rows(client, "/leaderboard/", "gaps", kernel="saxpy"), "best_time_s")
    assert best == [3, None, None]
    badge = get(client, "/badge.svg", kernel="saxpy")
    assert ("none ranked" in badge, "wrong" in badge) == (True, False)
