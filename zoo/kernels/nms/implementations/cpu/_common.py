"""What the NumPy implementations share: sortable keys, the overlap test and the output's layout."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Run = Callable[[Mapping[str, Any], Mapping[str, Array]], None]

INDEX_BITS = 2**32 - 1


def sort_keys(scores: Array, indices: Array) -> Array:
    """Distinct integers that rise as the score falls, with the box's index in the low half."""
    bits = (np.float32(0) - scores).view(np.int32)  # Subtracting makes one zero of 0.0 and -0.0.
    bits ^= (bits >> 31) & 0x7FFFFFFF
    keys = bits.astype(np.int64)
    keys <<= 32
    keys |= indices
    return keys


def passing(scores: Array, inputs: Mapping[str, Any]) -> Array:
    threshold = inputs.get("score_threshold")
    passed: Array = scores >= -np.inf if threshold is None else scores > threshold
    return passed


def box_planes(boxes: Array, centred: bool) -> Array:
    """Five planes of [batch, box]: the two low edges, the two high edges and the area."""
    planes = np.empty((5, *boxes.shape[:2]), np.float32)
    columns = np.moveaxis(boxes, -1, 0).copy()
    if centred:
        half = columns[2:] / 2
        planes[:2], planes[2:4] = columns[:2] - half, columns[:2] + half
    else:
        np.minimum(columns[:2], columns[2:], out=planes[:2])
        np.maximum(columns[:2], columns[2:], out=planes[2:4])
    planes[4] = (planes[2] - planes[0]) * (planes[3] - planes[1])
    return planes


def overlapping(first: Array, second: Array, threshold: np.float32) -> Array:
    """Whether the IoU exceeds the threshold, for two sets of planes that broadcast."""
    sides = np.minimum(first[2:4], second[2:4])
    sides -= np.maximum(first[:2], second[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[0] * sides[1]
    exceeds: Array = shared / (first[4] + second[4] - shared) > threshold
    return exceeds


def write_rows(selected: Array, rows: Array) -> None:
    fitting = rows[: len(selected)]
    selected[: len(fitting)] = fitting
    selected[len(fitting) :] = np.iinfo(selected.dtype).max
