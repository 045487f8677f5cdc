"""Radix select: blocks keep the best k of their parts of a row, in rounds, until k remain."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}
# At least; a part has fewer than twice as many.
KEYS_PER_THREAD = 16

C_TYPES = {"float32": "unsigned", "float16": "unsigned short"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("tuned.cu").read_text(),
    name_expressions=[
        *(f"keep_largest<{source}>" for source in (*C_TYPES.values(), "Key")),
        *(f"place_keys<{c_type}>" for c_type in C_TYPES.values()),
        *(f"short_rows<{c_type}>" for c_type in C_TYPES.values()),
    ],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 256)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    x, k = case.inputs["x"], case.attrs["k"]
    rows, columns = math.prod(x.shape[:-1]), x.shape[-1]
    c_type, index_bits = C_TYPES[x.dtype.name], (columns - 1).bit_length()
    sizes = tuple(map(np.int32, [rows, columns, k, index_bits]))

    if columns <= 256 and k <= 32:
        rounds, warps = [], rows
        finish = MODULE.get_function(f"short_rows<{c_type}>")
    else:
        rounds, warps = _plan_rounds(x, k, threads, index_bits), rows * k
        finish = MODULE.get_function(f"place_keys<{c_type}>")
    grid = (math.ceil(warps * 32 / threads),)

    def run(inputs: Any, outputs: Any) -> None:
        source = inputs["x"]
        for kernel, blocks, kept, scalars in rounds:
            kernel((blocks,), (threads,), (source, kept, *scalars))
            source = kept
        sources = (inputs["x"], source) if rounds else (source,)
        finish(grid, (threads,), (*sources, outputs["values"], outputs["indices"], *sizes))

    return run


def _plan_rounds(x: Any, k: int, threads: int, index_bits: int) -> list[tuple[Any, ...]]:
    """For each round: its kernel, its number of blocks, its output and its other arguments."""
    rows, length = math.prod(x.shape[:-1]), x.shape[-1]
    source, key_bits = C_TYPES[x.dtype.name], 8 * x.dtype.itemsize + index_bits
    rounds: list[tuple[Any, ...]] = []
    while not rounds or length > k:
        # A part is at least 4k long, so that each round leaves a quarter at most.
        parts = max(1, length // max(threads * KEYS_PER_THREAD, 4 * k))
        kernel = MODULE.get_function(f"keep_largest<{source}>")
        scalars = tuple(map(np.int32, [length, parts, k, index_bits, key_bits]))
        rounds.append((kernel, rows * parts, cupy.empty(rows * parts * k, np.uint64), scalars))
        source, length = "Key", parts * k
    return rounds
