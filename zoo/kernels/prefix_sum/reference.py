"""The inclusive prefix sum of a vector."""

from typing import Any

import numpy as np

Arrays = dict[str, Any]


def reference(case: Any, inputs: Arrays) -> Arrays:
    x = inputs["x"]
    return {"y": np.cumsum(x, dtype=np.float64 if x.dtype == np.float32 else np.int32)}


def error_scale(case: Any, inputs: Arrays) -> Arrays:
    """The i roundings behind y[i] add up like a random walk, each in proportion to a partial sum.

    Those are about as large as any earlier output, or in another order the norm of x so far.
    """
    x = inputs["x"]
    if x.dtype != np.float32:
        return {}
    scale = np.maximum.accumulate(np.abs(np.cumsum(x, dtype=np.float64)))
    scale += np.sqrt(np.cumsum(np.square(x, dtype=np.float64)))
    scale *= np.sqrt(np.arange(1, x.size + 1, dtype=np.float32))
    return {"y": scale}


def check_case(case: Any, inputs: Arrays) -> None:
    if list(case.inputs) != ["x"] or list(case.outputs) != ["y"]:
        raise ValueError("inputs and outputs: prefix_sum takes x and gives y")
    x = case.inputs["x"]
    if x.dtype not in (np.float32, np.int32):
        raise ValueError("inputs.x.dtype: must be float32 or int32")
    if len(x.shape) != 1 or x.shape[0] == 0:
        raise ValueError("inputs.x.shape: must be one axis that is not empty")
    if case.outputs["y"] != x:
        raise ValueError("outputs.y: must have the dtype and shape of x")
    if not np.isfinite(inputs["x"]).all():
        raise ValueError("inputs.x.data: must be finite")


def random_inputs(case: Any, inputs: Arrays, rng: np.random.Generator) -> Arrays:
    tensor = case.inputs["x"]
    if tensor.dtype == np.int32:
        return {"x": rng.integers(-(2**31), 2**31, tensor.shape, np.int32)}
    # Centred on zero, which keeps the partial sums and so the tolerance small.
    x = rng.random(tensor.shape, np.float32)
    x -= 0.5
    x *= rng.uniform(0.1, 100)
    return {"x": x}


def probabilities(random: np.random.RandomState, shape: tuple[int, ...]) -> Any:
    """Weights that add up to 1, whose scan a sampler searches."""
    weights = random.exponential(1, shape)
    return weights / weights.sum()


GENERATORS = {"probabilities": probabilities}
