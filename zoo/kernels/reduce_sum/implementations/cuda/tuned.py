"""One launch with 16-byte loads and warp shuffles; the last block to finish adds up the rest."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}
BYTES_IN_FLIGHT = 64  # For each thread: LOADS packs.
# What a multiprocessor of any model holds at once, so that the grid is a single wave.
RESIDENT_THREADS = 1024

C_TYPES = {"float32": "float", "float16": "__half"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("tuned.cu").read_text(),
    name_expressions=[f"reduce_sum<{c_type}>" for c_type in C_TYPES.values()],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 256)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    x = case.inputs["x"]
    n = math.prod(x.shape)
    resident = cupy.cuda.Device().attributes["MultiProcessorCount"] * RESIDENT_THREADS // threads
    blocks = min(math.ceil(n * x.dtype.itemsize / (threads * BYTES_IN_FLIGHT)), resident)
    kernel = MODULE.get_function(f"reduce_sum<{C_TYPES[x.dtype.name]}>")
    sums, finished = cupy.empty(blocks, np.float32), cupy.zeros(1, np.uint32)

    def run(inputs: Any, outputs: Any) -> None:
        kernel((blocks,), (threads,), (inputs["x"], outputs["y"], np.int32(n), sums, finished))

    return run
