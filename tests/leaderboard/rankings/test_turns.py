"""Speed-ups from the runs in which an entry took turns with the baseline."""

import json
import random
import statistics

import pytest
from django.core.management import call_command

from leaderboard.ingest.upload import ingest
from leaderboard.models import Kernel
from leaderboard.models.tokens import account_named
from leaderboard.moderation import withdraw
from leaderboard.rankings.leaders import summarise_boards
from leaderboard.rankings.standings import tally
from runner.devices.discovery import find_devices
from runner.plan import RunOutcome
from runner.report.model import reports_of
from tests.leaderboard.boards import entry, metrics, ranking, ranks, run, write_kernel
from tests.leaderboard.pages.reading import get, plain, rows
from tests.payloads import payload
from zoo.catalog import load_kernel
from zoo.stats import relative_noise
from zoo.submitted_code import SubmittedCode

BOARD = {"kernel": "saxpy"}


@pytest.fixture
def turns(upload):
    """On a board whose baseline takes 1 s: turns(day, library=1.5, mine=1.2) uploads one run."""
    for day in (1, 2, 3, 4):
        upload(**run("library", day, "library", x=1))
    Kernel.objects.update(baselines={"cuda": "library"})

    def store(day, by="local", **times):
        return [
            upload(by, **run(name, day, name, x=time), turns_id=f"t{day}")
            for name, time in times.items()
        ]

    return store


def faster(**choice):
    kernel = Kernel.objects.get()
    entries = tally([kernel], {kernel.pk: ranking(**choice)}).entries
    return {each.implementation for each in entries if each.fast_1}


@pytest.mark.parametrize("by", ["local", "bob"])
def test_a_copy_that_met_a_fast_machine_shares_the_baselines_rank(turns, client, by):
    turns(5, by, copy=0.8, library=0.82)
    assert (entry("copy").speedup, entry("copy").score) == (pytest.approx(1.025), 0.8)
    assert (ranks()["copy"], faster()) == (1, set())
    assert "share the lead within noise" in plain(get(client, "/leaderboard/", **BOARD))
    api = client.get("/api/v1/leaderboard/", BOARD).json()["entries"]
    shown = [*api, *rows(client, "/leaderboard/", "ranks", **BOARD)]
    speedups = [row["speedup"] for row in shown if row["implementation"] == "copy"]
    assert [*speedups, summarise_boards()[0].speedup] == pytest.approx([1.025] * 3)


def test_a_gain_that_met_a_slow_machine_ranks_ahead_of_the_baseline(turns, client):
    turns(5, library=1.56, mine=1.2)
    turns(6, library=0.8, worse=0.96)
    assert (ranks(), faster()) == ({"mine": 1, "library": 2, "worse": 3}, {"mine"})
    assert [each.gap for each in ranking().ranked] == pytest.approx([1, 1.3, 1.56])
    page = plain(get(client, "/leaderboard/", **BOARD))
    assert "1.30× as fast as library" in page
    assert "Turns with the baseline decide" in page
    assert (entry("mine").cases_won, "loses 1 case" in page) == (1, False)


def test_entries_far_ahead_keep_the_order_of_their_scores(turns):
    turns(5, library=0.8, first=0.010)
    turns(6, library=1.3, second=0.012)
    assert ranks() == {"first": 1, "second": 2, "library": 3}


def test_a_gain_within_the_luck_of_a_process_counts_once_more_runs_show_it(turns):
    turns(5, library=1.04, mine=1)
    assert (ranks(), faster()) == ({"mine": 1, "library": 1}, set())
    for day, time_s in enumerate((1, 1, 0.5, 1), start=6):
        turns(day, library=1.04, mine=time_s)
    assert (entry("mine").speedup, faster()) == (pytest.approx(1.04), {"mine"})


def test_a_later_run_alone_leaves_the_speedup_to_the_turns(turns, upload):
    turns(5, library=1, copy=1)
    upload(**run("copy", 6, "copy", x=0.5))
    assert (entry("copy").speedup, faster()) == (1, set())


def test_without_turns_a_speedup_is_over_the_baselines_score(turns, upload, account):
    _, partner = turns(5, withdrawn=0.5, library=0.6)
    withdraw(partner, account)
    turns(6, alone=metrics(time_s=0.5, measured_alone=1), library=0.6)
    assert [entry(name).speedup for name in ("withdrawn", "alone")] == [2, 2]
    turns(7, old=0.5, library=0.6)
    upload(**run("library", 8, "rewritten", x=0.25))
    assert entry("old").speedup == 0.5


@pytest.mark.django_db(transaction=True)
def test_the_upgrade_finds_the_turns_of_stored_runs(turns):
    turns(5, library=0.8, copy=0.8, alone=metrics(time_s=0.8, measured_alone=1))
    call_command("migrate", "leaderboard", "0012", verbosity=0)
    call_command("migrate", verbosity=0)
    assert [entry(name).speedup for name in ("copy", "alone")] == [1, 1.25]


def test_a_rate_is_faster_if_it_is_higher(upload):
    for name, day, rate in [("library", 1, 10), ("library", 2, 10), ("library", 3, 5), ("k", 3, 8)]:
        upload(**run(name, day, name, x=metrics(bytes_per_s=rate)), turns_id=f"t{day}")
    Kernel.objects.update(baselines={"cuda": "library"})
    assert (ranks(), entry("k").speedup) == ({"k": 1, "library": 2}, pytest.approx(1.6))
    assert entry("library").gap == pytest.approx(1.6)


def test_an_invented_time_of_the_baseline_gains_nothing(turns):
    turns(5, "mallory", library=9, copy=1, slow=3)
    assert [entry(name).speedup for name in ("copy", "slow")] == pytest.approx([1, 1 / 3])
    assert faster() == set()


def test_nobody_lowers_a_speedup_by_joining_another_accounts_turns(turns):
    turns(5, mine=0.5)
    turns(5, "mallory", library=0.1)
    assert entry("mine").speedup == 2


@pytest.mark.parametrize(("baseline_s", "time_s"), [(9, 1), (0.7, 0.7)])
def test_the_baseline_in_a_job_can_lower_a_speedup_but_not_raise_it(turns, baseline_s, time_s):
    def verify(name, day, time_s, by="local", code=None):
        body = json.dumps(payload(**run(name, day, name, x=time_s), turns_id=f"t{day}"))
        ingest(body.encode(), account_named(by), verified=True, code=code)

    for day, seconds in enumerate((1, 1, baseline_s), start=5):
        verify("library", day, seconds)
    for by in ("local", "bob"):
        verify(by, 7, time_s, by, SubmittedCode({"k.cu": ""}, "k.cu", by))
        assert entry(by).speedup == 1


@pytest.mark.parametrize(("beside", "before", "names"), [(0.01, 0.1, {"mine"}), (0.1, 0.01, set())])
def test_the_noise_that_counts_is_that_of_the_turns(turns, beside, before, names):
    def one_second(noise):
        stated = {"name": "noise", "value": noise, "hint": "percentage"}
        return {"metrics": [{"name": "time_s", "value": 1}, stated]}

    turns(5, library=one_second(beside), mine=1 / 1.08)
    for day in (6, 7):
        turns(day, library=one_second(before))
    assert (faster(), ranks()["library"]) == (names, 1 + len(names))


def test_without_turns_a_small_gain_counts_once_the_board_knows_its_machine(turns, upload):
    upload(**run("lucky", 5, "lucky", x=0.93))
    upload(**run("quick", 6, "quick", x=0.88))
    assert faster() == {"quick"}
    upload(**run("library", 7, "library", x=1))
    upload(**run("quick", 8, "quick", x=0.88))
    assert faster() == {"quick", "lucky"}


def two_speeds(seed, are_alike=False, **factors):
    """One run of 40 rounds, in which half of the calls take four times as long."""
    rng, cases = random.Random(seed), {}
    for name, factor in factors.items():
        luck = random.Random(seed) if are_alike else rng
        modes = [4 if luck.random() < 0.5 else 1 for _ in range(40)]
        samples = [factor * mode * rng.lognormvariate(0, 0.02) for mode in modes]
        noise = {"name": "noise", "value": relative_noise(samples), "hint": "percentage"}
        time_s = {"name": "time_s", "value": statistics.median(samples)}
        cases[name] = {"metrics": [time_s, noise], "samples": samples}
    return cases


def apart(cases):
    return cases["library"]["metrics"][0]["value"] / cases["mine"]["metrics"][0]["value"]


@pytest.fixture
def lucky_copy():
    """The same code, whose median is a fast call while the baseline's is a slow one."""
    return next(c for seed in range(99) if apart(c := two_speeds(seed, library=1, mine=1)) > 3)


@pytest.mark.parametrize("order", [("library", "mine"), ("mine", "library")])
def test_a_copy_whose_median_fell_on_the_fast_calls_is_not_faster(upload, lucky_copy, order):
    upload(**run("library", 1, "old", x=1))
    Kernel.objects.update(baselines={"cuda": "library"})
    for name in order:
        upload(**run(name, 2, name, x=lucky_copy[name]), turns_id="t")
    assert (ranks(), faster()) == ({"mine": 1, "library": 1}, set())
    assert entry("mine").speedup == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("turns_id", [{}, {"turns_id": "t"}])
def test_nor_is_it_where_its_samples_were_never_paired(upload, lucky_copy, turns_id):
    for name, case in lucky_copy.items():
        upload(**run(name, 1, name, x=case), **turns_id)
    Kernel.objects.update(baselines={"cuda": "library"})
    assert faster() == set()


@pytest.mark.parametrize(
    ("factor", "are_alike", "right", "least"),
    [(1, False, "within_noise", 20), (0.8, True, "faster", 20), (0.5, False, "faster", 1)],
)
def test_the_board_and_the_runs_report_agree(upload, kernel_root, factor, are_alike, right, least):
    """With `are_alike`, a slow spell meets both in the same rounds."""
    folder, [device] = load_kernel(write_kernel(kernel_root, x=8)), find_devices("cpu")
    verdicts = []
    for seed in range(20):
        cases = two_speeds(seed, are_alike=are_alike, library=1, **{f"e{seed}": factor})
        stored = [
            upload(**run(name, seed + 1, name, x=case), turns_id=f"t{seed}")
            for name, case in cases.items()
        ]
        runs = [each.document.read() for each in stored]
        outcome = RunOutcome(device=device, submissions=runs, baseline_name="library")
        _, report = reports_of(folder, outcome)
        assert entry(f"e{seed}").speedup == pytest.approx(report.speedup)
        assert (f"e{seed}" in faster()) == (report.versus_baseline == "faster")
        verdicts.append(report.versus_baseline)
    assert verdicts.count(right) >= least


@pytest.mark.parametrize("time_s", [0, 5e-324, 1.7e308])
def test_any_time_can_be_paired(turns, time_s):
    turns(5, library={"samples": [1] * 9}, mine={"time_s": time_s, "samples": [5e-324, 1e308] * 9})
    assert ranks()["library"]


def test_a_gain_that_one_disturbed_run_cannot_show_counts_once_more_runs_agree(turns):
    mine = {"time_s": 0.5, "samples": [0.5] * 8 + [1.1] * 4}
    turns(5, library=1, steady=0.45)
    shown = []
    for day in (6, 7, 8):
        turns(day, library={"time_s": 1, "samples": [1] * 12}, mine=mine)
        shown.append((ranks()["library"], "mine" in faster()))
        assert entry("mine").gap == pytest.approx(0.5 / 0.45)
    assert (shown[0], shown[-1]) == ((2, False), (3, True))
