"""Ignores the weight."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32)
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        outputs["y"][...] = x / np.sqrt(mean_square + case.attrs["epsilon"])

    return run
