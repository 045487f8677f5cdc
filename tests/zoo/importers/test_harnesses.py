"""FlashInfer-Bench and SOL-ExecBench traces, KernelBench and github-action-benchmark."""

import json

import pytest

from tests.zoo.importers.reading import cases, file_text, metrics, only_case, reading, warnings
from zoo import documents
from zoo.errors import InputError
from zoo.importers.reading import read_path

TRACES = [json.loads(line) for line in file_text("traces.jsonl").splitlines()]


def test_a_trace_s_lines_are_gathered_by_solution():
    fused, hasty = reading(file_text("traces.jsonl")).submissions

    first, second = fused.cases
    assert (fused.kernel_id, fused.device.name) == ("rmsnorm_h64", "Example GPU")
    assert (first.id, first.label, first.status) == ("aaaa-1", "batch=7", "passed")
    assert (first.time_s, metrics(first)["reference_time_s"]) == pytest.approx((25e-6, 1e-4))
    assert "reference_time_s" not in metrics(second)
    assert (hasty.cases[0].error, hasty.cases[0].max_abs_err) == ("INCORRECT_NUMERICAL", 0.5)
    assert "/home" not in documents.dumps(hasty)
    assert reading(TRACES).submissions[0].cases == fused.cases


def test_workloads_with_the_same_axes_stay_apart():
    twin = TRACES[0] | {"workload": TRACES[0]["workload"] | {"uuid": "bbbb-1"}}

    assert list(cases([TRACES[0], twin])) == ["batch=7 (aaaa-1)", "batch=7 (bbbb-1)"]


def test_one_kernel_name_does_not_merge_a_file_s_definitions():
    found = reading([TRACES[0], TRACES[0] | {"definition": "gelu"}], kernel="team").submissions

    assert [s.kernel_id for s in found] == ["team/rmsnorm_h64", "team/gelu"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"evaluation": None}, "no evaluation"), ({"solution": 3}, "line 1: solution: is not text")],
)
def test_a_trace_that_cannot_be_read_says_why(change, message):
    with pytest.raises(InputError, match=message):
        reading("\n".join(json.dumps(trace | change) for trace in TRACES))


def test_kernelbench_s_run_is_named_by_its_folder_and_meets_the_baseline(tmp_path):
    path = tmp_path / "model_level2" / "eval_results.json"
    path.parent.mkdir()
    path.write_text(file_text("kernelbench.json"))
    stats = {"mean": 5.0, "std": 0.5, "num_trials": 10, "hardware": "Example GPU"}

    [run] = read_path(path).submissions
    [baseline] = reading({"level2": {"1_Add.py": stats, "2_Mul.py": None}}).submissions

    assert (run.kernel_id, run.implementation.name) == ("kernelbench-level2", "model_level2")
    assert (baseline.kernel_id, baseline.device) == (run.kernel_id, run.device)
    assert [(c.id, c.status, c.time_s) for c in (*run.cases, *baseline.cases)] == [
        ("1", "passed", 0.0025),
        ("2", "failed", None),
        ("10", "skipped", None),
        ("1", "unchecked", 0.005),
        ("2", "skipped", None),
    ]
    assert run.cases[1].error == "did not compile: no such header"


def test_each_of_kernelbench_s_samples_is_an_implementation():
    first = json.loads(file_text("kernelbench.json"))["1"][0]

    found = reading({"1": [first, first | {"sample_id": 1}]}, "run.json")

    assert [s.implementation.name for s in found.submissions] == ["run/sample-0", "run/sample-1"]
    assert "does not say its level" in found.warnings[0]
    assert only_case({"1": first}).time_s == 0.0025


def test_data_js_is_a_history_without_e_mail_addresses():
    old, new = reading(file_text("data.js")).submissions

    assert (old.kernel_id, old.implementation.name) == ("Sorting", "fast")
    assert [s.cases[0].time_s for s in (old, new)] == pytest.approx([250e-9, 125e-9])
    assert (new.commit.id, new.commit.time) == ("2" * 40, "2026-01-02T09:00:00+00:00")
    assert (new.commit.subject, f"{new.ran_at:%F %T}") == ("Step 2 for", "2026-01-05 08:00:02")
    assert "@" not in documents.dumps(new)


def test_a_history_that_has_grown_repeats_none_of_its_runs():
    data = json.loads(file_text("data.js").partition("=")[2])
    data["entries"]["Sorting"].pop()

    [earlier], [later, _] = reading(data).submissions, reading(file_text("data.js")).submissions

    assert documents.digest(earlier) == documents.digest(later)


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("ns/iter", {"time_s": 2e-9}),
        ("ns/op\t 16 B/op\t 5 MB/s", {"time_s": 2e-9}),
        ("ops/sec", {"items_per_s": 2}),
        ("MB/s", {"bytes_per_s": 2e6}),
    ],
)
def test_the_action_s_unit_decides_what_a_value_is(unit, expected):
    benches = [{"name": "a", "unit": unit, "value": 2}, {"name": "b", "unit": "MB", "value": 2}]

    assert metrics(only_case(benches)) == expected | {"sample_count": 1}
    assert '"MB" were left out' in warnings(benches)


def test_google_benchmark_s_aggregates_in_a_history_are_no_cases():
    benches = [
        {"name": f"BM_a_{kind}", "value": value, "unit": "us/iter", "extra": "iterations: 3"}
        for kind, value in (("mean", 4), ("median", 3), ("stddev", 1))
    ]
    entry = {"date": 1, "tool": "googlecpp", "benches": benches}

    case = only_case({"lastUpdate": 1, "entries": {"Benchmark": [entry]}})

    assert (case.label, case.time_s) == ("BM_a", 3e-6)


def test_early_traces_of_two_devices_stay_apart():
    def on(device, batch):
        evaluation = TRACES[0]["evaluation"] | {"environment": {"device": device}}
        return TRACES[0] | {"evaluation": evaluation, "workload": {"axes": {"batch": batch}}}

    first, second = reading([on("GPU A", 7), on("GPU B", 7.0)]).submissions

    assert (first.device.name, second.device.name) == ("GPU A", "GPU B")
    assert first.cases[0].id == second.cases[0].id


def history_of(*runs):
    entries = [
        {"commit": {"id": f"{n}" * 40}, "date": 1e12 + n, "tool": "catch2", "benches": benches}
        for n, benches in enumerate(runs)
    ]
    return reading({"lastUpdate": 1e12, "repoUrl": "", "entries": {"Suite": entries}})


def test_a_range_in_a_smaller_unit_is_not_taken_for_the_noise():
    ranges = {"a": "± 95.4", "b": "± 0.037"}
    read = history_of(
        [{"name": n, "value": 3.7, "unit": "us", "range": r} for n, r in ranges.items()]
    )
    assert [case.noise for case in read.submissions[0].cases] == [None, pytest.approx(0.01)]
    assert "larger than their values" in read.warnings[0]


def test_a_history_whose_cases_change_is_told_how_to_rank_the_newest():
    a, b = ({"name": name, "value": 1, "unit": "us"} for name in "ab")
    assert "--adopt-cases" in history_of([a], [b]).hints[0]
    assert not any("--adopt-cases" in hint for hint in history_of([a], [a]).hints)


@pytest.mark.parametrize("damage", [{"name": ""}, {"name": None}, {"value": "fast"}])
def test_one_bad_value_does_not_refuse_a_history(damage):
    good = {"name": "scan", "value": 10, "unit": "us"}

    read = history_of([good], [good, good | {"name": "sort"} | damage], [good])

    assert [[case.label for case in run.cases] for run in read.submissions] == [["scan"]] * 3
    assert "left out: entries.Suite[1].benches[1]" in read.warnings[0]
