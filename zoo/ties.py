"""When two scores cannot be told apart, and so share a rank."""

from collections.abc import Iterable

UNKNOWN_NOISE = 0.01
# Identical samples say more about the clock than the kernel, and noise must not buy a rank.
LEAST_NOISE, MOST_NOISE = 0.001, 0.10


def score_noise(shares_and_noises: Iterable[tuple[float, float | None]]) -> float:
    """From each case's share of the score, and its noise where that is known."""
    # The mean, not less: a slow spell of the machine hits the cases of one run alike.
    mean = sum(share * (UNKNOWN_NOISE if n is None else n) for share, n in shares_and_noises)
    return min(max(mean, LEAST_NOISE), MOST_NOISE)


def within_noise(one: float, one_noise: float, other: float, other_noise: float) -> bool:
    return max(one, other) / min(one, other) <= 1 + max(one_noise, other_noise)
