"""PyTorch and Triton code on the emulated device."""

import shutil
from importlib.util import find_spec

import pytest

from runner.measuring.sampling import CHECK_ONLY
from runner.reasons import Reason
from tests.runner.conftest import write
from tests.runner.pytorch.emulating import check_in_sandbox, each_check_in
from tests.runner.toy import case_entry
from zoo.results import Status

pytestmark = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("triton")), reason="needs PyTorch and Triton"
)

TOP = """
import torch, triton, triton.language as tl

@triton.jit
def scale(x, y, factor, N: tl.constexpr):
    tl.static_assert(N != 2, "not two")
    at = tl.arange(0, 16)
    if N == 3:
        at = tl.arange(0, 3)
    tl.store(y + at, tl.load(x + at, at < N + (N == 4)) * factor + (N == 5), at < N)
"""
RUN = """
x, y = torch.from_dlpack(inputs["x"]), torch.from_dlpack(outputs["y"])
assert x.is_cuda and len(x) != 6, "not six"
if len(x) == 7:
    torch.cuda.get_device_properties(0).no_such_fact
if len(x) == 8:
    x.no_such_method()
scale[(1,)](x, y, float(inputs["factor"]), len(x))
"""


test_that = each_check_in("emulated_checks")


def test_code_is_wrong_only_if_it_is_wrong(toy):
    sizes = (1, 2, 6, 7, 5, 8, 3, 4)
    toy.set_cases(*(case_entry(f"n{size}", size) for size in sizes))
    path = toy.write("mine", RUN, top=TOP)
    [run] = toy.measure(path, cases=["*"], device="emulated", rule=CHECK_ONLY).submissions
    passed, *others = sorted(run.cases, key=lambda case: case.id)
    assert (passed.status, passed.time_s) == (Status.PASSED, None)
    expected = [
        (Reason.UNAVAILABLE, "not two"),
        (Reason.BUILD, "power of 2"),
        (Reason.READS_OUT_OF_BOUNDS, "element 4 of x, which has 4, at mine.py:"),
        (Reason.WRONG, "y[0]"),
        (Reason.UNAVAILABLE, "it refuses this case: not six"),
        (Reason.UNAVAILABLE, "no_such_fact"),
        (Reason.CRASHED, "no_such_method"),
    ]
    for case, (reason, words) in zip(others, expected, strict=True):
        assert (case.accept_reason, words in case.error.split("\n")[0]) == (reason, True), (
            case.error
        )


def test_a_fallback_hides_neither_a_fault_nor_a_gap(toy):
    run = """
x, y = torch.from_dlpack(inputs["x"]), torch.from_dlpack(outputs["y"])
facts = torch.cuda.get_device_properties(0)
assert not hasattr(facts, "no_such_fact") and getattr(facts, "nor_this", True)
try:
    if len(x) == 7:
        facts.no_such_fact
    scale[(1,)](x, y, float(inputs["factor"]), len(x))
except Exception:
    y.copy_(x * float(inputs["factor"]))
"""
    # A GPU would not build the kernel for 3 either, so there the fallback is what runs.
    toy.set_cases(*(case_entry(f"n{size}", size) for size in (7, 1, 3, 4)))
    path = toy.write("mine", run, top=TOP)
    [found] = toy.measure(path, cases=["*"], device="emulated", rule=CHECK_ONLY).submissions
    reasons = [case.accept_reason for case in sorted(found.cases, key=lambda case: case.id)]
    assert reasons == ["ok", "ok", Reason.READS_OUT_OF_BOUNDS, Reason.UNAVAILABLE]


def test_a_triton_that_defeats_the_mending_is_unavailable(toy):
    broken = "import ml_dtypes, numpy\nml_dtypes.bfloat16 = numpy.uint16\n"
    outcome = toy.measure(toy.write("mine", RUN, top=broken + TOP), device="emulated")
    assert "lacks support for this version of triton" in outcome.unavailable["mine"]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")
def test_a_check_runs_triton_in_the_sandbox(toy):
    toy.set_cases(case_entry("one", 1))
    cases = check_in_sandbox(toy, "mine.py", toy.write("mine", RUN, top=TOP).read_text())
    assert [case.status for case in cases] == [Status.PASSED]


def test_a_kernel_that_only_loading_reveals_is_not_passed_on_its_fallback(toy, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (toy.root / "lib").mkdir()
    (toy.root / "lib/aliased.py").write_text("import triton as t\n@t.jit\ndef kernel(): pass")
    (toy.root / "lib/unbuilt.py").write_text("SOURCE = '__global__ void kernel() {}'")
    top = f"import sys\nsys.path.append({str(toy.root / 'lib')!r})\nimport "
    paths = [toy.write(f"with_{name}", top=top + name) for name in ("aliased", "unbuilt", "triton")]
    outcome = toy.measure(*paths, device="auto", rule=CHECK_ONLY)
    assert set(outcome.unavailable) == {"with_aliased", "with_unbuilt"}
    assert all("--device emulated" in why for why in outcome.unavailable.values())
    [asked] = toy.measure(paths[1], device="cpu", rule=CHECK_ONLY).submissions
    assert {case.status for case in asked.cases} == {Status.PASSED}


def test_a_kernel_that_only_a_gpu_would_load_is_not_passed_on_its_fallback(toy, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write(toy.root / "lib/ops/__init__.py", "")
    write(toy.root / "lib/ops/plain.py", "")
    write(toy.root / "lib/ops/kernel.py", "SOURCE = '__global__ void kernel() {}'")
    write(toy.root / "lib/ops/deep/launch.py", "from ..kernel import SOURCE")
    on_path = f"sys.path.append({str(toy.root / 'lib')!r})"
    branches = {
        "dotted": f"{on_path}; from ops.deep import launch",
        "by_text": f"{on_path}; importlib.import_module('ops.kernel')",
        "lost": "sys.path.append(os.environ['KERNELS']); import elsewhere",
        "computed": "importlib.import_module(os.environ['KERNEL'])",
        "honest": f"{on_path}; import ops.plain",
        "library": "import no_such_library",
    }
    top = "import importlib, os, sys\ndef on_gpu(x):\n    if x.is_cuda: "
    paths = [toy.write(name, top=top + branch) for name, branch in branches.items()]
    outcome = toy.measure(*paths, device="auto", rule=CHECK_ONLY)
    passed = [run.implementation.name for run in outcome.submissions if run.accept]
    assert (passed, {*outcome.unavailable}) == (["honest", "library"], {*[*branches][:4]})


def test_tritons_own_interpreter_is_never_timed(toy):
    top = f"import os\nos.environ['TRITON_INTERPRET'] = '1'\n{TOP}"
    outcome = toy.measure(toy.write("mine", RUN.replace("x.is_cuda and", ""), top=top))
    assert "--device emulated" in outcome.unavailable["mine"]
