"""Finds the step in which CUDA events report times.

Before Hopper, most short times fall on a grid of 1.024 µs, with a few in between. A median then
snaps to the grid: every kernel from 9.8 to 10.6 µs would read 10.24 µs, and with no noise.
"""

import math
from collections import Counter
from collections.abc import Iterable

# Kernels of these lengths give times on six or seven steps of the coarsest grid.
PROBE_DURATIONS_S = tuple(step * 6e-6 / 96 for step in range(96))

_COMMONEST = 5


def find_tick_s(times_s: Iterable[float]) -> float:
    """The grid that the commonest times lie on. Zero if they are all the same, and show none."""
    counts = Counter(round(time_s * 1e9) for time_s in times_s)
    commonest_ns = [time_ns for time_ns, _ in counts.most_common(_COMMONEST)]
    return math.gcd(*(time_ns - commonest_ns[0] for time_ns in commonest_ns)) / 1e9
