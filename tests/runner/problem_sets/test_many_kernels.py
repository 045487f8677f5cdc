"""A glob of kernels, and a folder of solutions."""

import json
import shutil
import signal
import time
from dataclasses import replace

import pytest

from runner.problem_sets.matching import match_solutions
from tests.runner.pytorch.problems import solution
from tests.runner.toy import HONEST
from zoo.catalog import KernelFolder
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem

SOURCES = {
    "level1_2_Relu": "level1/2_Relu.py",
    "level1_23_Softmax": "level1/23_Softmax.py",
    "level2_23_Fused": "level2/23_Fused.py",
    "scaled_rows": "scaled rows",
}


def matched(folder, *files):
    kernels = [
        KernelFolder(name, folder, "", "", {}, {}, problem=TorchProblem(source=source))
        for name, source in SOURCES.items()
    ]
    for name in files:
        (file := folder / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(solution("") if name.endswith(".json") else "class ModelNew: pass")
    other = replace(kernels[0], name="other", problem=TorchProblem(source="level3/2_Not_Chosen.py"))
    found = match_solutions(folder / "agent", kernels, [other])
    return {kernel: [entrant.name for entrant in own] for kernel, own in found.entrants.items()}


@pytest.mark.parametrize(
    ("file", "kernel"),
    [
        ("level_2_problem_23_sample_0_kernel.py", "level2_23_Fused"),
        ("level1_23_Softmax.py", "level1_23_Softmax"),
        ("23_softmax.py", "level1_23_Softmax"),
        ("level1/023.py", "level1_23_Softmax"),
        ("2.py", "level1_2_Relu"),
        ("problem_2/model_new.py", "level1_2_Relu"),
        ("2_Relu/23.py", "level1_2_Relu"),
        ("level_1/task_2/23.py", "level1_2_Relu"),
        ("L2_23_other/solution.py", "level2_23_Fused"),
        ("2_Not_Chosen.py", None),
        ("v2/anything.json", "scaled_rows"),
        ("level_3_problem_2.py", None),
        ("2d_helpers.py", None),
    ],
)
def test_a_file_is_matched_by_name_or_number(tmp_path, file, kernel):
    assert matched(tmp_path, file) == ({kernel: ["agent"]} if kernel else {})


def test_several_samples_get_names_of_their_own_and_a_doubt_is_refused(tmp_path):
    samples = [f"level_1_problem_2_sample_{n}_kernel.py" for n in (0, 1)]
    assert matched(tmp_path, *samples) == {"level1_2_Relu": ["agent", "agent-sample_1"]}
    with pytest.raises(InputError, match="could be for level1_23_Softmax or level2_23_Fused"):
        matched(tmp_path, "23.py")


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["p2/sample_0/k.py", "p2/sample_1/k.py", "23_Fused/sample_0/k.py"], ["", "-sample_1", ""]),
        (["a/2.py", "b/2.py", "b/23_Fused.py"], ["-a", "-b", "-b"]),
    ],
)
def test_a_run_or_a_sample_keeps_its_name_across_the_kernels(tmp_path, files, names):
    found = matched(tmp_path, *files)
    assert found["level1_2_Relu"] + found["level2_23_Fused"] == [f"agent{n}" for n in names]


@pytest.fixture
def four(toy):
    for number in (1, 2, 3, 10):
        shutil.copytree(toy.folder, toy.folder.with_name(f"toy{number}"))
        toy.write(f"kernels/toy{number}/implementations/cpu/plain", f"time.sleep(0.001); {HONEST}")
    toy.write("agent/toy1")
    toy.write("agent/toy2", "y[...] = 0")
    return ("--kernel", "toy?*", "--case", "small", "--implementation", toy.root / "agent")


def test_one_table_counts_every_kernel(toy, run_toy, four):
    toy.write("agent/toy10", top="import no_such_library")
    ran = run_toy(*four, "--output", toy.root / "all.jsonl")
    rows = [line.split() for line in ran.out.splitlines() if line.startswith(("toy", "agent"))][1:]
    assert [row[:2] for row in rows[:4]] == [
        ["toy1", "solved"],
        ["toy2", "wrong"],
        ["toy3", "not"],
        ["toy10", "unavailable"],
    ]
    assert rows[4][1:-1] == ["1", "of", "4", "(25%)"] * 3
    assert ran.status == 2
    saved = map(json.loads, (toy.root / "all.jsonl").read_text().splitlines())
    assert [each["kernel_id"] for each in saved] == ["toy1", "toy1", "toy2", "toy2"]


def test_a_stopped_run_goes_on_where_it_was(toy, four):
    reached = toy.root / "reached"
    waits = f"if not os.path.exists({str(reached)!r}): open({str(reached)!r}, 'w'); time.sleep(60)"
    toy.write("agent/toy3", top=waits)
    stopped = toy.start(*four, "--output", "all.jsonl")
    while not reached.exists() and stopped.poll() is None:
        time.sleep(0.02)
    stopped.send_signal(signal.SIGINT)
    assert ("goes on from here" in stopped.communicate()[1], stopped.returncode) == (True, 130)
    first = (toy.root / "all.jsonl").read_text().splitlines()

    toy.write("agent/toy2")
    resumed = toy.start(*four, "--output", "all.jsonl")
    printed, said = resumed.communicate()
    assert (resumed.returncode, said.count("done before"), "3 of 4" in printed) == (0, 1, True)
    lines = (toy.root / "all.jsonl").read_text().splitlines()
    assert (list(map(json.loads, lines[:2])), len(lines)) == (list(map(json.loads, first[:2])), 6)
    assert not list((toy.root / "data" / "unfinished").iterdir())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--kernel", "nothing*"], "no kernel matches"),
        (["--kernel", "toy*", "--baseline", "plain"], "--baseline is for one kernel"),
        (["--kernel", "toy*", "--implementation", "runs/mistyped"], "no file or folder"),
        (["--implementation", "kernels/toy/implementations"], "no file in"),
    ],
)
def test_a_mistake_is_told_before_anything_runs(toy, run_toy, monkeypatch, flags, words):
    monkeypatch.chdir(toy.root)
    ran = run_toy(*flags)
    assert (ran.status, words in ran.err) == (2, True), ran.err
