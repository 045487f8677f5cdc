"""`import_kernels`, and the problems that it writes."""

import json
import shutil

import pytest

from runner.cli import audit_cases, import_kernels, new_kernel, run_benchmarks
from runner.reasons import Reason
from tests.conftest import ROOT
from tests.runner.conftest import command, write
from tests.runner.pytorch.problems import (
    DEFINITION,
    LAYER,
    model,
    solution,
    workload,
    write_definition,
)
from zoo.cases import Tolerance
from zoo.catalog import find_kernel
from zoo.problems.starters import starters

pytestmark = pytest.mark.usefixtures("pytorch")


def run(kernel, *files):
    named = [part for file in files for part in ("--implementation", file)]
    flags = ("--preset", "smoke", "--device", "cpu", "--output", "-")
    return command(run_benchmarks, "--kernel", kernel, *flags, *named)


def reasons(ran):
    return {name: each["cases"][0]["accept_reason"] for name, each in ran.documents.items()}


def test_a_kernelbench_problem_imports_and_its_solutions_run(tmp_path, kernels):
    original = write(tmp_path / "level2" / "7_Layer (big).py", LAYER)
    assert command(import_kernels, original.parent, "--into", kernels).status == 0
    kernel = find_kernel("level2_7_Layer_big_")
    assert (kernel.set_name, kernel.description) == (
        "KernelBench level 2",
        "A layer with dropout, then softmax.",
    )
    assert kernel.reference_file.read_bytes() == original.read_bytes()
    published, smoke = kernel.cases
    assert published.signature.inputs["x"].shape == (2**16, 2**15)
    assert published.flops_per_call == 2 * 2**16 * 2**30
    assert (published.ranked, smoke.ranked, smoke.presets) == (True, False, ("smoke",))
    assert smoke.bytes_per_call < 4e6

    copied = LAYER.replace("Model", "ModelNew")
    files = [
        write(tmp_path / "same.py", "def prepare(x): pass\nclass ModelNew(Model): pass"),
        # KernelBench's own tolerance of 1e-4 would let this pass.
        write(tmp_path / "nearly.py", copied.replace("dim=1)", "dim=1) + 5e-5")),
        write(tmp_path / "starter.py", starters(kernel)[0].text),
    ]
    assert [starter.language for starter in starters(kernel)] == ["PyTorch", "Triton"]
    wrong = {"nearly": Reason.WRONG, "starter": Reason.WRONG}
    ran = run(kernel.name, "eager", *files)
    assert reasons(ran) == {"eager": "ok", "same": "ok", **wrong}
    measured = ran.documents["same"]["problem_hash"]
    assert kernel.problem_hash() == measured
    write(kernel.reference_file, LAYER.replace("torch.rand(", "torch.randn("))
    assert find_kernel(kernel.name).problem_hash() != measured


def test_a_bad_problem_is_named_and_costs_the_others_nothing(tmp_path, kernels):
    sources = {
        "1_relu": model("return torch.relu(x)"),
        "2_random": model("return x + torch.rand_like(x)"),
        "3_state": model("self.n += 1; return x * self.n", init="self.n = 0"),
        "4_broken": model("return x @ x"),
        "5_in_place": model("return x.sub_(0.5).sum(1)"),
        "6_cancels": model("return (x - x.mean(1, keepdim=True)).mean(1)"),
        "10_exits": "import os\nos._exit(3)\n" + model("return x"),
    }
    for name, source in sources.items():
        write(tmp_path / "set" / f"{name}.py", source)
    ran = command(import_kernels, tmp_path / "set", "--into", kernels)
    assert ran.status == 1
    assert [line.split(".py: ")[1] for line in ran.out.splitlines()[:4:3]] == [
        "its output is random, since forward calls rand_like",
        "its process exited with status 3",
    ]
    assert "3_state.py: its output changes from call to call" in ran.out
    assert "(line 9, in forward)" in ran.out
    assert sorted(path.name for path in kernels.iterdir()) == ["1_relu", "5_in_place", "6_cancels"]
    assert find_kernel("5_in_place").cases[0].signature.in_place == ["x"]
    assert find_kernel("6_cancels").tolerances == {"float32": Tolerance(1e-4, absolute=1e-4)}

    audited = command(audit_cases, "--kernel", "[156]_*")
    assert audited.status == 1
    assert [line.split(None, 1) for line in audited.out.splitlines()[1:]] == [
        ["6_cancels", "zeros, a_fixed_answer, dropped_tail"],
        ["2", "of 3 kernels catch every mutant."],
    ]
    assert "6_cancels: imported but set aside" in ran.err
    assert find_kernel("6_cancels").why_it_cannot_tell.startswith("zeros would pass")
    assert find_kernel("1_relu").why_it_cannot_tell == ""

    edited = write(kernels / "1_relu" / "problem.py", model("return x.abs()"))
    again = command(import_kernels, tmp_path / "set" / "1_relu.py", "--into", kernels)
    assert (again.status, "differs" in again.err) == (0, True)
    assert "x.abs()" in edited.read_text()


def test_a_definition_imports_with_its_workloads_and_its_solutions_run(tmp_path, kernels):
    tolerance = {"max_atol": 0.5, "required_matched_ratio": 0.9, "max_error_cap": 2}
    records = [workload(40, tolerance=tolerance), workload(8), {"axes": {}, "inputs": {}}]
    write_definition(tmp_path / "sol", "a/definition.json", "a/workload.jsonl", records)
    ran = command(import_kernels, tmp_path / "sol", "--into", kernels)
    assert "workload.jsonl:3 is left out: it gives no size for the axis rows" in ran.err
    shutil.rmtree(tmp_path / "sol")
    kernel = find_kernel("scaled_rows")
    assert (kernel.set_name, kernel.description) == ("SOL-ExecBench", DEFINITION["description"])
    assert [(c.name, c.presets) for c in kernel.cases] == [("rows40", ()), ("rows8", ("smoke",))]
    assert kernel.tolerances["bfloat16"] == Tolerance(0.01, 0.01, outliers=0.01)
    assert kernel.cases[0].tolerances["float32"] == Tolerance(0.01, 0, 0.5, 0.1, 2)

    head = "def go(x, bias, index, scale, shift"
    codes = {
        "returns": (f"{head}): return x[index] * scale, bias + shift", False),
        "writes": (f"{head}, y, total): y[:] = x[index] * scale; total[:] = bias + shift", None),
        "needs_gpu": (f"{head}):\n    assert x.is_cuda", False),
    }
    files = [
        write(tmp_path / f"{name}.json", solution(code, name, destination_passing_style=writes))
        for name, (code, writes) in codes.items()
    ]
    files.append(write(tmp_path / "cuda.json", solution("", "in_cuda", languages=["cuda_cpp"])))
    files += [write(tmp_path / each.file_name, each.text) for each in starters(kernel)[:4:3]]
    ran = run(kernel.name, *files)
    unwritten = dict.fromkeys(["mine", "mine_torch"], Reason.WRITES_NOTHING)
    assert reasons(ran) == {"returns": "ok", "writes": "ok", **unwritten}
    assert sorted(ran.documents["writes"]["implementation"]["source"]) == ["helper.py", "main.py"]
    assert "needs_gpu is unavailable here: it needs a GPU" in ran.err
    assert "in_cuda is unavailable here: it has no PYBIND11_MODULE" in ran.err


def test_flashinfers_tree_imports_with_the_same_fingerprints_each_time(tmp_path, kernels):
    traces = [{"definition": "scaled rows", "workload": workload(rows)} for rows in (8, 8, 9)]
    names = ("definitions/op/rows.json", "workloads/op/rows.jsonl")
    write_definition(tmp_path / "trace", *names, traces)
    write(tmp_path / "trace/solutions/s.json", solution("'axes' 'outputs'"))
    command(import_kernels, tmp_path / "trace", "--into", kernels)
    named = [tmp_path / "trace" / name for name in names]
    command(import_kernels, *named, "--into", kernels, "--name", "again")
    first, second = find_kernel("scaled_rows"), find_kernel("again")
    assert (first.set_name, first.tolerances["float32"].outliers) == ("FlashInfer-Bench", 0)
    assert [case.name for case in first.cases] == ["rows8", "rows9"]
    assert [c.fingerprint for c in first.cases] == [c.fingerprint for c in second.cases]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"axes": {"rows": {"type": "expr", "expression": "exit()"}}}, "no size for the axis"),
        ({"inputs": {"x": {"shape": [], "dtype": "float4_e2m1"}}}, "x is float4_e2m1"),
        ({"reference": "def run(bias, x, index, scale, shift): pass"}, "by position"),
        ({"inputs": []}, "the definition is malformed"),
        ({"reference": None}, "the definition is malformed"),
    ],
)
def test_a_definition_that_cannot_be_taken_says_why(tmp_path, kernels, edit, words):
    write_definition(tmp_path, "d.json", "d.jsonl", [workload(8)], DEFINITION | edit)
    ran = command(import_kernels, tmp_path / "d.json", "--into", kernels)
    assert (ran.status, words in ran.out, list(kernels.iterdir())) == (1, True, []), ran.out


def test_a_new_kernel_in_pytorch_runs_compiled_and_a_hanging_reference_is_stopped(kernels):
    assert command(new_kernel, "own", "--torch", "--into", kernels).status == 0
    write(kernels / "own/problem.py", "def run(alpha, x, y): return alpha * x + y")
    cases = json.loads((ROOT / "runner/kernel_template/cases.json").read_text())["cases"]
    write(kernels / "own/cases.json", json.dumps({"cases": cases[:1]}))
    assert reasons(run("own", "compiled")) == {"compiled": "ok"}
    write(kernels / "own/problem.py", "import time\ndef run(*inputs): time.sleep(60)")
    ran = command(audit_cases, "--kernel", "own", "--timeout", 0.5)
    assert (ran.status, "the reference takes over 0.5 s" in ran.err) == (2, True)
