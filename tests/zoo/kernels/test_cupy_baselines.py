"""What the `cupy` baselines ask of CuPy, as far as that shows without a GPU."""

import re
import sys
from importlib.metadata import packages_distributions
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from runner.devices.emulated.fake_cupy import streams
from runner.devices.emulated.fake_cupy.package import installed
from tests.runner.toolchain.nvrtc import wheel_file
from tests.zoo.kernels.workloads import kernel, sized, smoke
from zoo.problems.loading import load_module

[CUPY] = set(packages_distributions()["cupy"])


def baseline(name):
    return kernel(name).implementations("cuda")["cupy"]


def test_topk_is_timed_behind_the_hold_as_it_never_waits():
    work = sized("topk", "float32", [3, 50, 4])
    with installed() as cupy:
        module = load_module(baseline("topk"))
        inputs = {"x": cupy.asarray(work.inputs["x"])}
        outputs = {key: cupy.asarray(np.zeros_like(a)) for key, a in work.expected.items()}
        with patch.object(streams.Stream, "synchronize", side_effect=AssertionError("it waited")):
            module.prepare(work.case.signature)(inputs, outputs)
        assert work.fault({key: array.get() for key, array in outputs.items()}) is None
    assert not hasattr(module, "SYNCHRONIZES")


def test_cupy_sorts_without_waiting_for_the_stream():
    """Thrust waits after each algorithm under the policy `par`, and not under `par_nosync`."""
    source = wheel_file(CUPY, r"cupy_thrust\.cu").read_text()
    assert set(re.findall(r"\b(par\w*)\(alloc\)", source)) == {"par_nosync"}
    assert "Synchronize" not in source


def test_matmul_forbids_float16_reductions_on_cupys_handle_and_is_right(monkeypatch):
    handle, modes, used = 0x1000, {}, []

    def matmul(a, b, out):
        used.append(modes.pop(handle))
        np.matmul(a, b, out=out)

    cupy = SimpleNamespace(matmul=matmul, cuda=SimpleNamespace(get_cublas_handle=lambda: handle))
    cublas = SimpleNamespace(CUBLAS_DEFAULT_MATH=0, setMathMode=modes.__setitem__)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupy_backends.cuda.libs", SimpleNamespace(cublas=cublas))
    for work in smoke("matmul"):
        assert work.fault(work.run_on_cpu(baseline("matmul"))) is None
    assert set(used) == {16}


def test_cupys_cublas_module_can_set_the_math_mode():
    """It cannot be imported without cuBLAS, which a machine with no GPU does not install."""
    assert b"setMathMode" in wheel_file(CUPY, r"cublas\..*\.so").read_bytes()
