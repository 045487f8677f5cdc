"""Takes off the maximum of the whole tensor, so low rows underflow."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32)
        terms = np.exp(x - x.max())
        outputs["y"][...] = terms / terms.sum(axis=-1, keepdims=True)

    return run
