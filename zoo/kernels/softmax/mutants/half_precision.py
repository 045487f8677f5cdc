"""Keeps the exponentials in float16."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32)
        terms = np.exp(x - x.max(axis=-1, keepdims=True)).astype(np.float16)
        outputs["y"][...] = terms / terms.sum(axis=-1, keepdims=True, dtype=np.float32)

    return run
