"""Composed of five NumPy calls in float32: max, subtract, exp, sum and divide."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    terms = np.empty(case.inputs["x"].shape, np.float32)

    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32, copy=False)
        np.subtract(x, x.max(axis=-1, keepdims=True), out=terms)
        np.exp(terms, out=terms)
        np.divide(terms, terms.sum(axis=-1, keepdims=True), out=outputs["y"])

    return run
