"""The arithmetic and reporting of benchmarks/gpu.py, on made-up times."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from benchmarks import gpu, steadiness
from benchmarks import gpu_targets as targets
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.plan import Plan, RunOutcome
from runner.reasons import Cancelled
from runner.suite import run_plan
from tests.conftest import ROOT
from tests.runner.devices.pretend_gpu import child_environment
from zoo.catalog import load_kernel
from zoo.importers.reading import read_path
from zoo.metrics import Metric
from zoo.results import CaseResult, DeviceModel, Implementation, RunResult
from zoo.units import Hint

DEVICE = DeviceInfo(
    kind="cuda", index=0, arch="sm_90", model=DeviceModel("Made Up 1"), timing="events"
)


def entry(name, times_s, noise=0.005, kernel="nms"):
    """A time of None is a failed case."""
    cases = tuple(
        CaseResult(
            id=case,
            correctness="passed" if time_s else "failed",
            accept=bool(time_s),
            accept_reason="ok",
            metrics=(
                Metric("time_s", time_s or 0, Hint.DURATION),
                Metric("noise", noise, Hint.PERCENTAGE),
                Metric("floor_s", 2e-6, Hint.DURATION),
            ),
        )
        for case, time_s in times_s.items()
    )
    return RunResult(
        kernel_id=kernel,
        ran_at=datetime(2024, 1, 1, tzinfo=UTC),
        runner_id="test",
        arch="sm_90",
        implementation=Implementation(name),
        device=DEVICE.model,
        cases=cases,
    )


NMS_CASES = [gpu.copy_case("a", 1), replace(gpu.copy_case("b", 1), presets=("suppressing",))]


@pytest.mark.parametrize(
    ("baseline", "verdicts", "found"),
    [
        (
            {"a": 32, "b": 8},
            ["met", "met", "met"],
            ["16.00x (best)", "8.00x", "at least 8.00x (b)"],
        ),
        ({"a": 100, "b": 4}, ["met", "missed", "met"], ["20.00x (best)", "4.00x"]),
        ({"a": 0.5, "b": 50}, ["missed", "met", "missed"], ["5.00x (best)"]),
        ({"a": 50, "b": None}, ["not measured"] * 3, ["torchvision has no time for b"]),
        (None, ["not measured"] * 3, ["torchvision did not run"]),
    ],
)
def test_nms_is_judged_by_one_entry_that_passes_every_case(baseline, verdicts, found):
    ours = [
        entry("wins-one-case", {"a": 0.1, "b": 20}),
        entry("best", {"a": 1, "b": 1}),
        entry("fast-but-wrong", {"a": 0.01, "b": None}),
    ]
    judged = targets.nms_speed(ours, baseline and entry("torchvision", baseline), NMS_CASES)
    assert [target.verdict for target in judged] == verdicts
    assert [target.found for target in judged][: len(found)] == found


@pytest.mark.parametrize(
    ("known_us", "reported_us", "verdict"),
    [
        (10, 12.9, "met"),
        (10, 13.1, "missed"),
        (10, 10.9, "missed"),
        (1000, 1021, "met"),
        (1000, 1023, "missed"),
    ],
)
def test_the_timer_is_judged_beyond_the_floor(known_us, reported_us, verdict):
    case = gpu.copy_case("spin", 1, duration_s=known_us / 1e6)
    [target] = targets.timer(entry("spin", {"spin": reported_us / 1e6}), [case])
    assert target.verdict == verdict


@pytest.mark.parametrize(
    ("default_s", "verdict"), [(12.9e-6, "met"), (13.1e-6, "missed"), (None, "not measured")]
)
def test_the_default_stream_is_held_against_the_runners(default_s, verdict):
    default, own = entry("default", {"spin": default_s}), entry("own", {"spin": 12e-6})
    assert targets.default_stream(default, own, "spin").verdict == verdict


@pytest.mark.parametrize(
    ("second_s", "noise", "verdict", "found"),
    [
        (1.004, 0.005, "met", "0.40% apart, one rank"),
        (1.008, 0.005, "missed", "0.80% apart, two ranks"),
        (1 / 1.02, 0.05, "missed", "2.00% apart, one rank"),
    ],
)
def test_twins_must_agree_and_share_a_rank(second_s, noise, verdict, found):
    target = targets.twins(entry("x", {"a": 1}, noise), entry("y", {"a": second_s}, noise), ["a"])
    assert (target.verdict, target.found) == (verdict, found)


@pytest.mark.parametrize(("slow_s", "verdict"), [(2.3, "met"), (2.4, "missed")])
def test_every_large_case_must_come_near_its_copy(slow_s, verdict):
    large = [gpu.copy_case("a", 1), gpu.copy_case("b", 2)]
    copy = entry("memcpy", {"8-bytes": 1, "16-bytes": 2})
    target = targets.bandwidth("softmax", entry("tuned", {"a": 0.5, "b": slow_s}), copy, large)
    assert target.verdict == verdict
    assert target.found.startswith("200.0% (a), 8")


@pytest.fixture
def made_up_gpu(monkeypatch):
    """Sets the time of every case of an implementation; any other takes 100 µs."""
    times_s = {"torchvision": 2e-3, "torch": 2e-4}

    def run_plan(plan, watcher):
        def time_s(name, case):
            return times_s.get(name, case.signature.attrs.get("duration_s", 98e-6) + 2e-6)

        ran = [
            entry(e.name, {c.name: time_s(e.name, c) for c in plan.cases}, kernel=plan.kernel.name)
            for e in plan.entrants
            if times_s.get(e.name) != "unavailable"
        ]
        return RunOutcome(device=DEVICE, submissions=ran)

    monkeypatch.setattr(gpu, "find_devices", lambda choice: [DEVICE])
    monkeypatch.setattr(gpu, "run_plan", run_plan)
    monkeypatch.setattr(steadiness, "measure", lambda *_: [steadiness.same_time("x", [1, 1.01])])
    return times_s


def test_a_whole_run_states_every_target_and_writes_the_documents(made_up_gpu, tmp_path, capsys):
    assert gpu.main(["--write", str(tmp_path / "results")]) == 0
    lines = capsys.readouterr().out.partition("== Targets on Made Up 1 ==")[2].splitlines()
    assert sum(line.startswith("met ") for line in lines) == 18
    assert len(list((tmp_path / "results").iterdir())) == 7
    written = read_path(tmp_path / "results" / "nms-made-up-1.jsonl").submissions
    names = {submission.implementation.name for submission in written}
    assert {"by_shape", "torchvision"} <= names
    assert gpu.TWIN not in names


@pytest.mark.parametrize(
    ("change", "status"),
    [({"torch": 5e-5}, 1), ({"simple": None}, 1), ({"torch": "unavailable"}, 3)],
)
def test_the_exit_status_tells_a_miss_from_a_gap(made_up_gpu, change, status):
    made_up_gpu.update(change)
    assert gpu.main(["--only", "topk"]) == status


def test_each_part_is_saved_as_it_ends(made_up_gpu, monkeypatch, tmp_path):
    run_plan = gpu.run_plan

    def lose_the_gpu_at_rmsnorm(plan, watcher):
        if plan.kernel.name == "rmsnorm":
            raise Cancelled
        return run_plan(plan, watcher)

    monkeypatch.setattr(gpu, "run_plan", lose_the_gpu_at_rmsnorm)
    assert gpu.main(["--write", str(tmp_path), "--report", str(tmp_path / "targets.txt")]) == 130
    saved = {path.name for path in tmp_path.iterdir()}
    assert saved == {"nms-made-up-1.jsonl", "softmax-made-up-1.jsonl", "targets.txt"}
    assert "softmax reaches 85% of a copy's" in (tmp_path / "targets.txt").read_text()


def test_steadiness_saves_each_target_as_it_comes(made_up_gpu, monkeypatch, tmp_path):
    def lose_the_gpu_after_one(*_):
        yield steadiness.same_time("among ten", [1, 1.01])
        raise Cancelled

    monkeypatch.setattr(steadiness, "measure", lose_the_gpu_after_one)
    assert gpu.main(["--only", "steadiness", "--report", str(tmp_path / "targets.txt")]) == 130
    assert "among ten" in (tmp_path / "targets.txt").read_text()
    assert gpu.main(["--skip", "steadiness"]) == 0


def test_only_results_that_are_kept_are_inspected(made_up_gpu, monkeypatch):
    run_plan, asked = gpu.run_plan, []

    def noting(plan, watcher):
        asked.append((plan.kernel.name, plan.resources, plan.ceilings))
        return run_plan(plan, watcher)

    monkeypatch.setattr(gpu, "run_plan", noting)
    gpu.main(["--only", "softmax"])
    assert asked == [("softmax", True, True), ("gpu_copy", False, False)]


@pytest.mark.parametrize(("ratio", "verdict"), [(1.04, "met"), (1.06, "missed"), (0.94, "missed")])
def test_a_time_beside_others_must_be_within_five_percent_of_that_alone(ratio, verdict):
    assert steadiness.same_time("among ten", [ratio * 1.2, ratio / 1.2]).verdict == verdict


def test_reduce_sum_is_held_against_a_stream_that_only_reads(made_up_gpu, capsys):
    made_up_gpu["read"] = 50e-6
    assert gpu.main(["--only", "reduce_sum"]) == 1
    assert "85% of a read-only stream's bandwidth" in capsys.readouterr().out


def test_the_read_only_stream_reads_every_word():
    kernel = load_kernel(gpu.HERE / "gpu_copy")
    cases = [gpu.read_case(str(words), words) for words in (4, 2 * gpu.READ_TILE + 12)]
    entrants, [device] = [Entrant("read", kernel.path / "read.py")], find_devices("emulated")
    outcome = run_plan(Plan(kernel=kernel, cases=cases, entrants=entrants, device=device))
    assert [case.error for case in outcome.submissions[0].cases] == [None, None]


def gpu_check(folder, **environment):
    variables = [f"PYTHON={sys.executable}", f"GPU_CHECK_DIR={folder}", "GPU_ARGS=--only timer"]
    command = ["make", "-C", ROOT, "gpu-check", *variables]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_gpu_check_without_a_gpu_fails_at_once(tmp_path):
    done = gpu_check(tmp_path / "out", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, (tmp_path / "out").exists()) == (2, False)
    assert "no GPU is available" in done.stderr


def test_gpu_check_runs_the_benchmark_and_fails_if_the_tests_do(tmp_path):
    done = gpu_check(tmp_path, **child_environment(), PYTEST_ADDOPTS="-k no_such_test")
    assert done.returncode == 2
    logs = {path.stem: path.read_text() for path in tmp_path.glob("*.log")}
    assert logs.keys() == {"answers", "runner", "speed"}
    assert all("deselected" in logs[part] for part in ("answers", "runner"))
    assert (tmp_path / "targets.txt").read_text().count("beyond a floor of") == 3


def run_as_a_command(*arguments, **environment):
    command = [sys.executable, gpu.__file__, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_without_a_gpu_it_says_so():
    done = run_as_a_command(CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no GPU is available" in done.stderr


def test_it_goes_through_the_runner_and_the_code_for_real_gpus():
    done = run_as_a_command("--only", "timer", **child_environment())
    # The pretend GPU's times mean nothing, so the targets may be met or missed.
    assert done.returncode in (0, 1), done.stderr
    assert done.stdout.count("beyond a floor of") == 3
    assert re.search(r"on the default stream .*s against \d", done.stdout)
