"""The two distributions that comparisons need, for hosts that have no SciPy."""

import math
from functools import lru_cache

# Beyond this the quantiles move by a few percent at most, and to the safe side.
_MOST_DEGREES = 120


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
