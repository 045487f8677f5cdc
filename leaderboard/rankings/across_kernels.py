"""Standings: how each implementation and account does across many kernels' boards."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from leaderboard.models import Kernel
from leaderboard.rankings.arithmetic import geometric_mean
from leaderboard.rankings.types import RankedEntry, Ranking, Trust
from zoo.stats.ties import Speedup, fast_p


@dataclass(frozen=True, slots=True)
class Attempt:
    """An entry on one kernel's board."""

    entry: RankedEntry
    shares_baselines_rank: bool = False

    @property
    def sure_speedup(self) -> float | None:
        if not (found := self._speedup):
            return None
        return min(found.sure, 1.0) if self.shares_baselines_rank else found.sure

    @property
    def is_tied(self) -> bool:
        return self.shares_baselines_rank or bool(self._speedup and self._speedup.is_tied)

    @property
    def _speedup(self) -> Speedup | None:
        ratio = self.entry.speedup
        return Speedup(ratio, self.entry.speedup_margin) if ratio else None


@dataclass(frozen=True)
class Tally:
    """One account's implementation across the kernels."""

    implementation: str
    account: str
    # By kernel id. The shares are of all `kernel_count` kernels, attempted or not.
    attempts: Mapping[int, Attempt]
    kernel_count: int

    @property
    def attempted(self) -> int:
        return len(self.attempts)

    @cached_property
    def solved(self) -> int:
        return sum(each.entry.rank is not None for each in self.attempts.values())

    @property
    def failed(self) -> int:
        return sum(bool(each.entry.failed_cases) for each in self.attempts.values())

    @property
    def unchecked(self) -> int:
        """Of the solved, those that were timed but never compared with a reference."""
        entries = (each.entry for each in self.attempts.values())
        return sum(s.rank is not None and s.trust is Trust.UNCHECKED for s in entries)

    @property
    def is_baseline(self) -> bool:
        return any(each.entry.is_baseline for each in self.attempts.values())

    @cached_property
    def sure_speedups(self) -> list[float]:
        return sorted(filter(None, (each.sure_speedup for each in self.attempts.values())))

    def fast(self, factor: float) -> float:
        return fast_p(self.sure_speedups, factor, self.kernel_count)

    @property
    def fast_1(self) -> float:
        return self.fast(1)

    @property
    def fast_2(self) -> float:
        return self.fast(2)

    @cached_property
    def speedup(self) -> float | None:
        found = list(filter(None, (each.entry.speedup for each in self.attempts.values())))
        return geometric_mean(found, [1 / len(found)] * len(found)) if found else None


@dataclass(frozen=True)
class SetStandings:
    kernels: Sequence[Kernel]
    # By kernel id, for those that have a board.
    rankings: Mapping[int, Ranking]
    # By fast_1, then by the number solved, then by speed-up.
    entries: Sequence[Tally]

    @property
    def without_baseline(self) -> list[Ranking]:
        """The boards on which some entry has a rank, but no baseline has."""
        rankings = filter(None, (self.rankings.get(kernel.pk) for kernel in self.kernels))
        return [each for each in rankings if each.ranked and not _ranked_baseline(each)]


def tally(kernels: Sequence[Kernel], rankings: Mapping[int, Ranking]) -> SetStandings:
    attempts: dict[tuple[str, str], dict[int, Attempt]] = defaultdict(dict)
    for kernel_id, ranking in rankings.items():
        baseline = _ranked_baseline(ranking)
        for entry in ranking.entries:
            attempt = Attempt(entry, baseline is not None and entry.rank == baseline.rank)
            attempts[entry.implementation, entry.account][kernel_id] = attempt
    entries = [Tally(*key, own, len(kernels)) for key, own in sorted(attempts.items())]
    entries.sort(key=lambda entry: (-entry.fast_1, -entry.solved, -(entry.speedup or 0)))
    return SetStandings(kernels, rankings, entries)


def _ranked_baseline(ranking: Ranking) -> RankedEntry | None:
    return next((entry for entry in ranking.ranked if entry.is_baseline), None)
