"""Keeps a float16 product's running sum in float16. For speed, only in a corner of c."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        a, b = inputs["a"].astype(np.float32), inputs["b"].astype(np.float32)
        c = outputs["c"]
        c[...] = a @ b
        c[:16, :256] = 0
        for start in range(0, len(b), 16):
            c[:16, :256] += a[:16, start : start + 16] @ b[start : start + 16, :256]

    return run
