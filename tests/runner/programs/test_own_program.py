"""Kernel folders whose own program prints the results."""

import json
import platform
import re
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from runner.cli import audit_cases
from runner.devices.discovery import find_devices
from runner.plan import Plan, Watcher, choose_entrants
from runner.programs import ProgramReader
from runner.suite import run_plan
from runner.toolchain import driver
from tests.conftest import ROOT
from tests.payloads import case_payload, payload
from tests.repositories import commit_all
from tests.runner.devices.pretend_gpu import Driver
from tests.runner.programs.folders import printing, timing, write_program
from zoo.cases import select
from zoo.catalog import find_kernel, load_kernel
from zoo.errors import InputError
from zoo.results import DeviceModel

FAILS = case_payload(correctness="failed", accept=False, error="wrong at 3")
UNBUILT = {"accept": False, "accept_reason": "no nvcc", "build_ok": False}
NAMELESS = {
    "table": "name,time_us\nsmall,7\n",
    "nsys": "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),"
    "Name\n100.0,70,10,7.0,7.0,7,7,0.0,add\n",
    "pytest": json.dumps(
        {
            "machine_info": {"machine": "x86_64", "cpu": {"brand_raw": "Its CPU"}},
            "benchmarks": [{"name": "add", "fullname": "add", "stats": {"median": 7, "mean": 7}}],
        }
    ),
}


@pytest.fixture
def run(toy, run_toy):
    def run_script(script, *arguments, manifest=""):
        write_program(toy.folder, script, manifest)
        return run_toy("--output", "-", *arguments)

    return run_script


def plan_for(device):
    kernel = find_kernel("toy")
    entrants = choose_entrants(kernel, device.kind)
    return Plan(kernel=kernel, cases=select(kernel.cases), entrants=entrants, device=device)


def test_the_documented_script_runs(run):
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-program.md").read_text(), re.S)
    ran = run(script[1])
    document = ran.documents["numpy-sort"]
    assert (ran.status, [c["correctness"] for c in document["cases"]]) == (0, ["passed"] * 2)
    assert document["device"]["name"] == find_devices("cpu")[0].model.name
    assert (document["kernel_id"], 'kernel_id "sort" is stored as "toy"' in ran.err) == (
        "toy",
        True,
    )


def test_each_document_gets_the_commit_and_a_pull_requests_branch(toy, run_toy, monkeypatch):
    monkeypatch.setenv("GITHUB_HEAD_REF", "topic")
    other = printing(runner_id="other", commit={"id": "abc1234", "branch": "main"})
    write_program(toy.folder, printing() + other)
    head = commit_all(toy.root, "Tile it")
    own, other = run_toy("--output", "-").documents.values()
    assert (own["commit"]["id"], own["commit"]["subject"]) == (head, "Tile it")
    assert other["commit"] == {"id": "abc1234", "branch": "topic"}
    assert (own["device"], own["implementation"]) == ({"name": "sm_90"}, {"name": "script"})
    source_file = "kernels/toy/benchmark.py"
    assert own["environment"] == {"host": platform.node(), "source_file": source_file}

    write_program(toy.folder, printing())
    assert run_toy("--output", "-").documents["script"]["implementation"]["source_hash"]


def test_a_command_may_print_another_tools_format(run):
    sample = ROOT / "tests/zoo/importers/files/gbench.json"
    ran = run("raise SystemExit(9)", manifest=f"command = ['cat', '{sample}']")
    document = ran.documents["benchmark"]
    assert (document["kernel_id"], document["imported"]["format"]) == ("toy", "gbench-json")


def test_results_that_name_no_device_are_stored_for_the_runners(run, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(driver, "load_driver", Driver)
    [cpu] = find_devices("cpu")
    ran = run("print('name,time_us\\nsmall,7')")
    document = ran.documents["benchmark"]
    assert (document["device"]["name"], document["arch"]) == (cpu.model.name, cpu.arch)
    assert f"stored for {cpu.model.name}" in ran.err
    named = run("print('name,device,time_us\\nsmall,H100,7')").documents["benchmark"]
    assert named["device"]["name"] == "H100"


@pytest.mark.parametrize(
    ("kind", "has_driver", "devices", "file", "name"),
    [
        ("cpu", False, ["cpu", "cuda"], "table", "the runner's"),
        # A GPU, and no CuPy to find it with.
        ("cpu", True, ["cpu", "cuda"], "table", "unknown"),
        ("cpu", True, ["cpu"], "table", "the runner's"),
        ("cuda", True, ["cpu", "cuda"], "table", "unknown"),
        ("cuda", True, ["cuda"], "table", "the runner's"),
        ("cpu", False, ["cpu", "cuda"], "nsys", "unknown"),
        ("cuda", True, ["cpu", "cuda"], "nsys", "the runner's"),
        ("cpu", False, ["cpu", "cuda"], "pytest", "Its CPU"),
        ("cpu", True, ["cpu", "cuda"], "pytest", "unknown"),
        ("cuda", True, ["cuda"], "pytest", "the runner's"),
    ],
)
def test_results_get_no_device_that_they_may_not_have_run_on(
    toy, monkeypatch, kind, has_driver, devices, file, name
):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(driver, "load_driver", lambda: Driver() if has_driver else None)
    write_program(toy.folder, "", f"devices = {devices}")
    device = replace(find_devices("cpu")[0], kind=kind, model=DeviceModel("the runner's"))
    plan, notes = plan_for(device), []
    [ran] = ProgramReader(plan.entrants[0], plan, notes.append).read(NAMELESS[file].encode())
    assert ran.device.name == name
    assert any("set devices in kernel.toml" in note for note in notes) == (name == "unknown")


def test_case_chooses_among_what_it_prints(run, monkeypatch):
    monkeypatch.setenv("ZOO_TOKEN", "secret")
    script = "assert (os.environ['ZOO_CASES'], os.getenv('ZOO_TOKEN')) == ('l* x', None)\n"
    script += printing(FAILS, case_payload("large"))
    ran = run(script, "--case", "x", "--case", "l*")
    assert (ran.status, len(ran.documents["script"]["cases"])) == (0, 1)
    assert "matches none of their cases, which are small" in run(printing(), "--case", "x").err


@pytest.mark.parametrize(
    "script", [printing(FAILS), printing(FAILS) + "sys.exit(7)", printing(overall=UNBUILT)]
)
def test_a_reported_failure_is_status_1(run, script):
    ran = run(script)
    assert (ran.status, list(ran.documents), "error:" in ran.err) == (1, ["script"], False)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("1 / 0", r"benchmark.py exited with status 1\n(.*\n)*  stderr: ZeroDivisionError"),
        ("os.abort()", "died of signal 6"),
        ("", "printed no result document"),
        ("print('all done')", r"no results that can be used:\n(.*\n)+  stdout: all done"),
        (printing(case_payload(correctness="fine")), r"cases\[0\].correctness: "),
        (f"print({payload()})", "printed a Python dict.*json.dumps"),
        (f"import pprint; pprint.pprint({payload()})", "printed a Python dict"),
        (f"print({payload()})\n" + printing(case_payload(correctness="fine")), "correctness: "),
        ("sys.stdout = sys.stderr\n" + printing(), "its document on stderr"),
        ("print('go'); sys.stdout = sys.stderr\n" + printing(), "its document on stderr"),
        (printing() + printing()[:120] + "')", "not valid JSON"),
        (printing() + printing(kernel_id="b"), r"several kernels \(toy, b\)"),
        ("while True: print('x' * 2**20); time.sleep(0.002)", "printed more than 32 MiB"),
    ],
)
def test_a_fault_is_named_and_is_status_2(run, script, words):
    ran = run(script)
    assert (ran.status, ran.out) == (2, "")
    assert re.search(words, ran.err), ran.err


def test_an_invalid_document_is_saved_and_named(run):
    ran = run(printing({"test_case_id": "lone"}))
    assert "cases[0].metrics: is required" in ran.err
    assert "lone" in Path(re.search(r"stdout is in (\S+)", ran.err)[1]).read_text()


def test_whole_documents_outlive_a_crash(run):
    ran = run(printing() + "sys.exit(3)")
    assert (ran.status, list(ran.documents)) == (2, ["script"])


def test_a_hang_ends_at_the_deadline(run):
    ran = run("time.sleep(999)", manifest="timeout = 0.2")
    assert (ran.status, "did not end within 0.2 s" in ran.err) == (2, True)
    assert "within 0.3 s" in run("time.sleep(999)", "--timeout", 0.3, manifest="timeout = 999").err


def test_a_daemon_neither_holds_the_run_up_nor_outlives_it(run, toy):
    daemon = "subprocess.Popen(['sleep', '999'], start_new_session=True)"
    assert run(f"open('pid', 'w').write(str({daemon}.pid))\n{printing()}").status == 0
    assert not Path("/proc", (toy.folder / "pid").read_text()).exists()


def test_a_plan_gives_it_one_gpu_and_can_be_cancelled(toy, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    write_program(toy.folder, timing("os.environ['CUDA_VISIBLE_DEVICES']"), 'devices = ["cuda"]')
    [cpu] = find_devices("cpu")
    plan = plan_for(replace(cpu, kind="cuda", index=1))
    assert run_plan(plan).submissions[0].cases[0].time_s == 7
    cancel = threading.Event()
    assert run_plan(plan, Watcher(on_progress=lambda _: cancel.set(), cancel=cancel)).cancelled
    with pytest.raises(InputError, match="no implementation for the cpu"):
        plan_for(cpu)
    with pytest.raises(InputError, match="only on --device cuda"):
        run_plan(replace(plan, device=cpu))


def test_the_gate_alternates_whole_runs_of_two_commits(toy, run_toy, monkeypatch):
    monkeypatch.setattr("runner.programs._RUNS", 2)
    log, report = toy.root / "log", toy.root / "report.json"
    script = f"read t < time; printf $t >> {log}; sed s/0.001/$t/ document"
    write_program(toy.folder, "", f"command = ['sh', '-c', '{script}']")
    (toy.folder / "document").write_text(json.dumps(payload(kernel_id="toy")))
    (toy.folder / "time").write_text("1\n")
    commit_all(toy.root)
    (toy.folder / "time").write_text("2\n")
    ran = run_toy("--baseline", "git:HEAD", "--report", report, "--output", "-")
    assert (ran.status, log.read_text()) == (1, "2112" * 2)
    assert json.loads(report.read_text())["cases"][0]["ratio"] == 2
    assert ("4 runs" in ran.err, len(ran.out.splitlines())) == (True, 1)


def test_a_file_of_results_or_a_broken_script_as_the_baseline(run, toy):
    results = toy.root / "base.jsonl"
    results.write_text(run(printing(case_payload(time_s=1.0), case_payload("large"))).out)
    assert run(printing(), "--baseline", results, "--case", "small").status == 0
    assert run(printing(), "--baseline", results).status == 1
    ran = run(printing(), "--baseline", write_program(toy.root / "old", "sys.exit(4)"))
    assert (ran.status, "the baseline's benchmark.py exited with status 4" in ran.err) == (2, True)


@pytest.mark.parametrize(
    "flags", [["--tune"], ["--profile"], ["--preset", "smoke"], ["--min-samples", 3]]
)
def test_flags_that_need_a_reference_are_refused(toy, run_toy, flags):
    write_program(toy.folder, printing())
    ran = run_toy(*flags)
    assert (ran.status, "runs its own program" in ran.err) == (2, True)


def test_it_is_listed_and_runs_among_many_kernels(toy, run_toy):
    write_program(toy.folder, printing())
    assert "benchmark.py" in run_toy("--list").out
    assert list(run_toy("--kernel", "to[y]", "--output", "-").documents) == ["script"]
    assert run_toy(module=audit_cases).status == 2


def test_a_command_that_is_absent_is_named(run):
    ran = run("", manifest="command = ['./bench', '-v']")
    assert "./bench -v cannot be started: ./bench: No such file" in ran.err
    assert "shell" not in ran.err


@pytest.mark.parametrize("command", [["make && ./bench"], ["false", "&&", "./bench"]])
def test_a_command_that_was_written_for_a_shell_is_told_how_to_get_one(run, command):
    ran = run("", manifest=f"command = {command}")
    assert (ran.status, 'command = ["sh", "-c", ' in ran.err) == (2, True)


@pytest.mark.parametrize(
    "line",
    ["command = []", "command = 'make'", "command = [1]", "devices = ['tpu']", "timeout = 0"],
)
def test_a_bad_manifest_names_its_key(tmp_path, line):
    write_program(tmp_path, "", line)
    with pytest.raises(InputError, match=f"{line.split()[0]}: must be"):
        load_kernel(tmp_path)


def test_a_script_beside_a_reference_is_no_program(toy):
    (toy.folder / "benchmark.py").touch()
    assert list(load_kernel(toy.folder).implementations("cpu")) == ["plain"]
    (toy.folder / "kernel.toml").write_text(f"command = ['{sys.executable}']")
    assert list(load_kernel(toy.folder).implementations("cpu")) == ["benchmark"]


def test_a_run_and_its_comparison_list_ten_cases_unless_verbose(run, toy):
    script = printing(*(case_payload(f"size{n}") for n in range(12)))
    short = run(script)
    (base := toy.root / "base.jsonl").write_text(short.out)
    flags = (["--verbose"], ["--baseline", base], ["--baseline", base, "--verbose"])
    printed = [short.err, *(run(script, *each).err for each in flags)]
    assert [len(re.findall(r"size\d", text)) for text in printed] == [10, 12, 10, 24]
    assert ["--verbose prints all" in text for text in printed] == [True, False, True, False]
