"""All classes advance together: one round of NumPy calls keeps a box in each of them.

The rounds work on a window of each class's best candidates. Classes that use it up before they
reach the limit go on to a wider one. Best with many classes and a small limit.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._common import INDEX_BITS, Array, Run, box_planes, overlapping, passing, sort_keys, write_rows


def prepare(case: Any) -> Run:
    batches, classes, count = case.inputs["scores"].shape
    centred = bool(case.attrs.get("center_point_box", 0))

    @np.errstate(all="ignore")
    def run(inputs: Mapping[str, Any], outputs: Mapping[str, Array]) -> None:
        limit = max(0, min(int(inputs.get("max_output_boxes_per_class", 0)), count))
        scores = inputs["scores"].reshape(batches * classes, count)
        passed = passing(scores, inputs)
        keys = sort_keys(scores, np.arange(count))
        np.putmask(keys, ~passed, np.iinfo(np.int64).max & ~INDEX_BITS)
        planes = box_planes(inputs["boxes"], centred)
        threshold = np.float32(inputs.get("iou_threshold", 0))
        kept = _keep(keys, np.count_nonzero(passed, axis=1), planes, limit, threshold)
        group, place = np.nonzero(kept >= 0)
        rows = np.stack([*np.divmod(group, classes), kept[group, place]], axis=1)
        write_rows(outputs["selected_indices"], rows)

    return run


def _keep(keys: Array, candidates: Array, planes: Array, limit: int, threshold: Any) -> Array:
    """For each class of each image, its kept boxes and then -1."""
    kept = np.full((len(keys), limit), -1)
    totals = np.zeros(len(keys), np.intp)
    start, width = 0, 2 * limit + 32
    while (groups := np.flatnonzero((totals < limit) & (candidates > start))).size:
        end = min(start + width, int(candidates[groups].max()))
        best = np.partition(keys[groups], end - 1, axis=1)[:, :end]
        window = np.sort(best, axis=1)[:, start:] & INDEX_BITS
        alive = np.arange(start, end) < candidates[groups, None]
        image = (groups // (len(keys) // planes.shape[1]))[:, None]
        boxes = np.ascontiguousarray(planes[:, image, window])
        for earlier in kept[groups, : totals[groups].max()].T[..., None]:
            alive &= ~(overlapping(planes[:, image, earlier], boxes, threshold) & (earlier >= 0))
        for lanes, places in _rounds(boxes, alive, limit - totals[groups], threshold):
            advancing = groups[lanes]
            kept[advancing, totals[advancing]] = window[lanes, places]
            totals[advancing] += 1
        start, width = end, 4 * width
    return kept


def _rounds(boxes: Array, alive: Array, room: Array, threshold: Any) -> list[tuple[Array, Array]]:
    """For each round, the lanes that keep a box and its place in their window."""
    rounds: list[tuple[Array, Array]] = []
    lanes = rows = np.arange(len(alive))
    while True:
        places = alive.argmax(axis=1)
        going = alive[rows, places] & (room > len(rounds))
        if not going.all():
            if not going.any():
                return rounds
            lanes, places, room, alive = lanes[going], places[going], room[going], alive[going]
            boxes, rows = boxes.compress(going, axis=1), rows[: len(lanes)]
        rounds.append((lanes, places))
        alive[rows, places] = False
        rest = slice(places.min(), None)
        alive[:, rest] &= ~overlapping(boxes[:, rows, places, None], boxes[:, :, rest], threshold)
