"""Steps in series of times."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


def run_spread(logs: Floats) -> tuple[Floats, Counts]:
    """The spread between the runs of each row, and its degrees of freedom."""
    jumps = np.abs(np.diff(logs, axis=1))
    typical = np.median(jumps, axis=1, keepdims=True)
    spread = np.sqrt(np.mean(np.minimum(jumps, 4.5 * typical) ** 2, axis=1) / 2)
    return spread, np.full(len(logs), max(1, round(0.6 * jumps.shape[1])))
