"""When two scores cannot be told apart, and so share a rank.

Entries that took turns met the same machine, so only the noise of their calls lies between them.
Entries of different runs also differ by whatever changed in between: load, heat, where a process
lay in memory. No sample shows that spread. It is learnt from code that was run more than once.
"""

import math
import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zoo.stats import IQR_IN_SIGMAS

UNKNOWN_NOISE = 0.01
# Identical samples say more about the clock than the kernel, and noise must not buy a rank.
LEAST_NOISE, MOST_NOISE = 0.001, 0.10

# The relative deviation between runs that is assumed at first. It weighs as much as two repeats.
ASSUMED_SPREAD, _ASSUMED_REPEATS = 0.0125, 2
_REPEATS_TO_KNOW = 5
# Five runs of one code lie within this many deviations of each other 93 times in 100.
_MARGIN_IN_DEVIATIONS = 3.7
# A disturbed run counts as if it were this many typical deviations off.
_OUTLIER_IN_DEVIATIONS = 4
_DEVIATIONS_IN_MAD = 1.4826
_MEDIAN_ERROR = 1.2


@dataclass(frozen=True)
class RunSpread:
    """How much the score of one code differs from run to run."""

    deviation: float = ASSUMED_SPREAD
    # How many runs repeated an earlier one. With none, the deviation is assumed.
    repeats: int = 0

    def margin(self, one_runs: int = 1, other_runs: int = 1) -> float:
        """The largest gap that chance explains, between the medians of so many runs."""
        share = math.hypot(_median_error(one_runs), _median_error(other_runs)) / math.sqrt(2)
        return min(_MARGIN_IN_DEVIATIONS * share * self.deviation, MOST_NOISE)

    @property
    def chance(self) -> float:
        """The largest gap that chance explains between two single runs, however large that is."""
        return _MARGIN_IN_DEVIATIONS * self.deviation

    @property
    def is_too_wide(self) -> bool:
        """Whether chance could part two entries by more than a tie may span."""
        return self.chance > MOST_NOISE


@dataclass(frozen=True, kw_only=True)
class Score:
    value: float
    noise: float
    # Equal for entries that were last measured in the same run.
    run: Hashable
    # How many runs the value is the median of.
    run_count: int = 1
    # Equal for copies of one code; None where that is unknown.
    version: Hashable = None
    # The baseline's score, if turns with it have told the two apart.
    apart_from: "Score | None" = None


@dataclass(frozen=True)
class Ties:
    # As in 1, 1, 3.
    ranks: Sequence[int]
    spread: RunSpread
    # The ranks of close entries may be the machine's doing.
    is_unsteady: bool


@dataclass(frozen=True)
class Speedup:
    """How many times as fast as the baseline, and how far from it a tie reaches."""

    ratio: float
    margin: float

    @property
    def sure(self) -> float:
        """Less its margin: an entry is over p times the baseline if this is over p."""
        return self.ratio / (1 + self.margin)

    @property
    def is_tied(self) -> bool:
        return within_noise(self.ratio, self.margin, 1, 0)


class Gain(NamedTuple):
    """A speed-up in one run, and the least and the most that its samples allow."""

    ratio: float
    least: float
    most: float

    @classmethod
    def of(cls, ratio: float) -> "Gain":
        return cls(ratio, ratio, ratio)


def speedup_in_turns(gains: Sequence[Gain], noise: float) -> Speedup:
    """From each run that took turns with the baseline. Boards and a run's report share this rule.

    Turns cancel what the machine does, but not the luck of a process, which lasts as long as it
    lives. What a board has learnt of its runs is mostly the machine's doing, and the runner does
    not know it, so the assumed spread stands for that luck.
    """
    luck = RunSpread().margin(len(gains), len(gains))
    ratio, least, most = map(statistics.median_low, zip(*gains, strict=True))
    doubt = (ratio / least if ratio > 1 else most / ratio) ** _median_error(len(gains))
    return Speedup(ratio, max(math.hypot(noise, luck), doubt - 1))


def beyond_scatter(found: Speedup, noises: Sequence[float]) -> Speedup:
    """Where no samples were paired, the cap on noise must not turn into a gain.

    The medians of one code may fall one on each of a busy machine's two speeds. So past the cap,
    a gain must exceed the interquartile ranges of both sides.
    """
    if found.ratio < 1 or max(noises) <= MOST_NOISE:
        return found
    return Speedup(found.ratio, max(found.margin, IQR_IN_SIGMAS * sum(noises)))


def speedup_by_scores(ratio: float, one: Score, baseline: Score, spread: RunSpread) -> Speedup:
    """Until a board has seen how its runs differ, the machine may be a busy one."""
    is_unknown = one.run != baseline.run and spread.repeats < _REPEATS_TO_KNOW
    return Speedup(ratio, MOST_NOISE if is_unknown else tie_margin(one, baseline, spread))


def fast_p(sure_speedups: Sequence[float], p: float, kernel_count: int) -> float:
    """KernelBench's: the share of the kernels that is right, and over p times the baseline.

    There is a speed-up for each kernel that is solved, and they are sorted.
    """
    return (len(sure_speedups) - bisect_right(sure_speedups, p)) / kernel_count


def score_noise(shares_and_noises: Iterable[tuple[float, float | None]]) -> float:
    """From each case's share of the score, and its noise where that is known."""
    return min(max(mean_noise(shares_and_noises), LEAST_NOISE), MOST_NOISE)


def mean_noise(shares_and_noises: Iterable[tuple[float, float | None]]) -> float:
    """The mean, not less: a slow spell of the machine hits the cases of one run alike."""
    return sum(share * (UNKNOWN_NOISE if n is None else n) for share, n in shares_and_noises)


def within_noise(one: float, one_noise: float, other: float, other_noise: float) -> bool:
    return max(one, other) / min(one, other) <= 1 + max(one_noise, other_noise)


def tie_margin(one: Score, other: Score, spread: RunSpread) -> float:
    """The largest gap at which the two still tie, as a ratio."""
    took_turns = (one.run, one.run_count) == (other.run, other.run_count)
    between_runs = 0.0 if took_turns else spread.margin(one.run_count, other.run_count)
    return max(one.noise, other.noise, between_runs)


def is_tied(one: Score, other: Score, spread: RunSpread) -> bool:
    if one.apart_from == other or other.apart_from == one:
        return False
    return within_noise(one.value, tie_margin(one, other, spread), other.value, 0)


def find_ties(scores: Sequence[Score], repeats: Iterable[Sequence[float]] = ()) -> Ties:
    """The ranks of scores that are in order, best first. `repeats` is as for `learn_spread`."""
    spread = learn_spread([*repeats, *_copies_as_repeats(scores)])
    is_unsteady = spread.is_too_wide or _copies_differ(scores, spread)
    return Ties(share_ranks(scores, spread), spread, is_unsteady)


def share_ranks(scores: Sequence[Score], spread: RunSpread) -> list[int]:
    """Each is held against the best of its group, so that ties do not chain."""
    ranks: list[int] = []
    for position, score in enumerate(scores, start=1):
        shares = bool(ranks) and is_tied(scores[ranks[-1] - 1], score, spread)
        ranks.append(ranks[-1] if shares else position)
    return ranks


def learn_spread(repeats: Iterable[Sequence[float]]) -> RunSpread:
    """From the logarithms of the scores of some runs, for each code that was run repeatedly."""
    groups = [[log - statistics.median(logs) for log in logs] for logs in repeats if len(logs) > 1]
    if not groups:
        return RunSpread()
    typical = _DEVIATIONS_IN_MAD * statistics.median(abs(off) for logs in groups for off in logs)
    limit = _OUTLIER_IN_DEVIATIONS * max(typical, ASSUMED_SPREAD)
    squares, count = _ASSUMED_REPEATS * ASSUMED_SPREAD**2, 0
    for logs in groups:
        pulled_in = [min(max(off, -limit), limit) for off in logs]
        mean = statistics.fmean(pulled_in)
        squares += sum((off - mean) ** 2 for off in pulled_in)
        count += len(logs) - 1
    return RunSpread(math.sqrt(squares / (count + _ASSUMED_REPEATS)), count)


def _median_error(run_count: int) -> float:
    """As a share of one run's."""
    return min(1, _MEDIAN_ERROR / math.sqrt(run_count))


def _copies_as_repeats(scores: Sequence[Score]) -> Iterator[list[float]]:
    """Entries of the same version, one from each run, as if each had been run once."""
    copies: dict[Hashable, dict[Hashable, Score]] = defaultdict(dict)
    for score in scores:
        if score.version is not None:
            copies[score.version].setdefault(score.run, score)
    for runs in (runs for runs in copies.values() if len(runs) > 1):
        middle = statistics.median(math.log(score.value) for score in runs.values())
        yield [(math.log(s.value) - middle) / _median_error(s.run_count) for s in runs.values()]


def _copies_differ(scores: Sequence[Score], spread: RunSpread) -> bool:
    best: dict[Hashable, Score] = {}
    pairs = ((best.setdefault(s.version, s), s) for s in scores if s.version is not None)
    return any(one.run != other.run and not is_tied(one, other, spread) for one, other in pairs)
