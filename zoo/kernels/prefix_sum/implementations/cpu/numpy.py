"""numpy.cumsum, which adds one element after another."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        np.cumsum(inputs["x"], dtype=inputs["x"].dtype, out=outputs["y"])

    return run
