"""Averages and ratios that stay finite for any finite value that an upload may hold."""

import math
from collections.abc import Sequence

_LARGEST_EXPONENT = 709.78


def median(values: Sequence[float]) -> float | None:
    if not values:
        return None
    ordered = sorted(values)
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return low + (high - low) / 2


def geometric_mean(values: Sequence[float], shares: Sequence[float]) -> float:
    """Of values above zero, with shares that sum to one."""
    logs = (share * math.log(value) for value, share in zip(values, shares, strict=True))
    mean = math.exp(min(math.fsum(logs), _LARGEST_EXPONENT))
    # Rounding must not make the mean of equal values differ from them.
    return min(max(mean, min(values)), max(values))


def ratio(above: float | None, below: float | None) -> float | None:
    if above is None or not below:
        return None
    quotient = above / below
    return quotient if math.isfinite(quotient) else None


def share_of_peak(rate: float | None, peak: float | None) -> float | None:
    """None above the peak: a run that counts has then shown that another upload's peak is wrong."""
    share = ratio(rate, peak)
    return share if share is not None and share <= 1 + 1e-9 else None
