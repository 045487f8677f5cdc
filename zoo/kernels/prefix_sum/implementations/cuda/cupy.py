"""cupy.cumsum, which is composed of a copy into the output and CUB's DeviceScan in place."""

from typing import Any

import cupy


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        cupy.cumsum(inputs["x"], dtype=inputs["x"].dtype, out=outputs["y"])

    return run
