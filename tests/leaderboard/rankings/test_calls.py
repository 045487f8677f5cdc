"""Boards whose cases state their calls in a model, and their shares of its time."""

import json

import pytest

from leaderboard.rankings.leaders import summarise_boards
from tests.leaderboard.boards import FAILED, SKIPPED, entry, ranking, ranks, run, write_kernel
from tests.leaderboard.pages.reading import answer, column, get, plain, rows

BOARD = {"kernel": "saxpy"}


def write_traced(root, name="saxpy", model="tiny", device="gpu", **changes):
    """A hundred short calls, and one that takes half of the model's time."""
    (root / "draft").mkdir(exist_ok=True)
    draft = write_kernel(root / "draft", short=4000, long=5000, smoke=8)
    stated = {
        "short": {"calls": 100, "share": 0.005},
        "long": {"calls": 1, "share": 0.5},
        "smoke": {"ranked": False},
    } | changes
    cases = [c | stated[c["name"]] for c in json.loads((draft / "cases.json").read_text())["cases"]]
    (folder := root / name).mkdir(exist_ok=True)
    (folder / "cases.json").write_text(json.dumps({"cases": cases}))
    tables = f'[traced]\ndevice = "{device}"\n[baselines]\ncuda = "library"\n'
    (folder / "kernel.toml").write_text(f'set = "{model}"\n{tables}')


@pytest.fixture
def measure(kernel_root, upload):
    """measure(mine=(short, long)) uploads one run of these entries and of the baseline."""
    write_traced(kernel_root)

    def store(kernel="saxpy", day=1, by="local", device="gpu", **times):
        for name, own in {"library": (1e-6, 10e-3, 1e-7), **times}.items():
            cases = dict(zip(("short", "long", "smoke"), own, strict=False))
            where = {"kernel_id": kernel, "device": {"name": device, "kind": "cuda"}}
            upload(by, **run(name, day, name, **cases), **where, turns_id=f"t{day}")

    return store


def test_the_leader_has_the_least_total_of_calls_times_time(measure, client):
    measure(nimble=(0.1e-6, 12e-3), strong=(2e-6, 5e-3))
    assert ranks() == {"strong": 1, "library": 2, "nimble": 3}
    total, speedup = pytest.approx(5.2e-3), pytest.approx(10.1 / 5.2)
    api = client.get("/api/v1/leaderboard/", BOARD).json()
    [summary] = summarise_boards()
    exported = rows(client, "/leaderboard/", "ranks", **BOARD)[0]
    assert api["score_is"] == "total"
    assert [api["entries"][0]["score"], summary.score, exported["time_s"]] == [total] * 3
    assert [api["entries"][0]["speedup"], summary.speedup, exported["speedup"]] == [speedup] * 3
    assert rows(client, "/leaderboard/", "scores", **BOARD)[0]["time_s"] == total
    page = get(client, "/leaderboard/", **BOARD)
    assert "leads at 5.20 ms for the model's 101 forward calls" in answer(page)
    assert ("Time of all calls" in page, "Geometric mean" in page) == (True, False)
    assert total in column(rows(client, "/submissions/", "submissions"), "score")


def test_the_weights_of_an_address_take_the_place_of_the_calls(measure, client):
    measure(nimble=(0.1e-6, 12e-3), strong=(2e-6, 5e-3))
    weighed = rows(client, "/leaderboard/", "ranks", **BOARD, weight="short:100")
    assert column(weighed, "implementation") == ["nimble", "library", "strong"]
    assert ranking(preset="smoke").ranked[0].score == 1e-7


def test_an_edit_of_the_calls_ranks_the_same_runs_anew(measure, kernel_root, client):
    measure(nimble=(0.1e-6, 12e-3))
    write_traced(kernel_root, short={"calls": 100_000})
    assert client.get("/api/v1/leaderboard/", BOARD).json()["entries"][0]["score"] == (
        pytest.approx(22e-3)
    )
    assert summarise_boards()[0].leaders == ["nimble"]
    write_traced(kernel_root, short={})
    assert client.get("/api/v1/leaderboard/", BOARD).json()["entries"][0]["score"] == 10e-3


def test_noise_counts_as_far_as_its_case_does(measure):
    def timed(time_s, noise):
        stated = {"name": "noise", "value": noise, "hint": "percentage"}
        return {"metrics": [{"name": "time_s", "value": time_s}, stated]}

    measure(mine=(timed(1e-6, 0.5), timed(9.1e-3, 0.01)))
    assert (ranks()["library"], entry("mine").noise) == (2, pytest.approx(0.0153, abs=1e-4))


def test_the_api_gives_each_entrys_result_on_each_case(measure, client_of):
    measure(partial=(SKIPPED, 5e-3, 0.99e-7), wrong=(FAILED, 1e-3))
    measure(by="bob", day=2, theirs=(2e-6, 10e-3))
    found = client_of("local").get("/api/v1/leaderboard/", BOARD | {"results": 1, "case": "*"})
    entries = {e["implementation"]: e for e in found.json()["entries"]}
    told = {
        name: [(r["case"], r["passed"], r["speedup"], r["faster"]) for r in e["results"]]
        for name, e in entries.items()
    }
    assert told["partial"] == [
        ("short", False, None, False),
        ("long", True, pytest.approx(2), True),
        ("smoke", True, pytest.approx(1 / 0.99), False),
    ]
    assert told["wrong"] == [("short", False, None, False), ("long", True, None, False)]
    assert (entries["partial"]["is_own"], entries["theirs"]["is_own"]) == (True, False)
    long = entries["partial"]["results"][1]
    assert (long["value"], long["submission"]) == (5e-3, entries["partial"]["submission"])


def test_backward_calls_are_counted_apart(measure, kernel_root, client):
    write_traced(kernel_root, long={"calls": 1, "preset": ["backward"]})
    measure()
    assert "model's 100 forward and 1 backward calls." in answer(
        get(client, "/leaderboard/", **BOARD)
    )


def standings(client, **query):
    found = client.get("/api/v1/standings/", {"set": "tiny"} | query).json()
    return found["model"], {e["implementation"]: e["model_speedup"] for e in found["entries"]}


def test_the_standings_estimate_the_whole_model(measure, kernel_root, client):
    """A loss, a tie, a skip and a wrong entry leave the model's own code in place."""
    write_traced(kernel_root, "other", short={"calls": 1, "share": 0.1}, long={"share": 0.2})
    measure(mine=(9e-6, 5e-3), partial=(SKIPPED, 2e-3), wrong=(FAILED, 1e-3))
    measure("other", mine=(0.5e-6, 9.9e-3))
    model, speedups = standings(client)
    mine, best = 1 / (1 - 0.25 - 0.05), 1 / (1 - 0.4 - 0.05)
    assert speedups == pytest.approx({"mine": mine, "partial": 1 / 0.6, "wrong": 1, "library": 1})
    assert (model["best_speedup"], model["share"]) == pytest.approx((best, 0.805))
    exported = rows(client, "/standings/", "entries", set="tiny")
    assert {row["implementation"]: row["model_speedup"] for row in exported} == speedups
    assert exported[0]["best_model_speedup"] == model["best_speedup"]
    page = plain(get(client, "/standings/", set="tiny"))
    assert "the forward pass of tiny would run about 1.82× as fast" in page


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ({"device": "cpu"}, "it was traced on cpu"),
        ({"model": "huge"}, "several models, huge"),
        ({}, "its shares add up to 101%"),
    ],
)
def test_shares_that_do_not_belong_together_give_no_figure(
    measure, kernel_root, client, other, why
):
    write_traced(kernel_root, "other", **other)
    for kernel in ("saxpy", "other"):
        measure(kernel, mine=(1e-6, 5e-3))
    model, speedups = standings(client, set="")
    assert (model["best_speedup"], speedups["mine"]) == (None, None)
    assert why in model["why_not"]
    assert why in plain(get(client, "/standings/", kernel="*"))
