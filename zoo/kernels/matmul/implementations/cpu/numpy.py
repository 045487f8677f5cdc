"""numpy.matmul on BLAS; for float16, which BLAS lacks, composed with conversions to float32."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        a, b = (inputs[name].astype(np.float32, copy=False) for name in "ab")
        np.matmul(a, b, out=outputs["c"])

    return run
