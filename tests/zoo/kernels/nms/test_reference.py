"""The reference on examples small enough to work out by hand, and what it makes of a bad case."""

import json

import numpy as np
import pytest

from tests.zoo.kernels.nms.problems import NMS, problem
from zoo.cases.case_file import parse_cases
from zoo.errors import InputError
from zoo.problems.reference import Reference

SQUARE, FAR = [0, 0, 10, 10], [50, 50, 60, 60]
APART = [[0, 20 * n, 10, 20 * n + 10] for n in range(4)]


def kept(boxes, scores, limit=10, *thresholds, **options):
    rows = problem([boxes], [[scores]], limit, *thresholds, **options).expected()
    return [box for _, _, box in rows.tolist() if box < len(boxes)]


def test_a_suppressed_box_suppresses_nothing():
    assert kept([[0, 3 * n, 10, 3 * n + 10] for n in range(3)], [3, 2, 1]) == [0, 2]


def test_an_iou_equal_to_the_threshold_in_float32_is_kept():
    boxes = [[0, 0, 4, 5], [0, 0, 3, 3]]
    assert kept(boxes, [2, 1], 10, 0.45) == [0, 1]
    assert kept(boxes, [2, 1], 10, np.nextafter(np.float32(0.45), np.float32(0))) == [0]


def test_a_score_must_be_above_its_threshold():
    assert kept(APART, [0.25, 0.5, np.nan, 0.1], 10, 0.5, 0.25) == [1]
    assert kept(APART, [0, 1e-45, -0.0, -1e-45], 10, 0.5, 0.0) == [1]


def test_without_a_threshold_every_score_but_nan_passes():
    assert kept(APART, [-np.inf, np.nan, -1, np.inf]) == [3, 2, 0]


def test_ties_go_to_the_lower_index_and_zeros_tie():
    assert kept(APART, [-0.0, 1, 0.0, 1]) == [1, 3, 0, 2]


def test_any_diagonal_gives_the_same_box():
    assert kept([SQUARE, [10, 10, 0, 0], [0, 10, 10, 0], FAR], [4, 3, 2, 1]) == [0, 3]


def test_a_negative_size_in_centre_format_overlaps_nothing():
    boxes = [[5, 5, 10, 10], [5, 5, -10, -10], [6, 5, 10, 10]]
    assert kept(boxes, [3, 2, 1], centred=True) == [0, 1]


def test_empty_and_touching_boxes_survive_a_threshold_of_zero():
    assert kept([SQUARE, [5, 5, 5, 5], [0, 10, 10, 20], [9, 9, 11, 10]], [4, 3, 2, 1], 9, 0) == [
        *range(3)
    ]


@pytest.mark.parametrize("limit", [0, -1, None])
def test_no_limit_above_zero_selects_nothing(limit):
    assert kept(APART, [1, 2, 3, 4], limit, rows=4) == []


@pytest.mark.parametrize("dtype", ["uint32", "int32", "int64"])
def test_rows_are_packed_by_batch_and_class_then_padded_or_cut(dtype):
    given = [[SQUARE, SQUARE], [SQUARE, FAR]], [[[1, 2], [0, 0]], [[1, 2], [2, 0]]], 2, 0.5, 0
    rows = [[0, 0, 1], [1, 0, 1], [1, 0, 0], [1, 1, 0]]
    padding = [np.iinfo(dtype).max] * 3
    assert problem(*given, rows=5, dtype=dtype).expected().tolist() == [*rows, padding]
    assert problem(*given, rows=2, dtype=dtype).expected().tolist() == rows[:2]


def edited_case(path, value):
    entry = json.loads((NMS.path / "cases.json").read_text())["cases"][0]
    del entry["bench"]
    *parents, last = path.split(".")
    place = entry
    for key in parents:
        place = place.setdefault(key, {})
    if value is None:
        del place[last]
    else:
        place[last] = value
    return parse_cases(json.dumps({"cases": [entry]}))[0]


SCALAR = {"dtype": "float32", "shape": [], "data": {"kind": "constant", "value": 1}}


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("inputs.boxes", None, "inputs.boxes: is missing"),
        ("inputs.iou", SCALAR, "inputs.iou: is not one of boxes, scores"),
        ("inputs.boxes.dtype", "float16", "inputs.boxes.dtype: must be float32, not float16"),
        ("inputs.boxes.shape", [64, 4], "must be [batches, boxes, 4], not [64, 4]"),
        ("inputs.scores.shape", [1, 64, 1], "inputs.scores.shape: must be [1, classes, 64]"),
        ("inputs.iou_threshold.shape", [1], "inputs.iou_threshold.shape: must be [], a scalar"),
        ("inputs.iou_threshold.data.value", 1.5, "inputs.iou_threshold: 1.5 is not from 0 to 1"),
        ("inputs.max_output_boxes_per_class.dtype", "float32", "must be uint32 or int32 or int64"),
        ("outputs.selected_indices.shape", [30], "selected_indices.shape: must be [rows, 3]"),
        ("outputs.selected_indices.dtype", "uint8", "outputs.selected_indices.dtype: must be"),
        ("attrs.center_point_box", 2, "attrs.center_point_box: must be 0 or 1, not 2"),
        ("attrs.centre_point_box", 1, "attrs.centre_point_box: is unknown"),
    ],
)
def test_a_case_that_is_not_nms_is_refused_with_its_field(path, value, message):
    with pytest.raises(InputError, match='case "small_64_boxes"') as refusal:
        Reference(NMS).inputs(edited_case(path, value))
    assert message in str(refusal.value)


@pytest.mark.parametrize("name", ["max_output_boxes_per_class", "iou_threshold", "score_threshold"])
def test_a_case_may_leave_out_any_scalar(name):
    case, reference = edited_case(f"inputs.{name}", None), Reference(NMS)
    fresh = reference.random_inputs(case, reference.inputs(case), np.random.default_rng(0))
    selects = reference.outputs(case, fresh)["selected_indices"][0, 0] == 0
    assert selects == (name != "max_output_boxes_per_class")
