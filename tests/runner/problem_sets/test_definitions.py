"""Definitions get the inputs and the tolerances that their own sources would give them."""

import json
import threading

import numpy as np
import pytest

from runner.problem_sets.definitions import DefinitionFile
from runner.problem_sets.examining import Describer
from runner.problem_sets.folders import write_folder
from tests.runner.conftest import write
from zoo.cases import Tensor, Tolerance
from zoo.cases.case_data import data_faults, make_array
from zoo.cases.dtypes import dtype_named
from zoo.catalog import load_kernel
from zoo.errors import InputError

pytestmark = pytest.mark.usefixtures("pytorch")

SOL = {"axes": {}}
FLASHINFER = {"workload": {"axes": {}}}
LOWEST = np.finfo(np.float32).min


@pytest.fixture(scope="module")
def describer():
    with Describer(60, threading.Event()) as opened:
        yield opened


@pytest.fixture
def imported(tmp_path, describer):
    def import_definition(record, input_name="x", shape=(3, 3), description=None, **fields):
        tensor = {"shape": shape, "dtype": "float32", "description": description}
        definition = {"name": "op", "axes": {}, "inputs": {input_name: tensor}}
        definition |= {"outputs": {"y": tensor}, "reference": "def run(x): return x * 2", **fields}
        write(tmp_path / "op.jsonl", json.dumps(record))
        file = DefinitionFile(write(tmp_path / "op.json", json.dumps(definition)))
        write_folder(file.folder(describer)[0], tmp_path / "op")
        return load_kernel(tmp_path / "op")

    return import_definition


def input_of(kernel):
    [case] = kernel.cases
    [(name, tensor)] = case.signature.inputs.items()
    return make_array(tensor, case.data[name])


@pytest.mark.parametrize(
    ("name", "description"), [("attention_mask", None), ("bias", "Causal attention mask")]
)
def test_a_square_attention_mask_is_causal_and_additive(imported, name, description):
    made = input_of(imported(SOL, name, (2, 3, 3), description))
    assert made.tolist() == [[[0, LOWEST, LOWEST], [0, 0, LOWEST], [0, 0, 0]]] * 2


def test_a_mask_that_is_not_square_is_zeros_and_ones(imported):
    assert set(input_of(imported(SOL, "attention_mask", (2, 50))).flat) == {0, 1}


def test_a_state_decays(imported):
    made = input_of(imported(SOL, "A", (1000,)))
    assert -1 <= made.min() < -0.9
    assert -0.1 < made.max() < 0


def test_the_rows_of_a_softmax_add_up_to_about_one(imported):
    made = input_of(imported(SOL, "p", (4, 4096), "Softmax output, saved"))
    assert made.min() >= 0
    assert made.sum(axis=1) == pytest.approx([1] * 4, rel=0.05)


@pytest.mark.parametrize(
    ("record", "name", "deviation"),
    [
        (SOL, "up_weight", 1 / 8),
        (SOL, "q_norm_weight", 1),
        *((FLASHINFER, name, 1) for name in ("up_weight", "attention_mask", "A_log")),
    ],
)
def test_only_sol_execbench_goes_by_names(imported, record, name, deviation):
    made = input_of(imported(record, name, (64, 64)))
    assert (made.mean(), made.std()) == pytest.approx((0, deviation), abs=0.05)


@pytest.mark.parametrize(
    ("record", "op_type", "tolerance"),
    [
        (FLASHINFER, "gemm", Tolerance(0.01, scaled=0.01)),
        (FLASHINFER, "moe", Tolerance(0.01, scaled=0.01, outliers=0.05)),
        (SOL | {"tolerance": {"max_rtol": 0.1}}, "moe", Tolerance(0.1, scaled=0.01, outliers=0.01)),
        (SOL | {"tolerance": {"max_atol": 2}}, None, Tolerance(0.01, absolute=2, outliers=0.01)),
    ],
)
def test_the_tolerance_is_the_sources(imported, record, op_type, tolerance):
    kernel = imported(record, op_type=op_type)
    assert {**kernel.tolerances, **kernel.cases[0].tolerances} == {"float32": tolerance}


@pytest.mark.parametrize(
    ("fields", "why"),
    [({"op_type": "sampling"}, "distribution"), ({"name": "dsa_topk_indexer_h64"}, "any order")],
)
def test_a_definition_with_many_right_answers_is_refused(imported, fields, why):
    with pytest.raises(InputError, match=why):
        imported(FLASHINFER, **fields)


def test_a_large_causal_mask_holds_its_dtypes_lowest_value():
    made = make_array(Tensor((2, 800, 800), dtype_named("bfloat16")), {"kind": "causal"})
    expected = np.triu(np.full((2, 800, 800), -float.fromhex("0x1.fep127")), 1)
    np.testing.assert_array_equal(made.astype(np.float64), expected)


@pytest.mark.parametrize(("shape", "dtype"), [((2, 3), "f4"), ((3,), "f4"), ((3, 3), "i4")])
def test_only_squares_of_floats_can_be_causal(shape, dtype):
    [(field, _)] = data_faults(Tensor(shape, np.dtype(dtype)), {"kind": "causal"})
    assert field == "kind"
