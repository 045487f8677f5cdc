"""One launch that reads and writes each element once, by decoupled look-back."""

import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np

TUNABLES = {"WORKGROUP_SIZE": [64, 128, 256, 512, 1024]}
ELEMENTS_PER_THREAD = 32  # PACKS packs of four.

C_TYPES = {"float32": "float", "int32": "unsigned"}
MODULE = cupy.RawModule(
    code=Path(__file__).with_name("tuned.cu").read_text(),
    name_expressions=[f"prefix_sum<{c_type}>" for c_type in C_TYPES.values()],
)


def prepare(case: Any) -> Any:
    threads = case.tunables.get("WORKGROUP_SIZE", 512)
    if threads not in TUNABLES["WORKGROUP_SIZE"]:
        raise NotImplementedError("WORKGROUP_SIZE must be a power of two from 64 to 1024")
    x = case.inputs["x"]
    n = x.shape[0]
    threads = min(threads, 32 * math.ceil(n / (32 * ELEMENTS_PER_THREAD)))
    tiles = math.ceil(n / (threads * ELEMENTS_PER_THREAD))
    kernel = MODULE.get_function(f"prefix_sum<{C_TYPES[x.dtype.name]}>")
    tickets, statuses = cupy.zeros(1, np.uint64), cupy.zeros(tiles, np.uint64)

    def run(inputs: Any, outputs: Any) -> None:
        kernel((tiles,), (threads,), (inputs["x"], outputs["y"], np.int32(n), tickets, statuses))

    return run
