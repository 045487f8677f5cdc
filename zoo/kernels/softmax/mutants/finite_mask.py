"""Reads -inf as a number, by default the dtype's lowest, so masked positions count in a low row."""

from typing import Any

import numpy as np


def prepare(case: Any, mask: float | None = None) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x = np.nan_to_num(inputs["x"], neginf=mask).astype(np.float32)
        terms = np.exp(x - x.max(axis=-1, keepdims=True))
        outputs["y"][...] = terms / terms.sum(axis=-1, keepdims=True)

    return run
