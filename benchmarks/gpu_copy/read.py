"""A stream that only reads, which is what bounds a reduction. A copy writes half of its bytes."""

from pathlib import Path
from typing import Any

import cupy
import numpy as np

KERNEL = cupy.RawKernel(Path(__file__).with_name("read.cu").read_text(), "read_tiles")


def prepare(case: Any) -> Any:
    tiles, vectors = case.outputs["y"].size, np.uint64(case.inputs["x"].size // 4)

    def run(inputs: Any, outputs: Any) -> None:
        KERNEL((tiles,), (256,), (inputs["x"], outputs["y"], vectors))

    return run
