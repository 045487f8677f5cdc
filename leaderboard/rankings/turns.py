"""Speed-ups from the runs in which an entry took turns with the baseline.

They are found when a board is read, since the two documents arrive in either order, either can be
withdrawn, and a kernel can get another baseline.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Avg, F, OuterRef, Q, Subquery, Window
from django.db.models.functions import Coalesce, Least, RowNumber

from leaderboard.models import Result, Submission, Version
from leaderboard.models.bulk import fetch
from leaderboard.models.submissions import ORDER
from leaderboard.models.versions import RUNS_KEPT
from leaderboard.rankings.arithmetic import geometric_mean
from leaderboard.rankings.loading import Candidate
from leaderboard.rankings.types import RankedEntry
from leaderboard.series import scores
from zoo.stats.ties import UNKNOWN_NOISE, score_noise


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
    noise: float | None
    packed: bytes

    def score(self, shares: Mapping[int, float]) -> float | None:
        values = scores.unpack(self.packed)
        if not shares.keys() <= values.keys():
            return None
        return geometric_mean([values[case_id] for case_id in shares], list(shares.values()))


class Pair(NamedTuple):
    """The two scores of one run."""

    own: float
    baseline: float
    baseline_noise: float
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
        self, entry: RankedEntry, baseline: RankedEntry, shares: Mapping[int, float]
    ) -> Iterator[Pair]:
        """From the entry's last runs, where both have a value on every chosen case."""
        for run in self.by_version[entry.submission_id][:RUNS_KEPT]:
            key = run.board_id, baseline.implementation, baseline.source_hash, run.turns_key
            other = next((each for each in self.by_turns[key] if _ran_beside(run, each)), None)
            if other and (own := run.score(shares)) and (theirs := other.score(shares)):
                is_own_run = other.account_id == run.account_id and not run.entry_file
                is_believed = is_own_run and other.version == baseline.submission_id
                yield Pair(own, theirs, score_noise([(1, other.noise)]), is_believed)


def _ran_beside(run: _Run, other: _Run) -> bool:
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
    results = Result.objects.filter(submission=OuterRef("pk")).values("submission")
    noise = Subquery(
        results.annotate(mean=Avg(Least(Coalesce("noise", UNKNOWN_NOISE), 1.0))).values("mean")
    )
    rows = shown.filter(turns_key__in=latest, run_values__isnull=False).values_list(
        *("version", "turns_key", "entry__board", "entry__implementation", "source_hash"),
        *("account", "verified", "entry_file", noise, "run_values__packed"),
    )
    turns = Turns()
    for run in map(_Run._make, fetch(rows.order_by(*newest_first)) if candidates else ()):
        turns.by_version[run.version].append(run)
        turns.by_turns[run.board_id, run.implementation, run.source_hash, run.turns_key].append(run)
    return turns
