"""An exported package of kernels whose reference is in NumPy. It is used without PyTorch."""

import ctypes
import json
import shutil

import pytest

from runner.toolchain.toolkit import find_toolkit
from tests.conftest import ROOT
from tests.runner.exporting.packages import case, cases_json, export, use
from zoo.catalog import BUNDLED, find_kernel, load_kernel
from zoo.results import DeviceModel

# Its tuned value shows in the answer, and its loads need aligned memory.
CPP = """
// TUNABLES = {"MARK": [0, 100]}
#include <cstdint>
#include <stdexcept>
void solution(float alpha, const float* x, const float* y, float* out, int n) {
    if ((uintptr_t(x) | uintptr_t(y) | uintptr_t(out)) % 64) throw std::runtime_error("misaligned");
    for (int i = 0; i < n; ++i) out[i] = alpha * x[i] + y[i] + MARK;
}
"""
PREPARE = """
import numpy as np
TUNABLES = {{"MARK": [0, 100]}}
def prepare(case):
    own, kept = np.empty(case.outputs["out"].shape, np.float32), {{}}
    def run(inputs, outputs):
        {}
    return run
"""
SUM = 'inputs["alpha"] * inputs["x"] + inputs["y"] + case.tunables["MARK"]'
BODIES = {
    2: f'outputs["out"][...] = {SUM}; return inputs["x"]',
    3: f"own[...] = {SUM}; return own",
    4: f'inputs = kept.setdefault(0, inputs); outputs["out"][...] = {SUM}',
    5: "raise OSError('no such file')",
}
UNCHECKED = """
random_inputs = None
def reference(case, inputs):
    return dict.fromkeys(case.outputs, inputs["alpha"] * inputs["x"] + inputs["y"])
"""
START = """
import numpy as np, pytest, fast
ones = lambda n, dtype=np.float32: np.ones(n, dtype)
def mark(alpha, x):
    return (fast.saxpy(alpha, x, x) - (alpha * x + x)).max().round()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    shutil.copytree(ROOT / "runner/kernel_template", folder / "saxpy")
    cases = [case(f"n{n}", {"alpha": 0.1, "x": [n], "y": [n]}, {"out": [n]}) for n in range(1, 7)]
    (folder / "saxpy/cases.json").write_text(cases_json(*cases))
    winners = {f"n{n}": ("mine.py", PREPARE.format(b), {"MARK": 100}) for n, b in BODIES.items()}
    winners["n6"] = ("mine.cpp", CPP, {"MARK": 100})
    saxpy = load_kernel(folder / "saxpy")
    others = [(find_kernel(name), {}) for name in ("topk", "prefix_sum")]
    shutil.copytree(folder / "saxpy", folder / "update")
    shutil.copytree(folder / "saxpy", folder / "NAMES")
    (folder / "NAMES/reference.py").write_text(UNCHECKED)
    others.append((load_kernel(folder / "NAMES"), {}))
    updated = case("n2", {"alpha": 0.5, "x": [2], "y": [2]}, {"y": [2]})
    (folder / "update/reference.py").write_text(UNCHECKED)
    (folder / "update/cases.json").write_text(cases_json(updated))
    adds = PREPARE.format('outputs["y"] += inputs["alpha"] * inputs["x"]').replace('"out"', '"y"')
    others.append((load_kernel(folder / "update"), {"n2": ("mine.py", adds)}))
    export(folder / "fast", [(saxpy, winners), (find_kernel("nms"), {}), *others])
    export(folder / "elsewhere", [(saxpy, winners)], DeviceModel("Another CPU", "cpu"))
    return folder


def check(folder, script):
    return use(folder, START + script, hidden=["torch"])


def test_a_winner_runs_with_its_tuned_values_only_where_it_was_checked(folder):
    script = """
for _ in range(2):
    assert mark(0.1, ones(2)) == mark(0.1, ones(6)) == mark(np.float32(0.1), ones(7)[1:]) == 100
    others = [ones(1), ones(7), ones(6, np.float64), ones(12)[::2], ones((1, 6))]
    assert [mark(0.1, x) for x in others] + [mark(0.2, ones(6))] == [0] * 6
assert (fast.stats()["saxpy"]["hits"], fast.stats()["saxpy"]["fallbacks"]) == (6, 12)
import elsewhere as fast
assert mark(0.1, ones(6)) == 0
assert fast.stats()["saxpy"]["reasons"] == {"no winner for this device": 1}
"""
    check(folder, script)


def test_no_call_spoils_an_earlier_answer_or_reads_an_earlier_input(folder):
    script = """
first, second = fast.saxpy(0.1, ones(3), ones(3)), fast.saxpy(0.1, ones(3), 2 * ones(3))
assert (first[0].round(), second[0].round()) == (101, 102)
with pytest.warns(RuntimeWarning, match="keeps a buffer or a value"):
    assert mark(0.1, ones(4)) == mark(0.1, 5 * ones(4)) == 0
with pytest.warns(RuntimeWarning, match="mine.py cannot be used. OSError: no such file"):
    assert mark(0.1, ones(5)) == 0
assert fast.stats()["saxpy"]["reasons"] == {"the winner cannot run here": 3}
"""
    check(folder, script)


def test_the_reference_takes_any_shape_and_never_guesses_an_outputs_size(folder):
    script = """
values, indices = fast.topk(np.float32([[1, 5, 3]]), k=2)
assert values.dtype == np.float32 and indices.tolist() == [[1, 2]]
boxes, scores = np.float32([[[0, 0, 1, 1], [5, 5, 6, 6], [0, 0, 1, 1]]]), np.float32([[[3, 2, 1]]])
with pytest.raises(ValueError, match="needs the shape of selected_indices"):
    fast.nms(boxes, scores, 7, 0.5)
kept = fast.nms(boxes, scores, 7, 0.5, output_shapes={"selected_indices": (2, 3)})
assert kept[:, 2].tolist() == [0, 1]
"""
    check(folder, script)


def test_the_reference_refuses_what_it_is_not_written_for(folder):
    script = """
assert fast.saxpy(0.1, ones(2, float), ones(2, float)).dtype == float
assert fast.NAMES(0.5, ones(2, int), ones(2, int)).tolist() == [1.5, 1.5]
with pytest.raises(ValueError, match="reference of prefix_sum.* refuses"):
    fast.prefix_sum(np.float64([0.5, 0.5, 0.75]))
with pytest.raises(TypeError, match="no case has the attr axis"):
    fast.prefix_sum(ones(3), axis=0)
with pytest.raises(TypeError, match="call it as prefix_sum"):
    fast.prefix_sum([1, 2])
"""
    check(folder, script)


def test_a_winner_updates_an_input_in_place_once(folder):
    script = """
for y in (ones(2), ones(3)[1:]):
    assert fast.update(0.5, ones(2), y) is y and y.tolist() == [1.5, 1.5]
assert fast.stats()["update"]["hits"] == 2
"""
    check(folder, script)


@pytest.mark.skipif(find_toolkit() is None, reason="install the extra nvcc")
def test_a_cuda_winner_builds_from_the_package_alone(tmp_path):
    softmax = load_kernel(BUNDLED / "softmax")
    name = next(each.name for each in softmax.cases if each.dtype == "float16")
    source = (ROOT / "examples/implementations/softmax.cu").read_text()
    export(
        tmp_path / "fast", [(softmax, {name: ("a.cu", source)})], DeviceModel("G", "cuda"), "sm_90"
    )
    cases = json.loads((tmp_path / "fast/kernels.json").read_text())["kernels"]["softmax"]["cases"]
    [winner] = [each["winners"]["G"]["forward"] for each in cases if each["winners"]]
    script = f"""
from fast._runtime import native
folder = fast._package.kernels["softmax"].folder / {winner["folder"]!r}
print(native._library(folder, {winner["unit"]!r}, "sm_90", 0)._name, end="")
"""
    parameters = ctypes.CDLL(check(tmp_path, script)).kernel_zoo_parameters
    parameters.restype = ctypes.c_char_p
    assert b"__half" in parameters()
