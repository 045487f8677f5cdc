"""Carries the sums of only the 32 tiles before each tile of 4,096."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, y = inputs["x"], outputs["y"]
        np.cumsum(x, dtype=x.dtype, out=y)
        ends = y[4095::4096].copy()
        forgetful = y[33 * 4096 :]
        forgetful -= np.repeat(ends, 4096)[: forgetful.size]

    return run
