"""numpy.sum, which adds in pairs."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["y"][0] = np.sum(inputs["x"], dtype=np.float32)

    return run
