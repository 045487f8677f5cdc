"""The sum of a whole tensor."""

from typing import Any

import numpy as np

Arrays = dict[str, Any]


def reference(case: Any, inputs: Arrays) -> Arrays:
    return {"y": [inputs["x"].sum(dtype=np.float64)]}


def error_scale(case: Any, inputs: Arrays) -> Arrays:
    """n roundings add up like a random walk, each in proportion to a partial sum.

    Partial sums are about as large as the running sum gets, or in another order the norm of x.
    """
    x = inputs["x"].astype(np.float64).ravel()
    norm = np.linalg.norm(x)
    running = np.cumsum(x, out=x)
    return {"y": np.sqrt(x.size) * (max(running.max(), -running.min()) + norm)}


def check_case(case: Any, inputs: Arrays) -> None:
    if list(case.inputs) != ["x"] or list(case.outputs) != ["y"]:
        raise ValueError("inputs and outputs: reduce_sum takes x and gives y")
    x, y = case.inputs["x"], case.outputs["y"]
    if x.dtype not in (np.float32, np.float16):
        raise ValueError("inputs.x.dtype: must be float32 or float16")
    if min(x.shape, default=0) == 0:
        raise ValueError("inputs.x.shape: needs at least one axis, and no empty one")
    if (y.dtype, y.shape) != (np.float32, (1,)):
        raise ValueError("outputs.y: must be float32[1]")
    if not np.isfinite(inputs["x"]).all():
        raise ValueError("inputs.x.data: must be finite")


def random_inputs(case: Any, inputs: Arrays, rng: np.random.Generator) -> Arrays:
    """Centred on zero, which keeps the partial sums and so the tolerance small."""
    x = rng.random(case.inputs["x"].shape, np.float32)
    x -= 0.5
    x *= rng.uniform(0.1, 100)
    return {"x": x}
