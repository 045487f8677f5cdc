"""One figure from the values of many cases, which the runner and the server must agree on."""

import math
import operator
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

_LARGEST_EXPONENT = 709.78
Key = TypeVar("Key", bound=Hashable)


def geometric_mean(values: Sequence[float], shares: Iterable[float]) -> float:
    """Of values above zero, with shares that sum to one."""
    logs = map(operator.mul, shares, map(math.log, values))
    return _among(values, math.exp(min(math.fsum(logs), _LARGEST_EXPONENT)))


def _mean(values: Sequence[float], shares: Iterable[float]) -> float:
    return _among(values, sum(map(operator.mul, shares, values)))


def _among(values: Sequence[float], mean: float) -> float:
    """Rounding must not make the mean of equal values differ from them."""
    return min(max(mean, min(values)), max(values))


class Shares(dict[Key, float]):
    """By case, its weight in a score. They sum to one, and values come in their order.

    A score is a geometric mean, unless the cases state their calls. It is then the total of calls
    times time: beside one call of 10 ms, a hundred of 1 µs hardly matter, though they would all
    but decide a geometric mean that was weighted by calls.
    """

    # Of all the cases together.
    calls = 0

    @staticmethod
    def by_calls(calls: Mapping[Key, int | None]) -> "Shares[Key]":
        """Beside cases that state their calls, one that does not adds nothing."""
        if not (total := sum(filter(None, calls.values()))):
            return Shares({case: 1 / len(calls) for case in calls})
        shares = Shares({case: (count or 0) / total for case, count in calls.items()})
        shares.calls = total
        return shares

    def score(self, values: Sequence[float]) -> float:
        if self.calls:
            return min(self.calls * _mean(values, self.values()), sys.float_info.max)
        return geometric_mean(values, self.values())

    def parts(self, values: Sequence[float]) -> Iterable[float]:
        """How much a relative change in each value moves the score. They sum to one."""
        if not self.calls:
            return self.values()
        mean = _mean(values, self.values())
        return [share * value / mean for share, value in zip(self.values(), values, strict=True)]

    def speedup(self, baseline: Sequence[float], speedups: Sequence[float]) -> float:
        """Of the score, from the baseline's values and each case's speed-up over them."""
        if self.calls:
            return 1 / _mean([1 / each for each in speedups], self.parts(baseline))
        return geometric_mean(speedups, self.values())
