"""Starts its maximum at a very low number, so a row that lies lower still underflows to 0 / 0."""

from typing import Any

import numpy as np


def prepare(case: Any, start: float = -1e30) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32)
        top = np.maximum(x.max(axis=-1, keepdims=True), np.float32(start))
        terms = np.exp(x - top)
        outputs["y"][...] = terms / terms.sum(axis=-1, keepdims=True)

    return run
