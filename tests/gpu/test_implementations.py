"""Every CUDA implementation against its reference, in this process, so a sanitizer can watch."""

from contextlib import suppress
from functools import cache

import pytest

from tests.cuda.emulation import run_on
from tests.zoo.kernels import workloads
from zoo.catalog import BUNDLED
from zoo.loading import load_module

pytestmark = pytest.mark.gpu

KERNELS = sorted(manifest.parent.name for manifest in BUNDLED.glob("*/kernel.toml"))
CASES = [(name, case) for name in KERNELS for case in workloads.kernel(name).cases]


@pytest.fixture(scope="module", autouse=True)
def exact_allocations(cupy):
    """Within CuPy's pool, compute-sanitizer cannot see where an array ends."""
    if hasattr(cupy.cuda, "using_allocator"):
        with cupy.cuda.using_allocator(None):
            yield
    else:
        yield


@cache
def implementations(name):
    """Without the baselines whose library is not installed."""
    loaded = {}
    for implementation, path in workloads.kernel(name).implementations("cuda").items():
        try:
            loaded[implementation] = load_module(path)
        except ImportError as error:
            assert "torch" in path.read_text() or "triton" in path.read_text(), error  # noqa: PT017
    return loaded


def faults(cupy, workload):
    found = {}
    for name, implementation in implementations(workload.name).items():
        with suppress(NotImplementedError):
            # The second call shows whether the first left its counters as it found them.
            signature = workload.case.signature
            outputs = run_on(cupy, implementation, signature, workload.inputs, calls=2)
            found[name] = workload.fault(outputs)
    assert found, "no implementation supports the case"
    return {name: fault for name, fault in found.items() if fault}


@pytest.mark.parametrize(("name", "case"), CASES, ids=[f"{n}-{case.name}" for n, case in CASES])
def test_a_catalogue_case(cupy, name, case):
    workload = workloads.workload(name, case)
    assert faults(cupy, workload) == {}
    assert faults(cupy, workload.redrawn(seed=1)) == {}


@pytest.mark.parametrize(("name", "dtype"), workloads.KERNELS_AND_DTYPES)
def test_sizes_around_the_boundaries(cupy, name, dtype):
    for workload in workloads.awkward(name, dtype, 40):
        assert faults(cupy, workload) == {}
