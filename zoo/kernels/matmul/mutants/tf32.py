"""Rounds float32 inputs to TF32's 10 bits of mantissa."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["c"][...] = _round(inputs["a"]) @ _round(inputs["b"])

    return run


def _round(matrix: Any) -> Any:
    return ((matrix.astype(np.float32).view(np.int32) + 0x1000) & ~0x1FFF).view(np.float32)
