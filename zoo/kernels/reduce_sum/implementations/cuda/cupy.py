"""cupy.sum, which for float32 is composed of CUB's DeviceReduce and a copy of its result."""

from typing import Any

import cupy


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        cupy.sum(inputs["x"].ravel(), dtype=cupy.float32, out=outputs["y"], keepdims=True)

    return run
