"""Takes nothing off before exp, so large logits overflow."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        terms = np.exp(inputs["x"], dtype=np.float32)
        outputs["y"][...] = terms / terms.sum(axis=-1, keepdims=True)

    return run
