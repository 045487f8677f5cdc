"""How many calls lead up to a sample, and when to stop taking samples."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from zoo.device_traits import TRAITS
from zoo.results import DeviceKind

# As many as a result document may hold for one case.
MOST_SAMPLES = 10_000

_Z_95 = 1.96
_LEAD_IN_S = 0.01

_random = random.SystemRandom()


def lead_in_calls(kind: DeviceKind, call_s: float) -> int:
    """How many calls to make, back to back, before the one whose time is kept.

    A call that follows another process finds its code and data gone from the CPU's caches and its
    branches forgotten. A short call is then up to four times as slow, and takes some ten calls
    to recover. On a GPU each call follows a flush of L2 anyway, and one call is enough to bear the
    switch of context. A call of over 10 ms needs none: the cost is lost in its own time.

    The count varies, so that an implementation cannot tell which call is timed, and so that work
    which is due every nth call cannot fall in step with the samples.
    """
    usual = min(TRAITS[kind].lead_in_calls, int(_LEAD_IN_S / call_s))
    return _random.randint(usual - usual // 4, usual + 1) if usual else 0


@dataclass(frozen=True, kw_only=True)
class StoppingCriterion:
    # Taken however slow the calls are.
    fewest: int = 10
    # Taken, budget allowing, however well the samples agree: each is also a check.
    usual: int = 30
    most: int = 500
    # Half the width of the median's 95% interval, over the median.
    precision: float = 0.005
    # The time that one case may take for each implementation, the checks included.
    budget_s: float = 0.2
    # What each implementation's samples must add up to. It overrides `most` and the budget.
    least_s: float = 0.0

    def is_spent(self, count: int, elapsed_s: float) -> bool:
        return count >= self.most or (count >= self.fewest and elapsed_s >= self.budget_s)

    def is_tight(self, samples: Sequence[float], tick_s: float = 0.0) -> bool:
        enough = len(samples) >= max(self.fewest, self.usual)
        return enough and median_uncertainty(samples, tick_s) <= self.precision


# Where no time is wanted: a few calls, each with another poison and order of threads.
CHECK_ONLY = StoppingCriterion(fewest=1, most=4, budget_s=0.3)


def median_uncertainty(samples: Sequence[float], tick_s: float = 0.0) -> float:
    """Half the median's 95% interval over the median, from order statistics, so for any noise.

    Samples that agree because the clock ticks slowly are not certain for that.
    """
    ordered, count = sorted(samples), len(samples)
    outside = math.floor((count - _Z_95 * math.sqrt(count)) / 2)
    if outside < 1:
        return math.inf
    half_width_s = (ordered[count - outside] - ordered[outside - 1]) / 2
    return max(half_width_s, tick_s / math.sqrt(count)) / ordered[count // 2]
