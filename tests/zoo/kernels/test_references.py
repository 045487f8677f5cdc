import math
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from scipy.special import softmax

from tests.zoo.kernels.workloads import NAMES, awkward, entry, from_entry, smoke
from zoo.errors import InputError


def rows_of(array):
    return array.reshape(-1, array.shape[-1]).tolist()


def rmsnorm(attrs, x, weight):
    lengths = [math.hypot(*row) / math.sqrt(len(row)) for row in rows_of(x)]
    divisors = np.hypot(lengths, math.sqrt(attrs["epsilon"]))
    return {"y": np.array(rows_of(x)) * weight / divisors[:, None]}


def prefix_sum(attrs, x):
    if x.dtype == np.int32:
        return {"y": [(total + 2**31) % 2**32 - 2**31 for total in accumulate(x.tolist())]}
    return {"y": [float(total) for total in accumulate(map(Fraction, x.tolist()))]}


def topk(attrs, x):
    best = [sorted((-v, i) for i, v in enumerate(row))[: attrs["k"]] for row in rows_of(x)]
    return {"values": -np.array(best)[..., 0], "indices": np.array(best)[..., 1]}


INDEPENDENT = {
    "softmax": lambda attrs, x: {"y": softmax(x.astype(np.float64), axis=-1)},
    "rmsnorm": rmsnorm,
    "reduce_sum": lambda attrs, x: {"y": math.fsum(x.ravel().tolist())},
    "prefix_sum": prefix_sum,
    "topk": topk,
    "matmul": lambda attrs, a, b: {"c": (a[:, :, None].astype(np.longdouble) * b).sum(axis=1)},
}


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_agrees_with_an_independent_formula(name):
    for work in smoke(name) + awkward(name, "float32", 3):
        others = INDEPENDENT[name](work.case.signature.attrs, **work.inputs)
        for key, expected in work.expected.items():
            other = np.reshape(others[key], expected.shape).astype(expected.dtype)
            if expected.dtype.kind == "f" and name != "topk":
                np.testing.assert_array_max_ulp(expected, other, 1)
            else:
                np.testing.assert_array_equal(expected, other)


def test_topk_orders_equal_values_by_index_whatever_the_sign_of_zero():
    case = entry("topk", "float32", [6, 5])
    case["inputs"]["x"]["data"] = {"kind": "values", "values": [-0.0, 2, 0.0, -1, 2, -0.0]}
    assert from_entry("topk", case).expected["indices"].tolist() == [1, 4, 0, 2, 5]


def test_fresh_contents_keep_the_promise_of_a_distinct_case():
    own = from_entry("topk", entry("topk", "float16", [3, 40, 4]) | {"attrs": DISTINCT})
    for seed in range(10):
        top = np.sort(own.redrawn(seed).inputs["x"])[:, -5:]
        assert (np.diff(top) > 0).all()


DISTINCT = {"k": 4, "distinct": True}


@pytest.mark.parametrize(
    ("name", "sizes", "path", "value", "named"),
    [
        ("softmax", [2, 3], "inputs.x.dtype", "int32", "inputs.x.dtype"),
        ("softmax", [2, 3], "inputs.x.shape", [2, 0], "inputs.x.shape"),
        ("softmax", [2, 3], "inputs.x.shape", [], "inputs.x.shape"),
        ("softmax", [2, 3], "outputs.y.shape", [3, 2], "outputs.y"),
        ("softmax", [2, 3], "outputs.z", {"dtype": "int32", "shape": [1]}, "inputs and outputs"),
        ("rmsnorm", [2, 3], "inputs.weight.shape", [2], "inputs.weight"),
        ("rmsnorm", [2, 3], "attrs", {}, "attrs.epsilon"),
        ("rmsnorm", [2, 3], "attrs.epsilon", 0, "attrs.epsilon"),
        ("rmsnorm", [2, 3], "outputs.y.dtype", "float16", "outputs.y"),
        ("reduce_sum", [5], "outputs.y.dtype", "float16", "outputs.y"),
        ("reduce_sum", [5], "inputs.x.shape", [0], "inputs.x.shape"),
        ("prefix_sum", [6], "inputs.x.shape", [2, 3], "inputs.x.shape"),
        ("prefix_sum", [6], "inputs.x.dtype", "float16", "inputs.x.dtype"),
        ("topk", [2, 5, 4], "attrs.k", 6, "attrs.k"),
        ("topk", [2, 5, 4], "attrs.k", "4", "attrs.k"),
        ("topk", [2, 5, 4], "outputs.indices.dtype", "int32", "outputs.indices"),
        ("matmul", [2, 3, 4], "inputs.b.shape", [4, 3], "inputs.b"),
        ("matmul", [2, 3, 4], "inputs.a.shape", [6], "inputs.a.shape"),
        ("matmul", [2, 3, 4], "outputs.c.shape", [4, 2], "outputs.c"),
    ],
)
def test_a_case_that_does_not_suit_the_kernel_is_refused_by_field(name, sizes, path, value, named):
    case = place = entry(name, "float32", sizes)
    *parents, last = path.split(".")
    for key in parents:
        place = place[key]
    place[last] = value
    with pytest.raises(InputError, match=f'case "{case["name"]}": {named}:'):
        from_entry(name, case)


def test_a_false_promise_of_distinct_values_is_refused():
    case = entry("topk", "float32", [5, 4]) | {"attrs": DISTINCT}
    case["inputs"]["x"]["data"] = {"kind": "values", "values": [9, 8, 7, 6, 6]}
    with pytest.raises(InputError, match=r"attrs\.distinct"):
        from_entry("topk", case)
