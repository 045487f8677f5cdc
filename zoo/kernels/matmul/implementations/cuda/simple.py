"""One thread for each element of c, reading straight from global memory."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}

C_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("simple.cu").read_text(),
    name_expressions=[f"matmul<{c_type}>" for c_type in C_TYPES.values()],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 256)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    (m, k), n = case.inputs["a"].shape, case.inputs["b"].shape[1]
    kernel = MODULE.get_function(f"matmul<{C_TYPES[case.inputs['a'].dtype.name]}>")
    grid, sizes = (math.ceil(m * n / threads),), (np.int32(m), np.int32(k), np.int32(n))

    def run(inputs: Any, outputs: Any) -> None:
        kernel(grid, (threads,), (inputs["a"], inputs["b"], outputs["c"], *sizes))

    return run
