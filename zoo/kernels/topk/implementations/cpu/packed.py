"""Packs each value with its index into one integer. No two are equal, so any selection is exact."""

from typing import Any

import numpy as np

BLOCK = 2**15


def prepare(case: Any) -> Any:
    k, columns = case.attrs["k"], case.inputs["x"].shape[-1]
    height = max(1, BLOCK // columns)
    positions = np.arange(columns)

    def run(inputs: Any, outputs: Any) -> None:
        x = inputs["x"].reshape(-1, columns)
        indices = outputs["indices"].reshape(-1, k)
        for start in range(0, len(x), height):
            # Adding zero turns -0.0 into 0.0.
            bits = np.add(x[start : start + height], 0, dtype=np.float32).view(np.int32)
            # As integers, negative floats run backwards until all but their sign is flipped.
            bits ^= (bits >> 31) & 0x7FFFFFFF
            keys = (~bits).astype(np.int64) << 32 | positions
            keys.partition(k - 1)
            indices[start : start + height] = np.sort(keys[:, :k]) & 0xFFFFFFFF
        outputs["values"][...] = np.take_along_axis(inputs["x"], outputs["indices"], axis=-1)

    return run
