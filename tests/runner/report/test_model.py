"""The report as `run_benchmarks --json` prints it."""

import json
import math
import random
import statistics
import threading
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.plan import RunOutcome, Watcher
from runner.report import terminal
from runner.report.model import CaseReport, Report, reports_of
from tests.runner.toy import HONEST, case_entry
from zoo.catalog import load_kernel
from zoo.documents import read
from zoo.metrics import NOISE, TIME, Metric
from zoo.results import CANNOT_TELL, Status
from zoo.stats import relative_noise
from zoo.units import Hint


def case(name="a", status=Status.PASSED, reason="ok", time_s=1.0, error=None):
    return CaseReport(
        case=name, status=status, reason=reason, error=error, time_s=time_s, baseline_time_s=2.0
    )


def reports(ran):
    return {each["implementation"]: each for each in map(json.loads, ran.out.splitlines())}


@given(
    piece=st.text(st.characters(), min_size=1, max_size=4),
    length=st.sampled_from([1, 100, 3000]),
    count=st.sampled_from([1, 200]),
    status=st.sampled_from(Status),
    time_s=st.sampled_from([1e-6, math.nan, math.inf, 0.0, 5e-324]),
)
def test_its_json_is_valid_and_small_whatever_it_holds(piece, length, count, status, time_s):
    text = piece * length
    failure = text * (status is Status.FAILED)
    cases = [case(text, status, time_s=time_s, error=failure)] * count
    names = dict.fromkeys(("kernel", "implementation", "device"), text)

    document = Report(cases=cases, failure=failure, **names).to_document()

    assert len(json.dumps(document, allow_nan=False).encode()) < 4096
    assert (document["case_count"], len(document["summary"].splitlines())) == (count, 1)
    assert document["cases"]


def test_its_json_has_each_cases_memory():
    cases = [replace(case("a"), peak_bytes=123456789.0), case("b")]
    rows = Report(kernel="k", cases=cases).to_document()["cases"]
    assert [row["peak_bytes"] for row in rows] == [123456789, None]


def test_the_summary_says_where_a_time_is_the_workers():
    cases = [case("a"), replace(case("b"), timed_by_worker=True)]
    assert "On 1 case the time is an upper bound" in Report(kernel="k", cases=cases).summary
    assert "upper bound" not in Report(kernel="k", cases=cases[:1]).summary


def test_failed_cases_come_first_and_then_those_furthest_behind():
    cases = [case(f"t{n}", time_s=n) for n in range(1, 500)]
    cases.insert(300, case("bad", Status.FAILED, "wrong output", None, "wrong output: y[0] is 1"))
    document = Report(kernel="k", cases=cases, failure="wrong output").to_document()
    assert [each["case"] for each in document["cases"][:3]] == ["bad", "t499", "t498"]
    assert (document["error"], document["speedup"]) == ("wrong output: y[0] is 1", None)


SKIPPED = case("b", Status.SKIPPED, "unsupported", None, "unsupported: no float16")


@pytest.mark.parametrize(
    ("facts", "said"),
    [
        ({"cases": [SKIPPED]}, "Not checked: unsupported: no float16."),
        ({"cases": [case(), SKIPPED]}, "Right on only 1 of 2 cases: unsupported: no float16."),
        ({"cases": [case(status=Status.NOT_ACCEPTED, reason=CANNOT_TELL)]}, CANNOT_TELL),
        ({"cases": [case()], "not_run": 2, "gap": "a bad case"}, "only 1 of 3 cases: a bad case"),
    ],
)
def test_only_a_run_that_is_right_on_every_case_passes_and_has_a_speedup(facts, said):
    document = Report(kernel="k", implementation="mine", **facts).to_document()
    assert (document["status"], document["speedup"]) == ("unavailable", None)
    assert said in document["summary"]


def test_an_interrupted_run_has_not_passed(toy):
    cancel = threading.Event()
    watcher = Watcher(cancel=cancel, on_progress=lambda step: step.done and cancel.set())
    outcome = toy.measure(toy.write("mine"), cases=("*",), watcher=watcher)
    [report] = reports_of(load_kernel(toy.folder), outcome)
    assert report.status == "unavailable"
    assert report.summary == "Right on only 1 of 2 cases: the run was interrupted."


def test_json_has_a_line_for_each_that_was_asked_for_and_fail_fast_stops_only_the_wrong(
    toy, run_toy
):
    toy.set_cases(*(case_entry(f"n{size}", size) for size in (8, 16, 32)))
    paths = [
        toy.write("right", HONEST, top="print('noise')"),
        toy.write("wrong", "y[...] = x * factor + (size > 8)"),
        toy.write("typo", top="import nmupy"),
    ]
    output = toy.root / "out.jsonl"

    ran = run_toy(
        *(f"--implementation={p}" for p in paths), "--json", "--fail-fast", "--output", output
    )

    right, wrong, typo = reports(ran).values()
    assert (right["status"], len(right["cases"]), right["speedup"] > 0) == ("passed", 3, True)
    assert [(c["case"], c["status"]) for c in wrong["cases"]] == [
        ("n16", "failed"),
        ("n8", "passed"),
    ]
    assert (wrong["status"], wrong["case_count"]) == ("failed", 3)
    assert typo["status"] == "unavailable"
    assert typo["error"] == """No module named 'nmupy'. Did you mean "numpy"?"""
    stored = {run.implementation.name: run for run in map(read, output.read_bytes().splitlines())}
    assert (ran.status, list(stored)) == (2, ["right", "wrong", "plain"])
    assert [case.time_s for case in stored["wrong"].cases] == [None, None]


def test_a_run_that_fail_fast_cuts_short_stores_its_failure_and_no_time(toy, run_toy):
    toy.set_cases(*(case_entry(f"n{size}", size) for size in (8, 16, 32)))
    wrong = toy.write("wrong", "y[...] = x * factor + (size > 8)")

    ran = run_toy("--implementation", wrong, "--baseline", "plain", "--fail-fast", "--output", "-")

    [run] = map(read, ran.out.encode().splitlines())
    assert (ran.status, run.accept) == (1, False)
    assert [(c.status, c.time_s) for c in run.cases] == [("passed", None), ("failed", None)]
    assert "wrong never came to 1 of its cases" in ran.err


def test_json_with_earlier_results_as_the_baseline_is_against_those(toy, run_toy):
    earlier, common = toy.root / "earlier.jsonl", ("--preset", "smoke", "--implementation")
    run_toy(*common, toy.write("mine", f"time.sleep(0.003)\n{HONEST}"), "--output", earlier)
    [report] = reports(
        run_toy(*common, toy.write("mine"), "--baseline", earlier, "--json")
    ).values()
    assert report["cases"][0]["baseline_time_s"] > 0.003
    assert report["speedup"] > 10


def test_json_of_a_folder_and_of_a_program_that_crashes(toy, run_toy):
    toy.write("agent/toy", top="import nmupy")
    folder = reports(run_toy("--implementation", toy.root / "agent", "--preset", "smoke", "--json"))
    (toy.folder / "kernel.toml").write_text('command = ["sh", "-c", "echo boom >&2; exit 3"]')
    [program] = reports(run_toy("--json")).values()
    assert {name: each["status"] for name, each in folder.items()} == {"agent": "unavailable"}
    assert (program["status"], "stderr: boom" in program["error"]) == ("unavailable", True)


@pytest.mark.parametrize(
    "flags", [("--json", "--output", "-"), ("--json", "--list"), ("--fail-fast", "--adopt-cases")]
)
def test_flags_that_clash_are_refused(run_toy, flags):
    ran = run_toy(*flags)
    assert (ran.status, ran.out, flags[0] in ran.err) == (2, "", True)


def test_json_lines_come_in_the_order_given_and_a_missing_file_has_one(toy, run_toy):
    paths = [toy.write("a/k", top="import nmupy"), toy.root / "gone.py", toy.write("b/k")]
    ran = run_toy(*(f"--implementation={p}" for p in paths), "--json", "--preset", "smoke")
    lines = [(name, each["status"]) for name, each in reports(ran).items()]
    assert lines == [("k", "unavailable"), ("gone", "unavailable"), ("k-2", "passed")]
    alone = run_toy("--implementation", paths[1], "--json")
    assert (ran.status, alone.status) == (2, 2)
    assert "there is no file" in reports(alone)["gone"]["error"]


def test_a_lost_connection_is_named(toy):
    plan, lost = toy.plan(toy.write("mine")), "the connection to box is lost"
    [report] = reports_of(plan.kernel, replace(plan.not_begun(), cancelled=True, faults=[lost]))
    assert (report.implementation, report.error) == ("mine", lost)


@pytest.mark.parametrize(
    ("factor", "slow_share", "count", "right", "least"),
    [
        (1, 0.5, 10, "within_noise", 0.98),
        (1, 0.5, 40, "within_noise", 0.98),
        (1, 0.3, 40, "within_noise", 0.98),
        (1, 0, 30, "within_noise", 1),
        (0.85, 0, 30, "faster", 1),
        (1.2, 0, 30, "slower", 1),
        (0.5, 0.1, 40, "faster", 0.95),
    ],
)
def test_only_the_turns_show_a_difference(toy, factor, slow_share, count, right, least):
    """A share of the calls is four times as slow, as on a busy machine."""
    rng, plan = random.Random(27), toy.plan(toy.write("mine"))
    [real] = toy.measure(toy.root / "mine.py").submissions

    def run(name, time_s):
        modes = [4 if rng.random() < slow_share else 1 for _ in range(count)]
        samples = tuple(time_s * mode * rng.lognormvariate(0, 0.04) for mode in modes)
        metrics = (
            Metric(TIME, statistics.median(samples), Hint.DURATION),
            Metric(NOISE, relative_noise(samples), Hint.PERCENTAGE),
        )
        cases = (replace(real.cases[0], samples=samples, metrics=metrics),)
        return replace(real, implementation=replace(real.implementation, name=name), cases=cases)

    found = []
    for _ in range(200):
        runs = [run("mine", factor * 1e-3), run("plain", 1e-3)]
        found.append(reports_of(plan.kernel, RunOutcome(device=plan.device, submissions=runs))[0])
    verdicts = [each.to_document()["versus_baseline"] for each in found]
    assert verdicts.count(right) >= least * len(found)
    assert ["within noise" in r.summary for r in found] == [v == "within_noise" for v in verdicts]
    assert ("within noise" in terminal.one_kernel(found[:1], 0)) == (verdicts[0] == "within_noise")
    if count == 40:
        assert sum(1 / 1.6 < each.speedup * factor < 1.6 for each in found) >= 0.98 * len(found)
