"""When to stop taking samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_Z_95 = 1.96


@dataclass(frozen=True, kw_only=True)
class StoppingRule:
    # Taken however slow the calls are.
    fewest: int = 10
    # Taken, budget allowing, however well the samples agree: each is also a check.
    usual: int = 30
    most: int = 500
    # Half the width of the median's 95% interval, over the median.
    precision: float = 0.005
    # One implementation's own time on one case, the checks included.
    budget_s: float = 0.2

    def is_spent(self, count: int, elapsed_s: float) -> bool:
        return count >= self.most or (count >= self.fewest and elapsed_s >= self.budget_s)

    def is_tight(self, samples: Sequence[float]) -> bool:
        enough = len(samples) >= max(self.fewest, self.usual)
        return enough and median_uncertainty(samples) <= self.precision


def median_uncertainty(samples: Sequence[float]) -> float:
    """Half the median's 95% interval over the median, from order statistics, so for any noise."""
    ordered, count = sorted(samples), len(samples)
    outside = math.floor((count - _Z_95 * math.sqrt(count)) / 2)
    if outside < 1:
        return math.inf
    return (ordered[count - outside] - ordered[outside - 1]) / 2 / ordered[count // 2]
