"""Compares the bits as integers, which puts negative values backwards."""

from typing import Any

import numpy as np

from . import _select


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        _select.write(_select.largest((x.astype(np.float32) + 0).view(np.int32), k), x, outputs)

    return run
