"""Each run's score, over any choice of cases.

A score depends on which cases are ranked or chosen, so none is stored. Instead each run keeps its
values in one row, and a board's whole history is scored in a few array operations.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from django.db.models import Avg, Count, F, Q, Sum, Window
from django.db.models.functions import Least, Ln

from leaderboard.models import Case, CaseState, RanksBy, Result, Submission
from leaderboard.models.bulk import fetch
from leaderboard.models.submissions import ORDER
from leaderboard.series.points import RUN_COLUMNS, Point, as_point
from zoo.stats.scoring import Shares

TREND_POINTS = 30
_PACKED = np.dtype([("case", "<i8"), ("value", "<f8")])
# A board's newest runs are read up to this many results. A run's own row costs as much as 50.
_MOST_RESULTS, _RESULTS_LIKE_A_RUN = 500_000, 50
_LARGEST_EXPONENT = 709.78
# Times any number of calls, it is still a double.
_MOST_TIME_S = 1e290


class PackedRun(NamedTuple):
    # These nine are RUN_COLUMNS.
    ran_at: datetime
    submission_id: int
    entry_id: int
    source_hash: str
    commit_id: str
    branch: str
    dirty: bool
    placed_at: datetime
    dated_at: datetime
    board_id: int
    branch_key: str
    verified: bool
    build_ok: bool
    failed_count: int
    packed: bytes

    @property
    def is_broken(self) -> bool:
        return bool(self.failed_count) or not self.build_ok

    def point(self, score: float) -> Point:
        return as_point((*self[: len(RUN_COLUMNS)], "passed", True, False, score, None, ""))


class RunScore(NamedTuple):
    # Over the ranked cases that it has or, if it has none of those, over all its own.
    score: float
    case_count: int
    # Whether those are all the ranked cases.
    is_whole: bool


Scored = tuple[PackedRun, float]


def pack(values: Iterable[tuple[int, float]]) -> bytes:
    """From case ids and their values, which are above zero."""
    return np.fromiter(values, _PACKED).tobytes()


def unpack(packed: bytes) -> dict[int, float]:
    return dict(np.frombuffer(packed, _PACKED).tolist())


def read_runs(board_ids: Collection[int], branch_key: str = "") -> dict[int, list[PackedRun]]:
    """By board, the newest runs of the default branch and the given one, oldest first."""
    by_board: dict[int, list[PackedRun]] = defaultdict(list)
    if not board_ids:
        return by_board
    runs = Submission.objects.active().filter(
        entry__board__in=board_ids, branch_key__in={"", branch_key}, mismatch=""
    )
    size = F("case_count") + _RESULTS_LIKE_A_RUN
    # Finding the newest takes as long as reading them all, for a history of ordinary length.
    if runs.aggregate(size=Sum(size, default=0))["size"] > _MOST_RESULTS:
        newest_first = [f"-{column}" for column in ORDER]
        reach = Window(Sum(size), partition_by="entry__board", order_by=newest_first)
        newest = runs.annotate(reach=reach).filter(reach__lte=_MOST_RESULTS)
        runs = Submission.objects.filter(pk__in=newest.values("pk"))
    rows = runs.filter(run_values__isnull=False).values_list(
        *RUN_COLUMNS,
        *("entry__board_id", "branch_key", "verified", "build_ok", "failed_count"),
        "run_values__packed",
    )
    # Sorting in the database would copy every run's values.
    for run in sorted(
        map(PackedRun._make, fetch(rows)), key=attrgetter("placed_at", "dated_at", "submission_id")
    ):
        by_board[run.board_id].append(run)
    return by_board


def score(runs: Sequence[PackedRun], shares: Shares[int]) -> list[Scored]:
    """Each run with its score, which is 0 if it lacks one of the cases or fails any."""
    if not (runs and shares):
        return []
    found = np.frombuffer(b"".join([run.packed for run in runs]), _PACKED)
    sizes = [len(run.packed) // _PACKED.itemsize for run in runs]
    # By case id less the lowest. The first and the last stand for all ids outside.
    lowest = min(shares) - 1
    table = np.zeros(max(shares) - lowest + 2)
    table[np.array([*shares]) - lowest] = np.maximum([*shares.values()], 1e-300)
    weights = table.take(found["case"] - lowest, mode="clip")
    owners = np.repeat(np.arange(len(runs)), sizes)
    if shares.calls:
        values = found["value"].clip(max=_MOST_TIME_S)
        sums = shares.calls * np.bincount(owners, weights * values, len(runs))
    else:
        logs = np.bincount(owners, weights * np.log(found["value"]), len(runs))
        sums = np.exp(logs.clip(max=_LARGEST_EXPONENT))
    is_whole = np.bincount(owners, weights > 0, len(runs)) == len(shares)
    means = (sums * is_whole).tolist()
    return [(run, 0.0 if run.is_broken else mean) for run, mean in zip(runs, means, strict=True)]


def records(scored: Sequence[Scored], *, higher_is_better: bool) -> Iterator[Scored]:
    """The runs that beat all before them. Of entries that were measured together, the best."""
    sign, best = -1 if higher_is_better else 1, None
    for run, score in scored:
        if score and (best is None or sign * score < sign * best[1]):
            if best and best[0].dated_at != run.dated_at:
                yield best
            best = run, score
    if best:
        yield best


def scores_of(runs: Sequence[Submission]) -> dict[int, RunScore]:
    """By submission, for lists of runs. Two queries."""
    cases = Case.objects.filter(kernel__in={r.kernel_id for r in runs}, state=CaseState.RANKED)
    sizes = dict(cases.order_by().values_list("kernel").annotate(Count("pk")))
    kernel_ids, is_ranked = {r.pk: r.kernel_id for r in runs}, Q(case__state=CaseState.RANKED)
    results = Result.objects.filter(submission__in=kernel_ids, counts=True, value__gt=0)
    by_time = Q(case__kernel__ranks_by=RanksBy.TIME)
    rows = results.values_list("submission").annotate(
        ranked_log=Avg(Ln("value"), filter=is_ranked),
        ranked=Count("pk", filter=is_ranked),
        total=Sum(Least("value", _MOST_TIME_S) * F("case__calls"), filter=is_ranked & by_time),
        log=Avg(Ln("value")),
        count=Count("pk"),
    )
    return {
        pk: RunScore(
            total or math.exp(min(ranked_log if ranked else log, _LARGEST_EXPONENT)),
            ranked or count,
            is_whole=ranked == sizes.get(kernel_ids[pk], 0),
        )
        for pk, ranked_log, ranked, total, log, count in rows
    }
