"""Two launches of one kernel: a sum for each block, then one block over those sums."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}
MAX_BLOCKS = 1024

C_TYPES = {"float32": "float", "float16": "__half"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("simple.cu").read_text(),
    name_expressions=[f"block_sums<{c_type}>" for c_type in C_TYPES.values()],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 256)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    x = case.inputs["x"]
    n = math.prod(x.shape)
    blocks = min(math.ceil(n / threads), MAX_BLOCKS)
    first = MODULE.get_function(f"block_sums<{C_TYPES[x.dtype.name]}>")
    second = MODULE.get_function("block_sums<float>")
    sums = cupy.empty(blocks, np.float32)

    def run(inputs: Any, outputs: Any) -> None:
        first((blocks,), (threads,), (inputs["x"], sums, np.int32(n)))
        second((1,), (threads,), (sums, outputs["y"], np.int32(blocks)))

    return run
