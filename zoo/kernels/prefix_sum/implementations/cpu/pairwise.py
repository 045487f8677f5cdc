"""The work-efficient scan of Brent and Kung: add neighbours, scan the sums, fill in the rest."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        _scan(inputs["x"], outputs["y"])

    return run


def _scan(x: Any, y: Any) -> None:
    y[0] = x[0]
    if x.size > 1:
        pairs = x[:-1:2] + x[1::2]
        _scan(pairs, pairs)
        np.add(pairs[: (x.size - 1) // 2], x[2::2], out=y[2::2])
        y[1::2] = pairs
