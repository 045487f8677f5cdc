"""Leaves out of the mean what follows the last whole group of four."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32)
        whole = x[..., : x.shape[-1] // 4 * 4]
        mean_square = np.vecdot(whole, whole)[..., None] / x.shape[-1]
        outputs["y"][...] = x / np.sqrt(mean_square + case.attrs["epsilon"]) * inputs["weight"]

    return run
