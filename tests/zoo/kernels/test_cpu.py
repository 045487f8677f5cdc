import sys

import numpy as np
import pytest

from tests.zoo.kernels.workloads import (
    KERNELS_AND_DTYPES,
    NAMES,
    awkward,
    bundled,
    kernel,
    sized,
    smoke,
)

# Past the block or tile of each second implementation.
SEVERAL_BLOCKS = {
    "softmax": [2, 70_001],
    "rmsnorm": [70, 1001],
    "reduce_sum": [140_001],
    "prefix_sum": [140_001],
    "topk": [70, 1001, 5],
    "matmul": [1030, 260, 3],
}


@pytest.mark.parametrize("name", NAMES)
def test_cpu_implementations_pass_the_smaller_cases(name):
    for work in bundled(name, 2**20):
        for path in kernel(name).implementations("cpu").values():
            assert work.fault(work.run_on_cpu(path)) is None, path


@pytest.mark.parametrize(("name", "dtype"), KERNELS_AND_DTYPES)
def test_cpu_implementations_pass_awkward_sizes(name, dtype):
    for work in [*awkward(name, dtype, 20), sized(name, dtype, SEVERAL_BLOCKS[name])]:
        for path in kernel(name).implementations("cpu").values():
            assert work.fault(work.run_on_cpu(path)) is None, path


# matmul's also needs cuBLAS, and test_cupy_baselines.py runs it on the same cases.
@pytest.mark.parametrize("name", [name for name in NAMES if name != "matmul"])
def test_the_cupy_baseline_is_right_with_numpy_in_the_place_of_cupy(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", np)
    for work in smoke(name):
        assert work.fault(work.run_on_cpu(kernel(name).implementations("cuda")["cupy"])) is None
