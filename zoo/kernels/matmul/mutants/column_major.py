"""Reads b as if it were stored column by column."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        a, b = inputs["a"].astype(np.float32), inputs["b"].astype(np.float32)
        outputs["c"][...] = a @ b.reshape(b.shape[::-1]).T

    return run
