"""One block a row, with two passes over it and a tree in shared memory."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}

C_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("simple.cu").read_text(),
    name_expressions=[f"rmsnorm<{c_type}>" for c_type in C_TYPES.values()],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 256)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    x = case.inputs["x"]
    rows, columns = math.prod(x.shape[:-1]), x.shape[-1]
    kernel = MODULE.get_function(f"rmsnorm<{C_TYPES[x.dtype.name]}>")
    scalars = np.int32(columns), np.float32(case.attrs["epsilon"])

    def run(inputs: Any, outputs: Any) -> None:
        kernel((rows,), (threads,), (inputs["x"], inputs["weight"], outputs["y"], *scalars))

    return run
