"""Cannot tell apart the values at or above a very high number that stands for +inf."""

from typing import Any

import numpy as np

from . import _select


def prepare(case: Any, ceiling: float = 1e30) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        _select.write(_select.largest(np.minimum(x, ceiling, dtype=np.float32), k), x, outputs)

    return run
