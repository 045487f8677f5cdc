"""Compares the values as float16."""

from typing import Any

import numpy as np

from . import _select


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        _select.write(_select.largest(x.astype(np.float16).astype(np.float32), k), x, outputs)

    return run
