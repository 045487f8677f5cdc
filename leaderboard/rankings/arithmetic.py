"""Averages and ratios that stay finite for any finite value that an upload may hold."""

import math
from collections.abc import Mapping, Sequence

# An upload may claim any size, which must not void the peak that an admin has set.
_MOST_L2_BYTES = 128 * 2**20


def median(values: Sequence[float]) -> float | None:
    if not values:
        return None
    ordered = sorted(values)
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return low + (high - low) / 2


def ratio(above: float | None, below: float | None) -> float | None:
    if above is None or not below:
        return None
    quotient = above / below
    return quotient if math.isfinite(quotient) else None


def l2_bytes_of(properties: Mapping[str, object]) -> float:
    stated = properties.get("l2_bytes")
    return min(max(stated, 0), _MOST_L2_BYTES) if isinstance(stated, int | float) else 0


def memory_rate(
    bytes_per_s: float | None, time_s: float | None, output_bytes: float | None, l2_bytes: float
) -> float | None:
    """The part of a call's bandwidth that must have reached the memory before the call ended.

    L2 is a write-back cache, so as much of the output as fits there may not have left it yet.
    Where the output's size is unknown, it is taken for half of the traffic.
    """
    if not (bytes_per_s and time_s and l2_bytes):
        return bytes_per_s
    written_per_s = bytes_per_s / 2 if output_bytes is None else output_bytes / time_s
    return max(bytes_per_s - min(written_per_s, l2_bytes / time_s), 0)


def share_of_peak(rate: float | None, peak: float | None) -> float | None:
    """None above the peak: a run that counts has then shown that another upload's peak is wrong."""
    share = ratio(rate, peak)
    return share if share is not None and share <= 1 + 1e-9 else None
