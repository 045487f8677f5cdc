"""Marks what it has taken with -inf, so a row that runs out of finite values repeats index 0."""

from typing import Any

import numpy as np

from . import _select


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        indices = _select.largest(x, k)
        indices[np.take_along_axis(x, indices, axis=-1) == -np.inf] = 0
        _select.write(indices, x, outputs)

    return run
