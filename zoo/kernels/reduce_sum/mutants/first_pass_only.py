"""Lacks the grid-stride loop, so it stops after 2**20 elements."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["y"][0] = inputs["x"].ravel()[: 2**20].sum(dtype=np.float32)

    return run
