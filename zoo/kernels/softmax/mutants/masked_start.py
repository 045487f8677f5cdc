"""Takes the first 32 logits against their own maximum, which gives NaN if all are -inf."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].astype(np.float32)
        first, top = x[..., :32].max(axis=-1, keepdims=True), x.max(axis=-1, keepdims=True)
        terms = np.exp(x - top)
        terms[..., :32] = np.exp(x[..., :32] - first) * np.exp(first - top)
        outputs["y"][...] = terms / terms.sum(axis=-1, keepdims=True)

    return run
