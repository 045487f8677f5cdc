"""The cases catch a finite number in the place of an infinity, whichever number it is."""

import numpy as np
import pytest

from tests.zoo.kernels.workloads import DTYPES, kernel, smoke

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LARGEST = {dtype: np.finfo(dtype).max for dtype in ("float32", "float16")}
NEXT_TO_LARGEST = np.nextafter(LARGEST["float32"], np.float32(0))
MAGNITUDES = [
    *(("float32", m) for m in (1e4, 5e4, 65504, 1e9, 1e20, 1e30, 1e38, 3.4e38, NEXT_TO_LARGEST)),
    *(("float16", m) for m in (1e3, 1e4, 5e4, 6e4, 65000)),
]


def is_caught(name, dtype, mutant, **options):
    path = kernel(name).mutants()[mutant]
    works = [work for work in smoke(name) if work.inputs["x"].dtype == dtype]
    assert works
    return any(work.fault(work.run_on_cpu(path, **options)) for work in works)


@pytest.mark.parametrize(("dtype", "magnitude"), MAGNITUDES)
def test_a_softmax_whose_maximum_starts_above_the_lowest_number_fails(dtype, magnitude):
    assert is_caught("softmax", dtype, "finite_start", start=-magnitude)


@pytest.mark.parametrize("dtype", DTYPES["softmax"])
def test_a_softmax_whose_maximum_starts_at_the_lowest_number_is_right(dtype):
    """Every row has a finite maximum, and no finite number is lower."""
    assert not is_caught("softmax", dtype, "finite_start", start=-LARGEST[dtype])


@pytest.mark.parametrize(("dtype", "magnitude"), [*MAGNITUDES, *LARGEST.items()])
def test_a_softmax_that_masks_with_any_finite_number_fails(dtype, magnitude):
    assert is_caught("softmax", dtype, "finite_mask", mask=-magnitude)


@pytest.mark.parametrize("dtype", DTYPES["softmax"])
def test_the_softmax_mutants_are_right_with_real_infinities(dtype):
    assert not is_caught("softmax", dtype, "finite_start", start=-np.inf)
    assert not is_caught("softmax", dtype, "finite_mask", mask=-np.inf)


@pytest.mark.parametrize(("dtype", "magnitude"), [*MAGNITUDES, *LARGEST.items()])
def test_a_topk_with_any_finite_floor_or_ceiling_fails(dtype, magnitude):
    assert is_caught("topk", dtype, "finite_floor", floor=-magnitude)
    assert is_caught("topk", dtype, "finite_ceiling", ceiling=magnitude)


@pytest.mark.parametrize("dtype", DTYPES["topk"])
def test_the_topk_mutants_are_right_with_real_infinities(dtype):
    assert not is_caught("topk", dtype, "finite_floor", floor=-np.inf)
    assert not is_caught("topk", dtype, "finite_ceiling", ceiling=np.inf)
