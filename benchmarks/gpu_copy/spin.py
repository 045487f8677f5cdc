"""Copies one element, and takes as long over it as the case says."""

from pathlib import Path
from typing import Any

import cupy
import numpy as np

KERNEL = cupy.RawKernel(Path(__file__).with_name("spin.cu").read_text(), "spin")


def prepare(case: Any) -> Any:
    duration_ns = np.uint64(round(case.attrs["duration_s"] * 1e9))

    def run(inputs: Any, outputs: Any) -> None:
        KERNEL((1,), (1,), (inputs["x"], outputs["y"], duration_ns))

    return run
