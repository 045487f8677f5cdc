"""The NMS designs on awkward inputs. Only a GPU runs their PTX, and their blocks side by side."""

import numpy as np
import pytest

from tests.runner.devices.emulated.emulation import run_on
from tests.zoo.kernels.nms.problems import DESIGNS, NMS, hard_problems, random_problem
from zoo.problems.loading import load_module

pytestmark = pytest.mark.gpu

HARD = hard_problems()


@pytest.fixture(scope="module")
def designs(cupy):
    return {name: load_module(NMS.implementations("cuda")[name]) for name in DESIGNS}


def check(cupy, designs, drawn):
    expected = drawn.expected()
    for name, design in designs.items():
        outputs = run_on(cupy, design, drawn.signature, drawn.inputs, calls=2)
        np.testing.assert_array_equal(outputs["selected_indices"], expected, name)


@pytest.mark.parametrize("name", HARD)
def test_hard_problems(cupy, designs, name):
    check(cupy, designs, HARD[name])


@pytest.mark.parametrize("threads", [32, 128, 1024, None])
@pytest.mark.parametrize("count", [31, 257, 1023, 2049, 8193])
def test_random_problems(cupy, designs, count, threads):
    for seed, limit in enumerate([1, 3, 33, 100, 129, 600]):
        check(cupy, designs, random_problem(seed + (threads or 0), count, limit, threads=threads))


@pytest.mark.parametrize("seed", range(10))
def test_the_last_block_sees_the_rows_of_hundreds_of_others(cupy, designs, seed):
    kinds = {"boxes": "few_piles", "scores": "random", "iou": 0.5, "least": 1.0, "rows": None}
    check(cupy, designs, random_problem(seed, 300, 8, groups=(9, 80), **kinds))
