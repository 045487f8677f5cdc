"""ONNX NonMaxSuppression (opset 11), with the arithmetic and tie-breaks of onnxruntime.

Rows of (batch, class, box) are packed at the top of `selected_indices`. Spare rows hold the dtype's
largest value, and rows that do not fit are left out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _generators

Array = NDArray[Any]

GENERATORS = _generators.BY_NAME

_INDEX_DTYPES = ("uint32", "int32", "int64")
_INPUT_DTYPES = {
    "boxes": ("float32",),
    "scores": ("float32",),
    "max_output_boxes_per_class": _INDEX_DTYPES,
    "iou_threshold": ("float32",),
    "score_threshold": ("float32",),
}
# Overlaps are worked out for this many candidates at once. It changes the speed, not the answer.
_BLOCK = 128


def reference(case: Any, inputs: Mapping[str, Any]) -> dict[str, Array]:
    limit = int(inputs.get("max_output_boxes_per_class", 0))
    iou_threshold = np.float32(inputs.get("iou_threshold", 0))
    rows = []
    with np.errstate(all="ignore"):
        corners = _corners(inputs["boxes"], case.attrs.get("center_point_box", 0))
        for batch, label in np.ndindex(inputs["scores"].shape[:2]):
            order = _candidates(inputs["scores"][batch, label], inputs.get("score_threshold"))
            kept = _suppress(corners[batch], order, limit, iou_threshold)
            rows += [(batch, label, box) for box in kept]
    output = case.outputs["selected_indices"]
    selected = np.full(output.shape, np.iinfo(output.dtype).max, output.dtype)
    selected[: len(rows)] = np.reshape(rows[: len(selected)], (-1, 3))
    return {"selected_indices": selected}


def _corners(boxes: Array, centred: int) -> Array:
    """The low corner, then the high one. A negative size in centre format stays inside out."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if centred:
        return np.concatenate([first - second / 2, first + second / 2], axis=-1)
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=-1)


def _candidates(scores: Array, threshold: np.float32 | None) -> Array:
    """Indices from the best score down; of equal scores, the lower index first."""
    passing = np.flatnonzero(~np.isnan(scores) if threshold is None else scores > threshold)
    return passing[np.argsort(-scores[passing], kind="stable")]


def _suppress(corners: Array, order: Array, limit: int, threshold: np.float32) -> list[int]:
    kept: list[int] = []
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        suppressed = np.logical_or.reduce(_iou(corners[kept], corners[block]) > threshold)
        suppresses = _iou(corners[block], corners[block]) > threshold
        for position, box in enumerate(block.tolist()):
            if len(kept) >= limit:
                return kept
            if not suppressed[position]:
                kept.append(box)
                suppressed |= suppresses[position]
    return kept


def _iou(these: Array, those: Array) -> Array:
    """For every pair. Each step rounds to float32, and a NaN exceeds no threshold."""
    top, left, bottom, right = these.T[:, :, None]
    other_top, other_left, other_bottom, other_right = those.T.copy()
    height = np.minimum(bottom, other_bottom) - np.maximum(top, other_top)
    width = np.minimum(right, other_right) - np.maximum(left, other_left)
    intersection = np.maximum(height, 0) * np.maximum(width, 0)
    area = (bottom - top) * (right - left)
    other_area = (other_bottom - other_top) * (other_right - other_left)
    iou: Array = intersection / ((area + other_area) - intersection)
    return iou


def random_inputs(
    case: Any, inputs: Mapping[str, Any], rng: np.random.Generator
) -> dict[str, Array]:
    """About as many piles of boxes as may be kept, so that even the best few overlap."""
    batches, count, _ = case.inputs["boxes"].shape
    piles = max(1, min(int(inputs.get("max_output_boxes_per_class", 0)) // 2, count // 4))
    boxes = _generators.detector_boxes(
        np.random.RandomState(rng.integers(2**32)),
        (batches, count, 4),
        objects=piles,
        share=0.75,
        jitter=0.25 * (1 - float(inputs.get("iou_threshold", 0))),
        centred=bool(case.attrs.get("center_point_box", 0)),
        flipped=0.05,
    )
    # On quarter pixels all areas are exact, so no baseline fails by chance on a fused multiply-add.
    boxes = np.rint(boxes * 4) / 4
    # Three scores in four pass the threshold. Drawn from few levels, some tie and some equal it.
    levels = rng.integers(-1024, 3072, case.inputs["scores"].shape, np.int16).astype(np.float32)
    threshold = np.float32(inputs.get("score_threshold", 0))
    step = max(abs(float(threshold)), 1) / 4096
    with np.errstate(over="ignore"):
        return {"boxes": boxes, "scores": threshold + levels * step}


def check_case(case: Any, inputs: Mapping[str, Any]) -> None:
    _check_tensors("inputs", case.inputs, _INPUT_DTYPES, required=("boxes", "scores"))
    wanted = {"selected_indices": _INDEX_DTYPES}
    _check_tensors("outputs", case.outputs, wanted, required=("selected_indices",))
    _check_shapes({name: list(t.shape) for name, t in {**case.inputs, **case.outputs}.items()})
    for name, value in case.attrs.items():
        if name != "center_point_box":
            raise ValueError(f"attrs.{name}: is unknown; the only attribute is center_point_box")
        if value not in (0, 1):
            raise ValueError(f"attrs.center_point_box: must be 0 or 1, not {value!r}")
    if not 0 <= inputs.get("iou_threshold", 0) <= 1:
        raise ValueError(f"inputs.iou_threshold: {inputs['iou_threshold']!s} is not from 0 to 1")


def _check_tensors(
    side: str,
    tensors: Mapping[str, Any],
    dtypes: Mapping[str, tuple[str, ...]],
    required: tuple[str, ...],
) -> None:
    for name, tensor in tensors.items():
        if name not in dtypes:
            raise ValueError(f"{side}.{name}: is not one of {', '.join(dtypes)}")
        if tensor.dtype.name not in dtypes[name]:
            allowed = " or ".join(dtypes[name])
            raise ValueError(f"{side}.{name}.dtype: must be {allowed}, not {tensor.dtype}")
    for name in required:
        if name not in tensors:
            raise ValueError(f"{side}.{name}: is missing")


def _check_shapes(shapes: dict[str, list[int]]) -> None:
    boxes, scores, selected = (shapes.pop(n) for n in ("boxes", "scores", "selected_indices"))
    if len(boxes) != 3 or boxes[2] != 4:
        raise ValueError(f"inputs.boxes.shape: must be [batches, boxes, 4], not {boxes}")
    if len(scores) != 3 or scores[::2] != boxes[:2]:
        wanted = f"[{boxes[0]}, classes, {boxes[1]}]"
        raise ValueError(f"inputs.scores.shape: must be {wanted} to match boxes, not {scores}")
    if len(selected) != 2 or selected[1] != 3:
        raise ValueError(f"outputs.selected_indices.shape: must be [rows, 3], not {selected}")
    for name, shape in shapes.items():
        if shape:
            raise ValueError(f"inputs.{name}.shape: must be [], a scalar, not {shape}")
