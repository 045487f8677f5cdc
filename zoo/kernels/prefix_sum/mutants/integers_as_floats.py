"""Adds int32 in float32, which is exact only up to 2**24."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["y"][...] = np.cumsum(inputs["x"], dtype=np.float32)

    return run
