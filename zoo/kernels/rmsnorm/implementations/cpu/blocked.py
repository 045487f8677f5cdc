"""One trip through memory: cache-sized blocks of rows, with BLAS dot products for the squares."""

from typing import Any

import numpy as np

BLOCK = 2**16


def prepare(case: Any) -> Any:
    epsilon = case.attrs["epsilon"]
    columns = case.inputs["x"].shape[-1]
    height = max(1, BLOCK // columns)

    def run(inputs: Any, outputs: Any) -> None:
        x, y = inputs["x"].reshape(-1, columns), outputs["y"].reshape(-1, columns)
        weight = inputs["weight"].astype(np.float32, copy=False)
        for start in range(0, len(x), height):
            rows = x[start : start + height].astype(np.float32)
            rows *= (np.vecdot(rows, rows)[:, None] / columns + epsilon) ** -0.5
            np.multiply(rows, weight, out=y[start : start + height])

    return run
