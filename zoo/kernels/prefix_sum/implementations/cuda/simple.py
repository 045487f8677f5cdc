"""Scans each tile, scans the tiles' sums in the same way, and adds those back."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}

C_TYPES = {"float32": "float", "int32": "unsigned"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("simple.cu").read_text(),
    name_expressions=[
        f"{kernel}<{c_type}>"
        for kernel in ("scan_tiles", "add_offsets")
        for c_type in C_TYPES.values()
    ],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 256)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    x = case.inputs["x"]
    scan_tiles = MODULE.get_function(f"scan_tiles<{C_TYPES[x.dtype.name]}>")
    add_offsets = MODULE.get_function(f"add_offsets<{C_TYPES[x.dtype.name]}>")
    # Each level holds one sum for each tile of the level below.
    levels = [cupy.empty(math.ceil(x.shape[0] / threads), x.dtype)]
    while levels[-1].size > 1:
        levels.append(cupy.empty(math.ceil(levels[-1].size / threads), x.dtype))

    def scan(source: Any, target: Any, level: int) -> None:
        sums, n = levels[level], np.int32(source.size)
        scan_tiles((sums.size,), (threads,), (source, target, sums, n))
        if sums.size > 1:
            scan(sums, sums, level + 1)
            add_offsets((sums.size - 1,), (threads,), (target, sums, n))

    def run(inputs: Any, outputs: Any) -> None:
        scan(inputs["x"], outputs["y"], 0)

    return run
