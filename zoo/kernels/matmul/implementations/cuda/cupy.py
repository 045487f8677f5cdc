"""cupy.matmul on cuBLAS, with float16 sums kept in float32.

It uses TF32 only if CUPY_TF32 is set, and then fails.
"""

from typing import Any

import cupy
from cupy_backends.cuda.libs import cublas

# From cublas_api.h, as CuPy has no name for it.
CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16


def prepare(case: Any) -> Any:
    # When cuBLAS splits k, it may otherwise add up the parts in float16. CuPy keeps one handle for
    # each thread and device, and changes its mode only below compute capability 5.0.
    mode = cublas.CUBLAS_DEFAULT_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
    cublas.setMathMode(cupy.cuda.get_cublas_handle(), mode)

    def run(inputs: Any, outputs: Any) -> None:
        cupy.matmul(inputs["a"], inputs["b"], out=outputs["c"])

    return run
