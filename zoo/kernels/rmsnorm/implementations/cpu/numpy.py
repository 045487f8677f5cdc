"""Composed of NumPy calls in float32: square, mean, sqrt, divide and multiply."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    epsilon = case.attrs["epsilon"]
    scratch = np.empty(case.inputs["x"].shape, np.float32)

    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32, copy=False)
        mean_square = np.square(x, out=scratch).mean(axis=-1, keepdims=True)
        np.divide(x, np.sqrt(mean_square + epsilon), out=scratch)
        np.multiply(scratch, inputs["weight"].astype(np.float32, copy=False), out=outputs["y"])

    return run
