"""A sum of outer products of thin panels, for one band of rows at a time.

It converts float16 panel by panel, so it never holds a float32 copy of a whole operand.
"""

from typing import Any

import numpy as np

HEIGHT = 1024
DEPTH = 256


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        a, b, c = inputs["a"], inputs["b"], outputs["c"]
        for top in range(0, len(a), HEIGHT):
            band = np.zeros(c[top : top + HEIGHT].shape, np.float32)
            for start in range(0, len(b), DEPTH):
                left = a[top : top + HEIGHT, start : start + DEPTH].astype(np.float32, copy=False)
                band += left @ b[start : start + DEPTH].astype(np.float32, copy=False)
            c[top : top + HEIGHT] = band

    return run
