"""What the `cupy` baselines ask of CuPy, as far as that shows without a GPU."""

import re
from unittest.mock import patch

import numpy as np

from runner.devices.emulated.standin import streams
from runner.devices.emulated.standin.package import installed
from tests.cuda.nvrtc import wheel_file
from tests.zoo.kernels.workloads import kernel, sized
from zoo.loading import load_module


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
    source = wheel_file("cupy-cuda13x", r"cupy_thrust\.cu").read_text()
    assert set(re.findall(r"\b(par\w*)\(alloc\)", source)) == {"par_nosync"}
    assert "Synchronize" not in source
