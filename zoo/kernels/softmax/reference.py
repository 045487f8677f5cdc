"""Softmax along the last axis."""

from typing import Any

import numpy as np

Arrays = dict[str, Any]


def reference(case: Any, inputs: Arrays) -> Arrays:
    return {"y": _softmax(inputs["x"].astype(np.float64))}


def error_scale(case: Any, inputs: Arrays) -> Arrays:
    """A running sum swallows small terms, so a row's error can grow with its length."""
    y = _softmax(inputs["x"].astype(np.float32))
    y *= y.shape[-1]
    return {"y": y}


def _softmax(x: Any) -> Any:
    """In place, as the large cases would otherwise need gigabytes."""
    x -= x.max(axis=-1, keepdims=True)
    np.exp(x, out=x)
    x /= x.sum(axis=-1, keepdims=True)
    return x


def check_case(case: Any, inputs: Arrays) -> None:
    if list(case.inputs) != ["x"] or list(case.outputs) != ["y"]:
        raise ValueError("inputs and outputs: softmax takes x and gives y")
    x = case.inputs["x"]
    if x.dtype.name not in ("float32", "float16", "bfloat16"):
        raise ValueError("inputs.x.dtype: must be float32, float16 or bfloat16")
    if min(x.shape, default=0) == 0:
        raise ValueError("inputs.x.shape: needs at least one axis, and no empty one")
    if case.outputs["y"] != x:
        raise ValueError("outputs.y: must have the dtype and shape of x")
    if not np.isfinite(inputs["x"].max(axis=-1)).all():
        raise ValueError("inputs.x.data: the largest value of each row must be finite")


def random_inputs(case: Any, inputs: Arrays, rng: np.random.Generator) -> Arrays:
    x = rng.random(case.inputs["x"].shape, np.float32)
    x -= rng.random()
    # A wide spread would leave most float16 results subnormal, with few digits to check.
    x *= 2 if case.inputs["x"].dtype == np.float16 else rng.choice([2, 8, 32])
    return {"x": x}


def causal(random: np.random.RandomState, shape: tuple[int, ...]) -> Any:
    """Attention scores in which a query sees only itself and the keys before it."""
    return np.where(np.tri(*shape[-2:], dtype=np.bool_), random.normal(0, 2, shape), -np.inf)


def left_padded(random: np.random.RandomState, shape: tuple[int, ...]) -> Any:
    """Rows that start with a masked stretch, which gives a careless running maximum a NaN."""
    first = random.randint(0, shape[-1], (*shape[:-1], 1))
    return np.where(np.arange(shape[-1]) >= first, random.normal(0, 2, shape), -np.inf)


def far_from_zero(random: np.random.RandomState, shape: tuple[int, ...]) -> Any:
    """Each row around its own level, from -1000 to 1000: exp alone overflows or gives zero."""
    levels = np.linspace(-1000, 1000, int(np.prod(shape[:-1]))).reshape(*shape[:-1], 1)
    return levels + random.normal(0, 4, shape)


def at_levels(random: np.random.RandomState, shape: tuple[int, ...], levels: list[float]) -> Any:
    """Each row just above the next of `levels`, with a quarter of its positions masked.

    A level may be the dtype's lowest number, which leaves no room below for a stand-in for -inf.
    """
    logits = np.resize(levels, (*shape[:-1], 1)) + random.uniform(0, 8, shape)
    return np.where(random.uniform(size=shape) < 0.25, -np.inf, logits)


GENERATORS = {
    generator.__name__: generator for generator in (causal, left_padded, far_from_zero, at_levels)
}
