"""Adds nothing after the last whole group of four."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, y = inputs["x"], outputs["y"]
        np.cumsum(x, dtype=x.dtype, out=y)
        whole = max(1, x.size // 4 * 4)
        y[whole:] = y[whole - 1]

    return run
