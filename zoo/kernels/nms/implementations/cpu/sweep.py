"""Sort and sweep: only boxes whose spans meet along one axis are tested against each other.

Each class settles a shortlist of its best candidates that way. If that keeps too few, those kept
thin out the remaining candidates before the next shortlist. Best where overlaps are sparse.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from ._common import INDEX_BITS, Array, Run, box_planes, overlapping, passing, sort_keys, write_rows

# These two bound the memory in use, however much the boxes overlap.
_LONGEST_SHORTLIST = 1024
_PAIRS_AT_ONCE = 2**15


def prepare(case: Any) -> Run:
    centred = bool(case.attrs.get("center_point_box", 0))

    @np.errstate(all="ignore")
    def run(inputs: Mapping[str, Any], outputs: Mapping[str, Array]) -> None:
        limit = int(inputs.get("max_output_boxes_per_class", 0))
        threshold = np.float32(inputs.get("iou_threshold", 0))
        planes, scores = box_planes(inputs["boxes"], centred), inputs["scores"]
        passed = passing(scores, inputs)
        rows = [np.empty((0, 3), np.int64)]
        for batch, label in np.argwhere(passed.any(axis=2)).tolist():
            indices = np.flatnonzero(passed[batch, label])
            keys = sort_keys(scores[batch, label, indices], indices)
            for kept in _keep(keys, planes[:, batch], limit, threshold):
                rows.append(np.empty((len(kept), 3), np.int64))
                rows[-1][:, :2], rows[-1][:, 2] = (batch, label), kept
        write_rows(outputs["selected_indices"], np.concatenate(rows))

    return run


def _keep(keys: Array, planes: Array, room: int, threshold: Any) -> list[Array]:
    """The boxes kept from each shortlist."""
    kept = []
    while room > 0 and len(keys):
        length = min(2 * room + 32, _LONGEST_SHORTLIST, len(keys))
        keys.partition(length - 1)
        shortlist, keys = np.sort(keys[:length]) & INDEX_BITS, keys[length:]
        kept.append(shortlist[_survivors(planes.take(shortlist, axis=1), threshold)][:room])
        room -= len(kept[-1])
        if room:
            keys = _thin_out(keys, planes, kept[-1], threshold)
    return kept


def _survivors(boxes: Array, threshold: Any) -> Array:
    """Which of these boxes, best first, no surviving better one overlaps."""
    better, worse = _overlapping_pairs(boxes, threshold)
    alive = np.ones(boxes.shape[1], bool)
    starts = np.flatnonzero(np.diff(better, prepend=-1, append=-1))
    for start, end in pairwise(starts.tolist()):
        if alive[better[start]]:
            alive[worse[start:end]] = False
    return alive


def _overlapping_pairs(boxes: Array, threshold: Any) -> tuple[Array, Array]:
    """The places of the better and the worse box of each pair, ordered by the better."""
    by_edge = np.argsort(boxes[0])
    swept = boxes.take(by_edge, axis=1)
    # A box meets those after it in the sweep that begin before it ends.
    following = np.arange(1, len(by_edge) + 1)
    met = np.maximum(np.searchsorted(swept[0], swept[2]) - following, 0)
    first = np.repeat(following - 1, met)
    second = np.arange(len(first)) + np.repeat(following - (np.cumsum(met) - met), met)
    hit = overlapping(swept.take(first, axis=1), swept.take(second, axis=1), threshold)
    first, second = by_edge[first[hit]], by_edge[second[hit]]
    pairs = np.sort(np.minimum(first, second) << 32 | np.maximum(first, second))
    return pairs >> 32, pairs & INDEX_BITS


def _thin_out(keys: Array, planes: Array, kept: Array, threshold: Any) -> Array:
    """The candidates that none of the kept boxes overlaps."""
    kept = kept[planes[4, kept] > 0]
    boxes = planes.take(keys & INDEX_BITS, axis=1)
    while len(kept) and len(keys):
        now, kept = np.split(kept, [max(1, _PAIRS_AT_ONCE // len(keys))])
        clear = ~overlapping(planes[:, now, None], boxes[:, None], threshold).any(axis=0)
        keys, boxes = keys[clear], boxes.compress(clear, axis=1)
    return keys
