"""The k largest values along the last axis; of equal values, the lower index first."""

from typing import Any

import numpy as np

Arrays = dict[str, Any]


def reference(case: Any, inputs: Arrays) -> Arrays:
    x = inputs["x"]
    indices = _largest(x, case.attrs["k"])
    return {"values": np.take_along_axis(x, indices, axis=-1), "indices": indices}


def _largest(x: Any, k: int) -> Any:
    """The start of a stable sort, downwards. Only what can reach the top is sorted."""
    indices = []
    for row in x.reshape(-1, x.shape[-1]).astype(np.float64):
        candidates = np.flatnonzero(row >= np.partition(row, -k)[-k])
        indices.append(candidates[np.argsort(-row[candidates], kind="stable")[:k]])
    return np.reshape(indices, (*x.shape[:-1], k))


def check_case(case: Any, inputs: Arrays) -> None:
    if set(case.inputs) != {"x"} or set(case.outputs) != {"values", "indices"}:
        raise ValueError("inputs and outputs: topk takes x, and gives values and indices")
    x, k = inputs["x"], case.attrs.get("k")
    if x.dtype not in (np.float32, np.float16):
        raise ValueError("inputs.x.dtype: must be float32 or float16")
    if min(x.shape, default=0) == 0:
        raise ValueError("inputs.x.shape: needs at least one axis, and no empty one")
    if type(k) is not int or not 1 <= k <= x.shape[-1]:
        raise ValueError(f"attrs.k: must be a whole number from 1 to {x.shape[-1]}")
    shape = (*x.shape[:-1], k)
    for name, dtype in (("values", x.dtype), ("indices", np.dtype(np.int64))):
        if (case.outputs[name].dtype, case.outputs[name].shape) != (dtype, shape):
            raise ValueError(f"outputs.{name}: must be {dtype}{list(shape)}")
    if np.isnan(x).any():
        raise ValueError("inputs.x.data: NaN has no place in the order")
    if case.attrs.get("distinct"):
        top = np.take_along_axis(x, _largest(x, min(k + 1, x.shape[-1])), axis=-1)
        if (top[..., 1:] == top[..., :-1]).any():
            raise ValueError("attrs.distinct: a row has a tie among its k + 1 largest values")


def random_inputs(case: Any, inputs: Arrays, rng: np.random.Generator) -> Arrays:
    x = inputs["x"]
    if case.attrs.get("distinct"):
        # New values could tie, so the case's own move to other rows and columns.
        rows = rng.permutation(x.reshape(-1, x.shape[-1]))
        return {"x": rows.take(rng.permutation(x.shape[-1]), axis=1).reshape(x.shape)}
    steps = int(rng.choice([2, 64, 2**20]))
    return {"x": np.round(rng.standard_normal(x.shape, np.float32) * steps) / steps}


def mostly_masked(random: np.random.RandomState, shape: tuple[int, ...], kept: float) -> Any:
    """Logits of which a grammar allows the share `kept`; the rest are -inf."""
    return np.where(random.uniform(size=shape) < kept, random.normal(0, 2, shape), -np.inf)


def extremes(random: np.random.RandomState, shape: tuple[int, ...], magnitudes: list[float]) -> Any:
    """Rows of -inf, in which +inf and both signs of each magnitude lie twice, anywhere."""
    values = np.repeat([np.inf, *magnitudes, *np.negative(magnitudes)], 2)
    row = np.concatenate([values, np.full(shape[-1] - len(values), -np.inf)])
    return [random.permutation(row) for _ in np.ndindex(shape[:-1])]


GENERATORS = {"mostly_masked": mostly_masked, "extremes": extremes}
