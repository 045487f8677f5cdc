"""cupy.matmul, which calls cuBLAS. It uses TF32 only if CUPY_TF32 is set, and then fails."""

from typing import Any

import cupy


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        cupy.matmul(inputs["a"], inputs["b"], out=outputs["c"])

    return run
