"""Composed of NumPy calls: argpartition and a sort of the k, or a stable argsort if ties can occur.

argpartition keeps any of several equal values, so it meets the contract only without ties.
"""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    k, distinct = case.attrs["k"], case.attrs.get("distinct")

    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32, copy=False)
        if distinct:
            top = np.argpartition(x, -k, axis=-1)[..., -k:]
            order = np.argsort(-np.take_along_axis(x, top, axis=-1), axis=-1)
            indices = np.take_along_axis(top, order, axis=-1)
        else:
            indices = np.argsort(-x, axis=-1, kind="stable")[..., :k]
        outputs["indices"][...] = indices
        outputs["values"][...] = np.take_along_axis(x, indices, axis=-1)

    return run
