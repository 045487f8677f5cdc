"""bfloat16 and float8, tensors updated in place, a reference's own comparison, and huge cases."""

import json

import ml_dtypes
import numpy as np
import pytest

from runner.devices.cpu import CpuDevice
from runner.devices.dlpack import type_code
from runner.devices.emulated.fake_cupy.package import installed
from runner.measuring import room
from runner.measuring.correctness import Expected
from runner.reasons import Reason
from tests.runner.toy import case_entry
from zoo.cases import Tensor, Tolerance
from zoo.cases.dtypes import SMALL_FLOATS, dtype_named, range_of
from zoo.compare.matching import MEASURED_ALONE
from zoo.results import Status

small_floats = pytest.mark.parametrize("name", SMALL_FLOATS)


def typed_case(dtype, name="small", **more):
    entry = case_entry(name, 16, **more)
    entry["inputs"]["x"]["dtype"] = entry["outputs"]["y"]["dtype"] = dtype
    return entry


def add_to_reference(toy, code):
    with (toy.folder / "reference.py").open("a") as file:
        file.write(code)


@small_floats
def test_one_unit_in_the_last_place_is_a_small_error_and_is_reported(name):
    right = np.array([1, 2, np.nan], dtype_named(name))
    step = float(ml_dtypes.finfo(right.dtype).eps)
    got = np.array([1 + step, 2, np.nan], right.dtype)
    passed = Expected({"y": right}, {name: Tolerance(relative=step)}, {}).judge({"y": got}, 0x7B)
    assert (passed.symptom, passed.max_abs_err) == (None, step)
    failed = Expected({"y": right}, {name: Tolerance(relative=step / 2)}, {}).judge(
        {"y": got}, 0x7B
    )
    assert failed.symptom.detail.startswith(f"y[0] is {float(got[0]):.6g}, expected 1 within")
    assert range_of(right.dtype)[1] == float(ml_dtypes.finfo(right.dtype).max)


@small_floats
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("y[...] = x * factor", "ok"),
        ("y[:8] = x[:8] * factor", Reason.WRITES_PART),
        ("y[...] = x * factor; y[3] = np.nan", Reason.NAN),
        ("y[...] = x", Reason.WRONG),
    ],
)
def test_every_check_applies_to_a_small_float(toy, name, code, reason):
    toy.set_cases(typed_case(name))
    assert toy.result(code).accept_reason == reason


@small_floats
@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_small_float_leaves_by_dlpack_as_its_own_type(name, version):
    tensor, device = Tensor((4,), dtype_named(name)), CpuDevice()
    array = device.view(device.allocate(tensor.nbytes), tensor)
    options = {"max_version": version} if version else {}
    capsules = array[1:].__dlpack__(**options), array.astype(np.float32).__dlpack__(**options)
    assert [type_code(each).value for each in capsules] == [SMALL_FLOATS[name].dlpack_code, 2]


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_the_emulators_float8_rounds_as_ml_dtypes_does_but_saturates(name):
    source = f"""#include <cuda_fp8.h>
    typedef __nv_fp8_{name[7:11]} T;
    extern "C" __global__ void narrow(const float* x, T* y) {{ y[blockIdx.x] = T(x[blockIdx.x]); }}
    extern "C" __global__ void widen(T* x, float* y) {{ y[blockIdx.x] = float(x[blockIdx.x]); }}
    """
    dtype, bits = dtype_named(name), np.arange(256, dtype=np.uint8)
    values = bits.view(dtype).astype(np.float32)
    finite = np.sort(values[np.isfinite(values)])
    middles = (finite[1:] + finite[:-1]) / 2
    x = np.concatenate([finite, middles, middles * 1.01, [1e9, -np.inf]], dtype=np.float32)
    with installed() as cupy:
        module = cupy.RawModule(code=source)
        wide, narrow = cupy.empty(256, np.float32), cupy.empty(x.size, np.uint8)
        module.get_function("widen")((256,), (1,), (cupy.asarray(bits), wide))
        module.get_function("narrow")((x.size,), (1,), (cupy.asarray(x), narrow))
        np.testing.assert_array_equal(wide.get(), values)
        assert narrow.get().tobytes() == x.clip(*range_of(dtype)).astype(dtype).tobytes()


def test_on_a_cuda_device_float8_arrives_as_its_bytes(toy):
    toy.set_cases(typed_case("float8_e5m2", factor=1))
    assert (
        toy.result("assert x.dtype == np.uint8; y[...] = x", device="emulated").status
        is Status.PASSED
    )


def test_without_ml_dtypes_the_other_cases_still_run(toy):
    toy.set_cases(case_entry("small", 8), typed_case("bfloat16", "half", ranked=False))
    (toy.root / "ml_dtypes.py").write_text("raise ImportError")
    env = {"PYTHONPATH": f"{toy.root}:{toy.env['PYTHONPATH']}"}
    plain, chosen = (
        toy.start("--no-upload", **env),
        toy.start("--no-upload", "--case", "half", **env),
    )
    plain.communicate()
    assert "bfloat16 needs the package ml_dtypes" in chosen.communicate()[1]
    assert (plain.returncode, chosen.returncode) == (0, 2)


@pytest.mark.parametrize("device", ["cpu", "emulated"])
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("x[...] = x * factor", "ok"),
        ("outputs['x'][...] = x * factor", "ok"),
        ("pass", Reason.WRONG),
        ("x[...] = state.setdefault('first', x * factor)", Reason.REPLAY),
    ],
)
def test_a_tensor_that_is_updated_in_place_is_restored_before_each_call(toy, device, code, reason):
    entry = case_entry("small", 64)
    entry["outputs"]["x"] = entry["outputs"]["y"]
    toy.set_cases(entry)
    add_to_reference(
        toy,
        "def reference(case, inputs):\n"
        "    inputs['x'] *= inputs['factor']\n"
        "    return {'x': inputs['x'], 'y': 0 * inputs['x']}\n",
    )
    result = toy.result(f"y[...] = 0\n{code}", device=device)
    assert result.accept_reason == reason
    assert "warm_time_s" not in {metric.name for metric in result.metrics}


ANY_ORDER = """
def compare(case, inputs, expected, outputs):
    assert inputs["x"].shape == case.inputs["x"].shape
    if sorted(outputs["y"]) != sorted(expected["y"]):
        return "y is no permutation of the right values"
"""


@pytest.mark.parametrize(
    ("code", "reason", "words"),
    [
        ("y[...] = (x * factor)[::-1]", "ok", ""),
        ("y[...] = x", Reason.WRONG, "y is no permutation of the right values"),
        ("pass", Reason.WRITES_NOTHING, "every output is untouched"),
        ("y[...] = state.setdefault('first', x * factor)", Reason.REPLAY, "no permutation"),
    ],
)
def test_a_references_compare_has_the_last_word(toy, code, reason, words):
    add_to_reference(toy, ANY_ORDER)
    result = toy.result(code)
    assert (result.accept_reason, words in (result.error or "")) == (reason, True)


def test_a_compare_that_raises_fails_the_case_and_one_that_returns_a_bool_is_a_fault(toy):
    add_to_reference(
        toy, "def compare(case, inputs, expected, outputs):\n    expected['y'][0] = 0\n"
    )
    assert "compare raised ValueError" in toy.result().error
    add_to_reference(toy, "def compare(*_):\n    return True\n")
    [fault] = toy.measure(toy.write("mine")).faults
    assert "compare: must return None or a text that says what is wrong, not True" in fault


def test_an_unranked_case_runs_only_when_it_is_chosen(toy):
    toy.set_cases(case_entry("small", 8), case_entry("extra", 9, ranked=False, preset="more"))

    def ran(*flags):
        output = toy.start("--no-upload", "--output", "-", *flags).communicate()[0]
        return [case["test_case_id"] for case in json.loads(output)["cases"]]

    assert (ran(), ran("--preset", "more"), ran("--case", "*")) == (
        ["small"],
        ["extra"],
        ["small", "extra"],
    )
    assert "run only with --preset more or --case" in toy.start("--list").communicate()[0]


def test_a_case_that_cannot_fit_is_skipped_before_anything_is_allocated(toy, monkeypatch):
    monkeypatch.setattr(room, "free_host_bytes", lambda: 2**33)
    toy.set_cases(case_entry("small", 2**33))
    add_to_reference(
        toy, "def check_case(case, inputs):\n    raise ValueError('it was allocated')\n"
    )
    result = toy.result()
    assert result.status is Status.SKIPPED
    assert (
        "hold 64.000 GiB, so checking it takes 448.000 GiB, and this machine has 8.000"
        in result.error
    )


def test_implementations_that_fit_only_alone_take_no_turns(toy, monkeypatch):
    monkeypatch.setattr(room, "free_host_bytes", lambda: 16 * 2**20)
    toy.set_cases(case_entry("small", 2**18))
    for submission in toy.measure(toy.write("one"), toy.write("two")).submissions:
        assert MEASURED_ALONE in {metric.name for metric in submission.cases[0].metrics}
