"""The product of two row-major matrices."""

from typing import Any

import numpy as np

Arrays = dict[str, Any]


def reference(case: Any, inputs: Arrays) -> Arrays:
    return {"c": inputs["a"].astype(np.float64) @ inputs["b"].astype(np.float64)}


def error_scale(case: Any, inputs: Arrays) -> Arrays:
    """An element may cancel to nothing, so its error is held against what went into it.

    With random signs, its partial sums are about |row| |column| / sqrt(k). Rounding to 16 bits
    errs in proportion to that, and k roundings in float32 to sqrt(k) times that.
    """
    a, b = inputs["a"], inputs["b"]
    rows = np.sqrt(np.einsum("ik,ik->i", a, a, dtype=np.float64))
    columns = np.sqrt(np.einsum("kj,kj->j", b, b, dtype=np.float64))
    if a.itemsize == 2:
        rows /= np.sqrt(len(b))
    return {"c": np.outer(rows, columns)}


def check_case(case: Any, inputs: Arrays) -> None:
    if set(case.inputs) != {"a", "b"} or set(case.outputs) != {"c"}:
        raise ValueError("inputs and outputs: matmul takes a and b, and gives c")
    a, b, c = case.inputs["a"], case.inputs["b"], case.outputs["c"]
    if a.dtype.name not in ("float32", "float16", "bfloat16"):
        raise ValueError("inputs.a.dtype: must be float32, float16 or bfloat16")
    for name, tensor in case.inputs.items():
        if len(tensor.shape) != 2 or 0 in tensor.shape:
            raise ValueError(f"inputs.{name}.shape: must be two axes, neither of them empty")
    if (b.dtype, b.shape[0]) != (a.dtype, a.shape[1]):
        raise ValueError(f"inputs.b: must be {a.dtype} with {a.shape[1]} rows, to fit a")
    if (c.dtype, c.shape) != (a.dtype, (a.shape[0], b.shape[1])):
        raise ValueError(f"outputs.c: must be {a.dtype}[{a.shape[0]}, {b.shape[1]}]")


def random_inputs(case: Any, inputs: Arrays, rng: np.random.Generator) -> Arrays:
    return {
        name: (rng.random(tensor.shape, np.float32) - 0.5) * rng.uniform(0.5, 4)
        for name, tensor in case.inputs.items()
    }
