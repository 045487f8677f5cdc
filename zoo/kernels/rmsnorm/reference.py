"""Root-mean-square normalisation along the last axis."""

from typing import Any

import numpy as np

Arrays = dict[str, Any]


def reference(case: Any, inputs: Arrays) -> Arrays:
    y = inputs["x"].astype(np.float64)
    mean_square = np.vecdot(y, y)[..., None] / y.shape[-1]
    y /= np.sqrt(mean_square + case.attrs["epsilon"])
    y *= inputs["weight"].astype(np.float64)
    return {"y": y}


def check_case(case: Any, inputs: Arrays) -> None:
    if set(case.inputs) != {"x", "weight"} or set(case.outputs) != {"y"}:
        raise ValueError("inputs and outputs: rmsnorm takes x and weight, and gives y")
    x, weight = case.inputs["x"], case.inputs["weight"]
    if x.dtype.name not in ("float32", "float16", "bfloat16"):
        raise ValueError("inputs.x.dtype: must be float32, float16 or bfloat16")
    if min(x.shape, default=0) == 0:
        raise ValueError("inputs.x.shape: needs at least one axis, and no empty one")
    if (weight.dtype, weight.shape) != (x.dtype, x.shape[-1:]):
        raise ValueError(f"inputs.weight: must be {x.dtype}[{x.shape[-1]}], like a row of x")
    if case.outputs["y"] != x:
        raise ValueError("outputs.y: must have the dtype and shape of x")
    epsilon = case.attrs.get("epsilon")
    if not isinstance(epsilon, int | float) or epsilon <= 0:
        raise ValueError("attrs.epsilon: must be a number above 0")


def random_inputs(case: Any, inputs: Arrays, rng: np.random.Generator) -> Arrays:
    shape = case.inputs["x"].shape
    x = rng.random(shape, np.float32)
    x -= 0.5
    x *= np.float32(10) ** rng.uniform(-2, 2, (*shape[:-1], 1)).astype(np.float32)
    return {"x": x, "weight": rng.uniform(-1.5, 1.5, shape[-1])}


def outliers(random: np.random.RandomState, shape: tuple[int, ...], size: float) -> Any:
    """A few channels far above the rest, as in the residual stream of a language model."""
    x = random.normal(0, 1, shape)
    x[..., random.randint(0, shape[-1], 4)] *= size
    return x


def fading(random: np.random.RandomState, shape: tuple[int, ...]) -> Any:
    """Rows from size 1 down to 1e-6, where epsilon decides the result, and last a row of zeros."""
    sizes = np.logspace(0, -6, int(np.prod(shape[:-1])))
    sizes[-1] = 0
    return random.normal(0, 1, shape) * sizes.reshape(*shape[:-1], 1)


GENERATORS = {"outliers": outliers, "fading": fading}
