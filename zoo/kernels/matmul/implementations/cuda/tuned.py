"""Tiles summed in registers, on tensor cores for 16-bit floats; k is split when tiles are few.

The tile's layout fixes the block at 256 threads, so WORKGROUP_SIZE does not apply.
"""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

# k is split until there are about this many blocks for each multiprocessor.
TUNABLES = {"BLOCKS_PER_SM": [1, 2, 4]}
THREADS = 256
WIDTH = 128
# A stretch of k is a multiple of this, which keeps its rows aligned and its loop worth starting.
DEPTH_STEP = 64

C_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
# The compute capability from which tensor cores take each type.
TENSOR_CORES_FROM = {"__half": 75, "__nv_bfloat16": 80}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("tuned.cu").read_text(),
    name_expressions=[
        *(f"register_tiles<{c_type}, {rows}>" for c_type in C_TYPES.values() for rows in (1, 8)),
        *(f"add_stretches<{c_type}>" for c_type in C_TYPES.values()),
        *(f"tensor_tiles<{c_type}>" for c_type in TENSOR_CORES_FROM),
    ],
)


def prepare(case: Any) -> Any:
    capability = int(cupy.cuda.Device().compute_capability)
    if capability < 75:
        raise NotImplementedError("its tensor-core code needs compute capability 7.5 or later")
    (m, k), n = case.inputs["a"].shape, case.inputs["b"].shape[1]
    c_type = C_TYPES[case.inputs["a"].dtype.name]
    rows_per_thread = 1 if m <= 32 else 8
    general = aligned = MODULE.get_function(f"register_tiles<{c_type}, {rows_per_thread}>")
    has_tensor_cores = capability >= TENSOR_CORES_FROM.get(c_type, math.inf)
    if has_tensor_cores and rows_per_thread == 8 and k % 8 == 0 and n % 8 == 0:
        aligned = MODULE.get_function(f"tensor_tiles<{c_type}>")
    add_stretches = MODULE.get_function(f"add_stretches<{c_type}>")

    tiles = math.ceil(m / (16 * rows_per_thread)) * math.ceil(n / WIDTH)
    per_multiprocessor = case.tunables.get("BLOCKS_PER_SM", 2)
    wanted = per_multiprocessor * cupy.cuda.Device().attributes["MultiProcessorCount"]
    depth = DEPTH_STEP * math.ceil(k / max(1, wanted // tiles) / DEPTH_STEP)
    stretches = math.ceil(k / depth)
    partial = cupy.empty(stretches * m * n if stretches > 1 else 1, np.float32)
    sizes = tuple(map(np.int32, [m, k, n, depth]))

    def run(inputs: Any, outputs: Any) -> None:
        a, b, c = inputs["a"], inputs["b"], outputs["c"]
        kernel = general if (a.data.ptr | b.data.ptr) % 16 else aligned
        kernel((tiles, stretches), (THREADS,), (a, b, c, partial, *sizes))
        if stretches > 1:
            grid = (math.ceil(m * n / THREADS),)
            add_stretches(grid, (THREADS,), (partial, c, np.int32(m * n), np.int32(stretches)))

    return run
