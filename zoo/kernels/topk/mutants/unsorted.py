"""Finds the right k, and leaves them in the order of their indices."""

from typing import Any

import numpy as np

from . import _select


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        _select.write(np.sort(_select.largest(x, k)), x, outputs)

    return run
