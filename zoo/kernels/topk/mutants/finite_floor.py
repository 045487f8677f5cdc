"""Starts each search at a very low number, and cannot tell apart the values at or below it."""

from typing import Any

import numpy as np

from . import _select


def prepare(case: Any, floor: float = -1e30) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        _select.write(_select.largest(np.maximum(x, floor, dtype=np.float32), k), x, outputs)

    return run
