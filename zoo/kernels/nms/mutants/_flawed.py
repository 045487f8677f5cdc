"""Greedy NMS with a switch for each known mistake. With none of them set, it is right."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Run = Callable[[Mapping[str, Any], Mapping[str, Array]], None]

_TILE = 128


@dataclass(frozen=True, kw_only=True)
class Flaws:
    suppresses: bool = True
    iou_test: np.ufunc = np.greater
    score_test: np.ufunc = np.greater
    default_score_threshold: float | None = None
    score_range: tuple[float, float] = (-np.inf, np.inf)
    iou_dtype: type = np.float32
    divides: bool = True
    only_kept_boxes_suppress: bool = True
    lower_index_wins: bool = True
    keeps_denormals: bool = True
    normalises_corners: bool = True
    reads_centre_format: bool = True
    most_candidates: int | None = None
    most_batches: int | None = None
    pads: bool = True

    def prepare(self, case: Any) -> Run:
        centred = self.reads_centre_format and case.attrs.get("center_point_box", 0)

        @np.errstate(all="ignore")
        def run(inputs: Mapping[str, Any], outputs: Mapping[str, Array]) -> None:
            selected = outputs["selected_indices"]
            rows = list(islice(self._rows(inputs, centred), len(selected)))
            selected[:] = np.iinfo(selected.dtype).max if self.pads else 0
            selected[: len(rows)] = np.reshape(rows, (-1, 3))

        return run

    def _rows(self, inputs: Mapping[str, Any], centred: bool) -> Iterator[tuple[int, int, int]]:
        limit = max(0, int(inputs.get("max_output_boxes_per_class", 0)))
        threshold = inputs.get("score_threshold", self.default_score_threshold)
        for batch, boxes in enumerate(inputs["boxes"][: self.most_batches]):
            low, high = boxes[:, :2].T, boxes[:, 2:].T
            if centred:
                low, high = low - high / 2, low + high / 2
            elif self.normalises_corners:
                low, high = np.minimum(low, high), np.maximum(low, high)
            edges: Array = np.array([low, high], self.iou_dtype, order="C")
            for label, scores in enumerate(inputs["scores"][batch]):
                order = self._order(scores, threshold)
                kept = self._kept(edges, order, inputs.get("iou_threshold", 0))
                yield from ((batch, label, box) for box in islice(kept, limit))

    def _order(self, scores: Array, threshold: Any) -> Array:
        if not self.keeps_denormals:
            scores = np.where(abs(scores) < np.finfo(np.float32).tiny, 0, scores)
        passed = scores == scores if threshold is None else self.score_test(scores, threshold)
        indices = np.flatnonzero(passed)[:: 1 if self.lower_index_wins else -1]
        keys = scores[indices].clip(*self.score_range)
        return indices[np.argsort(-keys, kind="stable")][: self.most_candidates]

    def _kept(self, edges: Array, order: Array, threshold: Any) -> Iterator[int]:
        rivals = order[:0]
        for start in range(0, len(order), _TILE):
            tile = order[start : start + _TILE]
            contenders = np.concatenate([rivals, tile])
            beats = self._beats(edges.take(contenders, -1), edges.take(tile, -1), threshold)
            lost = np.asarray(beats[: len(rivals)].any(axis=0))
            beats = np.triu(beats[len(rivals) :], 1)
            for place, box in enumerate(tile.tolist()):
                if not lost[place]:
                    yield box
                if not (lost[place] and self.only_kept_boxes_suppress):
                    lost |= beats[place]
            rivals = np.concatenate(
                [rivals, tile[~lost] if self.only_kept_boxes_suppress else tile]
            )

    def _beats(self, first: Array, second: Array, threshold: Any) -> Array:
        """For each pair of boxes, whether the first would suppress the second."""
        if not self.suppresses:
            return np.zeros((first.shape[-1], second.shape[-1]), bool)
        (low, high), (other_low, other_high) = first[..., None], second[:, :, None]
        sides = np.maximum(np.minimum(high, other_high) - np.maximum(low, other_low), 0)
        shared = sides[0] * sides[1]
        union = (high - low).prod(axis=0) + (other_high - other_low).prod(axis=0) - shared
        compared = (shared / union, threshold) if self.divides else (shared, threshold * union)
        beats: Array = self.iou_test(*compared) & (shared > 0)
        return beats
