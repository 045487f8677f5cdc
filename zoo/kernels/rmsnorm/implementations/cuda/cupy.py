"""Composed of CuPy calls in float32: square, mean, sqrt, divide and multiply."""

from typing import Any

import cupy


def prepare(case: Any) -> Any:
    epsilon = case.attrs["epsilon"]
    scratch = cupy.empty(case.inputs["x"].shape, cupy.float32)

    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"]
        cupy.square(x, out=scratch, dtype=cupy.float32)
        mean_square = scratch.mean(axis=-1, keepdims=True)
        cupy.divide(x, cupy.sqrt(mean_square + epsilon), out=scratch)
        cupy.multiply(scratch, inputs["weight"], out=outputs["y"])

    return run
