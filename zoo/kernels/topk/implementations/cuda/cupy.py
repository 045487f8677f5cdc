"""Composed of CuPy calls, as it has no top-k: a stable argsort of whole rows, then a gather."""

from typing import Any

import cupy


def prepare(case: Any) -> Any:
    k = case.attrs["k"]

    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"]
        # Unlike negation, 0 - x gives both zeros the same bits.
        indices = cupy.argsort(0 - x, axis=-1, kind="stable")[..., :k]
        outputs["indices"][...] = indices
        outputs["values"][...] = cupy.take_along_axis(x, indices, axis=-1)

    return run
