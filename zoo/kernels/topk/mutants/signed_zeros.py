"""Puts -0.0 below 0.0, as a radix key does unless it folds them."""

from typing import Any

import numpy as np

from . import _select


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        keys = x.astype(np.float32)
        keys[(x == 0) & np.signbit(x)] = -1e-30
        _select.write(_select.largest(keys, k), x, outputs)

    return run
