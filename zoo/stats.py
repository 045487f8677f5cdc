"""Summaries of samples that the runner and the server must agree on."""

import math
import statistics
from collections.abc import Sequence

# The interquartile range of a normal distribution, in standard deviations.
_IQR_IN_SIGMAS = 1.349
_FEWEST_FOR_NOISE = 5


def relative_noise(samples: Sequence[float]) -> float | None:
    """The spread of the samples over their median, or None if they are too few to tell.

    It equals the relative standard deviation for normal noise, but a few interrupted samples
    do not inflate it.
    """
    if len(samples) < _FEWEST_FOR_NOISE:
        return None
    low, middle, high = statistics.quantiles(samples, method="inclusive")
    noise = (high - low) / _IQR_IN_SIGMAS / middle if middle > 0 else math.nan
    return noise if math.isfinite(noise) else None
