"""A right top-k by any keys, so that each mutant holds only its own mistake."""

from typing import Any

import numpy as np


def largest(keys: Any, k: int) -> Any:
    """For each row, the indices of its k largest keys; of equal keys, the lower index first."""
    rows = keys.reshape(-1, keys.shape[-1])
    cuts = np.partition(rows, -k)[:, -k, None]
    row, column = np.divmod(np.flatnonzero(rows >= cuts), rows.shape[1])
    ordered = column[np.lexsort((-rows[row, column], row))]
    starts = np.searchsorted(row, np.arange(len(rows)))
    return ordered[starts[:, None] + np.arange(k)].reshape(*keys.shape[:-1], k)


def write(indices: Any, x: Any, outputs: Any) -> None:
    outputs["indices"][...] = indices
    outputs["values"][...] = np.take_along_axis(x, indices, axis=-1)
