"""Rounds float32 inputs to float16."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, y = inputs["x"], outputs["y"]
        np.cumsum(x.astype(np.float16) if x.dtype == np.float32 else x, dtype=x.dtype, out=y)

    return run
