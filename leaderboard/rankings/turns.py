"""Speed-ups from the runs in which an entry took turns with the baseline.

They are found when a board is read, since the two documents arrive in either order, either can be
withdrawn, and a kernel can get another baseline. What their samples show is stored as a Pairing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from django.db.models import F, OuterRef, Q, Subquery, Window
from django.db.models.functions import RowNumber

from leaderboard.models import Submission, Version
from leaderboard.models.bulk import fetch
from leaderboard.models.submissions import ORDER
from leaderboard.models.versions import RUNS_KEPT
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.loading import Candidate
from leaderboard.rankings.types import RankedEntry
from leaderboard.series import scores
from zoo.stats.scoring import Shares
from zoo.stats.ties import Gain, score_noise


class _Run(NamedTuple):
    # The id of its version's newest submission.
    version: int
    turns_key: str
    board_id: int
    implementation: str
    source_hash: str
    account_id: int
    verified: bool
    entry_file: str
    submission_id: int
    packed: bytes
    # Of its Pairing, if it has one.
    paired_with: int | None
    paired: bytes


class Pair(NamedTuple):
    """An entry beside the baseline in one run."""

    gain: Gain
    # None unless their samples were held against each other.
    baseline_noise: float | None
    # The baseline's is one of the runs that the board's own baseline is ranked on, and the entry
    # is that account's too. Any other could be invented, or slowed by the code beside it.
    is_believed: bool


@dataclass(frozen=True)
class Turns:
    # Both newest first. The second is by board, implementation, source hash and turns.
    by_version: dict[int, list[_Run]] = field(default_factory=lambda: defaultdict(list))
    by_turns: dict[tuple[int, str, str, str], list[_Run]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def pairs(
        self, entry: RankedEntry, baseline: RankedEntry, shares: Shares[int], by_time: bool
    ) -> Iterator[Pair]:
        """From the entry's last runs, where both have a value on every chosen case."""
        for run in self.by_version[entry.submission_id][:RUNS_KEPT]:
            key = run.board_id, baseline.implementation, baseline.source_hash, run.turns_key
            other = next((each for each in self.by_turns[key] if ran_beside(run, each)), None)
            if other and (found := _gain(run, other, shares, by_time)):
                is_own_run = other.account_id == run.account_id and not run.entry_file
                yield Pair(*found, is_own_run and other.version == baseline.submission_id)


def _gain(
    run: _Run, other: _Run, shares: Shares[int], by_time: bool
) -> tuple[Gain, float | None] | None:
    own, theirs = _values(run.packed), _values(other.packed)
    if not own.keys() >= shares.keys() <= theirs.keys():
        return None
    base = [theirs[case_id] for case_id in shares]
    rows = _rows(run.paired) if by_time and run.paired_with == other.submission_id else {}
    if rows.keys() >= shares.keys():
        *columns, noises = zip(*map(rows.__getitem__, shares), strict=True)
        noise = score_noise(zip(shares.parts(base), noises, strict=True))
        return Gain._make(shares.speedup(base, column) for column in columns), noise
    sides = shares.score(base), shares.score([own[case_id] for case_id in shares])
    found = ratio(*sides if by_time else reversed(sides))
    return (Gain.of(found), None) if found else None


# A run is asked for one case after another.
_values = lru_cache(maxsize=4 * RUNS_KEPT)(scores.unpack)


@lru_cache(maxsize=2 * RUNS_KEPT)
def _rows(packed: bytes) -> dict[int, list[float]]:
    return {int(row[0]): row[1:] for row in np.frombuffer(packed, "<f8").reshape(-1, 5).tolist()}


def ran_beside(run: _Run | Submission, other: _Run | Submission) -> bool:
    """Anyone can upload a `turns_id` that they have seen. A worker's baseline is in its account."""
    if run.entry_file or run.verified:
        return other.verified and not other.entry_file
    return other.account_id == run.account_id


def load_turns(candidates: Collection[Candidate]) -> Turns:
    """One query, for any number of boards."""
    version = Version.objects.filter(
        Q(submission=OuterRef("pk")) | Q(source_hash=OuterRef("source_hash"), source_hash__gt=""),
        entry=OuterRef("entry"),
        branch_key=OuterRef("branch_key"),
        live=True,
        verified=OuterRef("verified"),
        timed_by_worker=OuterRef("timed_by_worker"),
        submission__software_key=OuterRef("software_key"),
    )
    runs = Submission.objects.active().filter(
        entry__board__in={candidate.board_id for candidate in candidates},
        branch_key__in={candidate.branch_key for candidate in candidates},
        turns_key__gt="",
    )
    shown = runs.annotate(version=Subquery(version.values("submission")[:1]))
    shown, newest_first = shown.filter(version__isnull=False), [f"-{column}" for column in ORDER]
    age = Window(RowNumber(), partition_by=F("version"), order_by=newest_first)
    latest = shown.annotate(age=age).filter(age__lte=RUNS_KEPT).values("turns_key")
    rows = shown.filter(turns_key__in=latest, run_values__isnull=False).values_list(
        *("version", "turns_key", "entry__board", "entry__implementation", "source_hash"),
        *("account", "verified", "entry_file", "pk", "run_values__packed"),
        *("pairing__baseline", "pairing__packed"),
    )
    turns = Turns()
    for run in map(_Run._make, fetch(rows.order_by(*newest_first)) if candidates else ()):
        turns.by_version[run.version].append(run)
        turns.by_turns[run.board_id, run.implementation, run.source_hash, run.turns_key].append(run)
    return turns
