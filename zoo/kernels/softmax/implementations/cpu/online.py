"""Online softmax: cache-sized tiles, with a running maximum and a running sum for each row."""

from typing import Any

import numpy as np

TILE = 2**16


def prepare(case: Any) -> Any:
    columns = case.inputs["x"].shape[-1]
    height = max(1, TILE // columns)

    def run(inputs: Any, outputs: Any) -> None:
        x, y = inputs["x"].reshape(-1, columns), outputs["y"].reshape(-1, columns)
        for start in range(0, len(x), height):
            _normalise(x[start : start + height], y[start : start + height])

    return run


def _normalise(x: Any, y: Any) -> None:
    # Finite, so that a tile of nothing but -inf adds 0 and not NaN.
    top = np.full((len(x), 1), np.finfo(np.float32).min)
    total = np.zeros_like(top)
    tiles = []
    for start in range(0, x.shape[1], TILE):
        terms = x[:, start : start + TILE].astype(np.float32)
        before, top = top, np.maximum(top, terms.max(axis=1, keepdims=True))
        terms -= top
        np.exp(terms, out=terms)
        total = total * np.exp(before - top) + terms.sum(axis=1, keepdims=True)
        tiles.append((start, terms, top))
    for start, terms, top_then in tiles:
        np.multiply(terms, np.exp(top_then - top) / total, out=y[:, start : start + TILE])
