"""Summaries of samples that the runner and the server must agree on."""

import math
import statistics
from collections.abc import Sequence

# The interquartile range of a normal distribution, in standard deviations.
_IQR_IN_SIGMAS = 1.349
_FEWEST_FOR_NOISE = 5
# Two ticks, and room for rounding.
NEAR_TICKS = 2.5


def central_time(samples: Sequence[float], tick_s: float = 0.0) -> float:
    """The median or, from a clock that ticks, the mean of the samples within two ticks of it.

    A call of 9.8 µs reads 9.216 or 10.24 µs on a clock that ticks every 1.024 µs, as it happens to
    start. The median is one of the two; their shares tell the time in between.
    """
    middle = statistics.median(samples)
    near = [sample for sample in samples if abs(sample - middle) < NEAR_TICKS * tick_s]
    return statistics.fmean(near) if near else middle


def relative_noise(samples: Sequence[float], tick_s: float = 0.0) -> float | None:
    """The spread of the samples over their median, or None if they are too few to tell.

    It equals the relative standard deviation for normal noise, but a few interrupted samples
    do not inflate it. A spread of one tick is the clock's and not the kernel's, but no time is
    known better than to a tick over the root of the count.
    """
    if len(samples) < _FEWEST_FOR_NOISE:
        return None
    low, middle, high = statistics.quantiles(samples, method="inclusive")
    spread = (high - low) / _IQR_IN_SIGMAS
    if tick_s:
        beyond_tick = math.sqrt(max((high - low) ** 2 - tick_s**2, 0)) / _IQR_IN_SIGMAS
        spread = max(beyond_tick, tick_s / math.sqrt(len(samples)))
    noise = spread / middle if middle > 0 else math.nan
    return noise if math.isfinite(noise) else None
