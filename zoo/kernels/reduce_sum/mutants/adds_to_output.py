"""Adds to the output without clearing it, as a bare atomicAdd does."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["y"][0] += inputs["x"].sum(dtype=np.float32)

    return run
