"""Leaves each element out of its own sum."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, y = inputs["x"], outputs["y"]
        y[0] = 0
        np.cumsum(x[:-1], dtype=x.dtype, out=y[1:])

    return run
