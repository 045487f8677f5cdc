"""Rows held in registers; long rows are split over blocks and read again from L2. One launch."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}
# A larger team would have its multiprocessor to itself, and leave memory idle while it reduces.
LARGEST_TEAM = 512
# How far the second reading of long rows trails the first: enough that it seldom waits, and
# little enough for L2.
LAG_BYTES = 8 * 2**20

C_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("tuned.cu").read_text(),
    name_expressions=[
        f"{kernel}<{c_type}, {width}>"
        for kernel in ("short_rows", "long_rows")
        for c_type in C_TYPES.values()
        for width in (1, 4 if c_type == "float" else 8)
    ],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 256)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    x = case.inputs["x"]
    width = 16 // x.dtype.itemsize
    narrow = _plan(x, threads, 1)
    wide = narrow if x.shape[-1] % width else _plan(x, threads, width)

    def run(inputs: Any, outputs: Any) -> None:
        x, y = inputs["x"], outputs["y"]
        kernel, grid, block, arguments = narrow if (x.data.ptr | y.data.ptr) % 16 else wide
        kernel(grid, block, (x, y, *arguments))

    return run


def _plan(x: Any, threads: int, width: int) -> tuple[Any, ...]:
    """The kernel, grid, block and further arguments, for packs of `width` elements."""
    rows, count = math.prod(x.shape[:-1]), x.shape[-1] // width
    pack = f"{C_TYPES[x.dtype.name]}, {width}"
    held = 16 if width == 1 else 4  # Share::PACKS
    team = math.ceil(count / held)
    if team <= max(threads, LARGEST_TEAM):
        team = 1 << (team - 1).bit_length() if team < 32 else math.ceil(team / 32) * 32
        teams = max(1, threads // team)
        kernel = MODULE.get_function(f"short_rows<{pack}>")
        return kernel, (math.ceil(rows / teams),), (team, teams), (np.int32(rows), np.int32(count))

    parts = math.ceil(team / threads)
    segments = rows * parts
    lag = min(segments, parts + LAG_BYTES // (threads * held * width * x.dtype.itemsize))
    counters = cupy.zeros(1, np.uint32), cupy.zeros(rows, np.uint32)
    measures = cupy.empty(segments, np.float32), cupy.empty(segments, np.float32)
    arguments = (np.int32(count), np.int32(parts), np.int32(lag), *counters, *measures)
    return MODULE.get_function(f"long_rows<{pack}>"), (segments + lag,), (threads,), arguments
