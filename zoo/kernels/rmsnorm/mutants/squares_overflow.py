"""Squares in the input's own type, so float16 overflows above 255."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32)
        squares = (x * x).astype(inputs["x"].dtype)
        mean_square = squares.mean(axis=-1, keepdims=True, dtype=np.float32)
        outputs["y"][...] = x / np.sqrt(mean_square + case.attrs["epsilon"]) * inputs["weight"]

    return run
