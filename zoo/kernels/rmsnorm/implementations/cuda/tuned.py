"""Rows held in registers by as many threads as they need, so that x is read once."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}

C_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("tuned.cu").read_text(),
    name_expressions=[
        f"rmsnorm<{c_type}, {width}>"
        for c_type in C_TYPES.values()
        for width in (1, 4 if c_type == "float" else 8)
    ],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 256)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    x = case.inputs["x"]
    rows, columns = math.prod(x.shape[:-1]), x.shape[-1]

    def plan(width: int) -> tuple[Any, ...]:
        count = columns // width
        needed = math.ceil(count / (16 if width == 1 else 4))  # HELD packs for each thread
        # Narrow rows share a block of WORKGROUP_SIZE; a wide one gets a larger block.
        team = 2 ** (needed - 1).bit_length() if needed < 32 else min(1024, needed + -needed % 32)
        block = team, max(1, threads // team)
        kernel = MODULE.get_function(f"rmsnorm<{C_TYPES[x.dtype.name]}, {width}>")
        scalars = np.int32(rows), np.int32(count), np.float32(case.attrs["epsilon"])
        return kernel, (math.ceil(rows / block[1]),), block, scalars

    width = 16 // x.dtype.itemsize
    narrow, wide = plan(1), plan(1 if columns % width else width)

    def run(inputs: Any, outputs: Any) -> None:
        arrays = inputs["x"], inputs["weight"], outputs["y"]
        kernel, grid, block, scalars = narrow if any(a.data.ptr % 16 for a in arrays) else wide
        kernel(grid, block, (*arrays, *scalars))

    return run
