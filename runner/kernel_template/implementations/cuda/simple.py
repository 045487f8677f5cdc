"""One thread for each element."""

from pathlib import Path
from typing import Any

import cupy
import numpy as np

# What `run_benchmarks --tune` tries.
TUNABLES = {"WORKGROUP_SIZE": [128, 256, 512, 1024]}


def prepare(case: Any) -> Any:
    """Not timed, so compile and allocate here."""
    kernel = cupy.RawKernel(Path(__file__).with_name("simple.cu").read_text(), "scale_and_add")
    size, threads = case.inputs["x"].size, case.tunables.get("WORKGROUP_SIZE", 256)
    blocks = (size + threads - 1) // threads

    def run(inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        """Timed. It only launches: one that waits for the GPU needs SYNCHRONIZES = True."""
        # CuPy does not check arguments against the kernel, so give scalars their exact types.
        alpha = np.float32(inputs["alpha"])
        arguments = (alpha, inputs["x"], inputs["y"], outputs["out"], np.int32(size))
        kernel((blocks,), (threads,), arguments)

    return run
