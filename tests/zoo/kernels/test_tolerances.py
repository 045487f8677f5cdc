"""Tolerances pass float32 sums in the worst usual order, and fail what is really wrong."""

import numpy as np
import pytest

from tests.zoo.kernels.workloads import NAMES, bundled, kernel
from zoo.cases.dtypes import is_float

INEXACT = [name for name in NAMES if name != "topk"]
SMALL = 2**17


def one_by_one(terms):
    return np.cumsum(terms, axis=-1, dtype=np.float32)[..., -1:]


def softmax(attrs, x):
    terms = np.exp(x - x.max(axis=-1, keepdims=True))
    return {"y": terms / one_by_one(terms)}


def rmsnorm(attrs, x, weight):
    return {"y": x / np.sqrt(one_by_one(x * x) / x.shape[-1] + attrs["epsilon"]) * weight}


SEQUENTIAL = {
    "softmax": softmax,
    "rmsnorm": rmsnorm,
    "reduce_sum": lambda attrs, x: {"y": one_by_one(x.ravel())},
    "prefix_sum": lambda attrs, x: {"y": np.cumsum(x, dtype=x.dtype)},
    "matmul": lambda attrs, a, b: {"c": sum(map(np.outer, a.T, b))},
}


def solve(work, convert):
    inputs = {key: convert(a) if is_float(a.dtype) else a for key, a in work.inputs.items()}
    outputs = SEQUENTIAL[work.name](work.case.signature.attrs, **inputs)
    return {key: outputs[key].astype(expected.dtype) for key, expected in work.expected.items()}


def as_float32(array):
    return array.astype(np.float32)


def with_half_the_bits(array):
    """float32 keeps the mantissa of TF32, and the 16-bit types half of their own."""
    dropped = {"float32": 13, "float16": 18, "bfloat16": 20}[array.dtype.name]
    bits = as_float32(array).view(np.int32)
    return ((bits + (1 << dropped - 1)) >> dropped << dropped).view(np.float32)


@pytest.mark.parametrize("name", INEXACT)
def test_adding_one_term_after_another_in_float32_passes(name):
    for own in bundled(name, 2**18 if name == "matmul" else 2**20):
        for work in (own, own.redrawn(0)):
            assert work.fault(solve(work, as_float32)) is None


@pytest.mark.parametrize("name", NAMES)
def test_zeros_fail_on_every_case(name):
    for work in bundled(name, 2**20):
        assert work.fault({key: np.zeros_like(a) for key, a in work.expected.items()})


# With half the bits, a softmax row at the lowest float32 rounds to -inf.
@pytest.mark.filterwarnings("ignore:invalid value encountered in subtract")
@pytest.mark.parametrize("name", INEXACT)
def test_halved_precision_fails_on_every_small_case(name):
    for work in bundled(name, SMALL):
        exact = work.expected.get("y", np.float32()).dtype == np.int32
        if not exact and work.case.name != "single-column-f32":
            # The roundings in one sum may happen to cancel, so a run also draws fresh contents.
            attempts = [work, *map(work.redrawn, range(3))]
            assert any(w.fault(solve(w, with_half_the_bits)) for w in attempts), work.case.name


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "mutant"), [(name, mutant) for name in NAMES for mutant in kernel(name).mutants()]
)
def test_a_case_s_own_data_catches_the_mutant_and_not_by_a_crash(name, mutant):
    path = kernel(name).mutants()[mutant]
    cases = sorted(bundled(name, 2**22), key=lambda work: work.case.bytes_per_call)
    assert any(work.fault(work.run_on_cpu(path)) for work in cases)
