"""Summaries of samples and their distributions, which the runner and the server must agree on.

They need no SciPy, which a GPU host may lack.
"""

import math
import statistics
from collections.abc import Sequence
from functools import lru_cache

# The interquartile range of a normal distribution, in standard deviations.
IQR_IN_SIGMAS = 1.349
_FEWEST_FOR_NOISE = 5
# Two ticks, and room for rounding.
NEAR_TICKS = 2.5

# Beyond this the quantiles move by a few percent at most, and to the safe side.
_MOST_DEGREES = 120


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
    spread = (high - low) / IQR_IN_SIGMAS
    if tick_s:
        beyond_tick = math.sqrt(max((high - low) ** 2 - tick_s**2, 0)) / IQR_IN_SIGMAS
        spread = max(beyond_tick, tick_s / math.sqrt(len(samples)))
    noise = spread / middle if middle > 0 else math.nan
    return noise if math.isfinite(noise) else None


def t_tail(t: float, degrees: int) -> float:
    """The chance that Student's t exceeds `t`, by the finite series for whole degrees."""
    angle = math.atan(t / math.sqrt(degrees))
    odd = degrees % 2
    cosine = math.cos(angle)
    term = cosine if odd else 1.0
    total = 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    within = math.sin(angle) * total
    return (1 - (2 / math.pi * (angle + within) if odd else within)) / 2


@lru_cache(maxsize=4096)
def t_critical(chance: float, degrees: int) -> float:
    """The value that Student's t exceeds with this chance, which is below one half."""
    degrees = min(degrees, _MOST_DEGREES)
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        middle = (low + high) / 2
        if t_tail(math.tan(middle), degrees) > chance:
            low = middle
        else:
            high = middle
    return math.tan(high)


@lru_cache(maxsize=4096)
def sign_rank(chance: float, count: int) -> int:
    """The sign test as a bound: the largest k such that the k-th lowest of `count` values lies
    above their true median with at most this chance. It is 0 if they are too few for any k.
    """
    log_term = -count * math.log(2)
    total = 0.0
    for rank in range(count):
        total += math.exp(log_term)
        if total > chance:
            return rank
        log_term += math.log((count - rank) / (rank + 1))
    return 0
