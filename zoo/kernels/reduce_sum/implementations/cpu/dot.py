"""BLAS dot products of cache-sized blocks with a vector of ones."""

from typing import Any

import numpy as np

BLOCK = 2**16


def prepare(case: Any) -> Any:
    ones = np.ones(BLOCK, np.float32)

    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].ravel()
        total = 0.0
        for start in range(0, x.size, BLOCK):
            block = x[start : start + BLOCK].astype(np.float32, copy=False)
            total += float(block @ ones[: block.size])
        outputs["y"][0] = total

    return run
