"""What the kernel computes. Every implementation is checked against this, so keep it plain."""

from typing import Any

import numpy as np


def reference(case: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """Every output by name. The runner casts each to the dtype that the case gives it."""
    return {"out": inputs["alpha"] * inputs["x"].astype(np.float64) + inputs["y"]}


def random_inputs(case: Any, inputs: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """New contents for the arrays. The runner slips them in to catch a remembered output."""
    return {name: rng.standard_normal(case.inputs[name].shape) for name in ("x", "y")}


def check_case(case: Any, inputs: dict[str, Any]) -> None:
    """Optional. Refuses a case that the implementations are not written for."""
    x, y, out = case.inputs["x"], case.inputs["y"], case.outputs["out"]
    if not x == y == out or x.dtype != np.float32 or not x.shape or not x.size:
        raise ValueError("x, y and out: must be float32 arrays of one shape, and not empty")
    if case.inputs["alpha"].shape:
        raise ValueError("inputs.alpha.shape: must be [], a scalar")
