"""What a ranking holds. A value is a time in seconds or a rate, as the kernel ranks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from leaderboard.models import Board, RanksBy
from leaderboard.models.versions import CaseSummary
from zoo.results import Scalar
from zoo.stats.scoring import Shares
from zoo.stats.ties import RunSpread, Speedup


class Trust(StrEnum):
    VERIFIED = "verified"
    REPRODUCED = "reproduced"
    SELF_REPORTED = "self-reported"
    UNCHECKED = "unchecked"


@dataclass(frozen=True, slots=True)
class BoardCase:
    id: int
    name: str
    state: str
    label: str
    axes: Mapping[str, Scalar]
    presets: tuple[str, ...]
    primary: bool
    bytes_per_call: float | None
    flops_per_call: float | None
    # From the case file, or else from an axis of that name.
    dtype: str = ""
    output_bytes: float | None = None
    calls: int | None = None
    share: float | None = None
    fingerprint: str = ""

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def is_compute_heavy(self) -> bool:
        """Above about ten operations a byte, arithmetic limits a kernel before memory does."""
        return (self.flops_per_call or 0) > 10 * (self.bytes_per_call or math.inf)


class RankedEntry(NamedTuple):
    """An entry as the board shows it. A tuple, as a ranking makes thousands of them."""

    entry_id: int
    implementation: str
    account: str
    # The version shown, and its newest submission.
    source_hash: str
    commit_id: str
    submission_id: int
    ran_at: datetime
    on_branch: bool
    # A newer version that is not shown, as it has not run every case.
    newer_submission_id: int | None
    # Code that was submitted later, and is not shown as it failed.
    failed_submission_id: int | None
    # Some of its times are the worker's upper bounds, and not its own.
    timed_by_worker: bool
    # No kernel of its own did any of the work.
    library_only: bool
    # By case id, waiting cases included.
    cells: Mapping[int, CaseSummary]
    trust: Trust
    synchronizes: bool
    flagged: bool
    is_baseline: bool = False
    software_key: str = ""
    # Where the selection asks: by case id, its speed-up on each chosen case that counts.
    case_speedups: Mapping[int, Speedup] = {}
    # Its newest run is a copy of another account's.
    is_copy: bool = False

    # For the ranked.
    rank: int | None = None
    tied: bool = False
    score: float | None = None
    noise: float | None = None
    speedup: float | None = None
    # How far from the baseline a tie reaches, as a ratio.
    speedup_margin: float = 0.0
    # Its speed-up comes from runs in which it took turns with the baseline.
    took_turns: bool = False
    # What it is ranked on, over its score. Turns can show that its runs met another machine.
    correction: float = 1.0
    # How many times slower than the leader, by what they are ranked on.
    gap: float | None = None
    cases_won: int = 0
    share_of_peak: float | None = None
    # The most on any of the chosen cases, if it is known on all.
    peak_bytes: float | None = None
    # On each of the chosen cases, in their order; and how many runs one typically comes from.
    values: tuple[float, ...] = ()
    run_count: int = 1

    # For the unranked.
    reason: str = ""
    # A value of Mismatch, if none of its versions was checked against the server's folder.
    mismatch: str = ""
    last_good_score: float | None = None
    failed_cases: tuple[str, ...] = ()
    missing_cases: tuple[str, ...] = ()
    # Those of the chosen cases that it could be ranked on.
    good_cases: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Ranking:
    board: Board
    # A value of RanksBy, or empty while the kernel has no measurement.
    ranks_by: str
    # The cases that this ranking is over, and by case id each one's share of the score.
    cases: tuple[BoardCase, ...]
    shares: Shares[int]
    # All the kernel's ranked cases, chosen or not, and those that wait for promotion.
    board_cases: tuple[BoardCase, ...]
    waiting: tuple[BoardCase, ...]
    # Those that rank only where a filter chooses them.
    optional: tuple[BoardCase, ...] = ()
    # The ranked, best first, and then the unranked.
    entries: tuple[RankedEntry, ...]
    # By case id: the best value among the ranked entries.
    best: Mapping[int, float]
    # Between runs, which ties allow for. On an unsteady board they cannot allow for all of it.
    spread: RunSpread = field(default_factory=RunSpread)
    is_unsteady: bool = False

    @property
    def higher_is_better(self) -> bool:
        return self.ranks_by not in ("", RanksBy.TIME)

    @property
    def score_title(self) -> str:
        return "Time of all calls" if self.shares.calls else "Geometric mean"

    @property
    def calls_by_pass(self) -> dict[str, int]:
        backward = sum(case.calls or 0 for case in self.cases if "backward" in case.presets)
        calls = {"forward": self.shares.calls - backward, "backward": backward}
        return {way: count for way, count in calls.items() if count}

    @cached_property
    def ranked(self) -> tuple[RankedEntry, ...]:
        return tuple(entry for entry in self.entries if entry.rank is not None)

    @cached_property
    def unranked(self) -> tuple[RankedEntry, ...]:
        return tuple(entry for entry in self.entries if entry.rank is None)
