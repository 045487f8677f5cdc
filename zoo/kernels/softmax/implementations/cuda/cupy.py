"""Composed of CuPy calls in float32: max, subtract, exp, sum and divide."""

from typing import Any

import cupy


def prepare(case: Any) -> Any:
    terms = cupy.empty(case.inputs["x"].shape, cupy.float32)

    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"]
        cupy.subtract(x, x.max(axis=-1, keepdims=True), out=terms, dtype=cupy.float32)
        cupy.exp(terms, out=terms)
        cupy.divide(terms, terms.sum(axis=-1, keepdims=True), out=outputs["y"])

    return run
