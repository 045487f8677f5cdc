"""Each run's score, over any choice of cases.

A score depends on which cases are ranked or chosen, so none is stored. Instead each run keeps its
values in one row, and a board's whole history is scored in a few array operations.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from django.db.models import F, Sum, Window

from leaderboard.models import Submission
from leaderboard.models.submissions import ORDER
from leaderboard.series.points import RUN_COLUMNS, Point, as_point, fetch

_PACKED = np.dtype([("case", "<i8"), ("value", "<f8")])
# A board's newest runs are read up to this many results. A run's own row costs as much as 50.
_MOST_RESULTS, _RESULTS_LIKE_A_RUN = 500_000, 50
_LARGEST_EXPONENT = 709.78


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
    software_key: str
    verified: bool
    build_ok: bool
    failed_count: int
    problem_key: str
    packed: bytes

    @property
    def is_broken(self) -> bool:
        return bool(self.failed_count) or not self.build_ok

    @property
    def code(self) -> tuple[str, str] | None:
        return code_of(self.source_hash, self.commit_id, self.dirty, self.software_key)

    def point(self, score: float) -> Point:
        return as_point((*self[: len(RUN_COLUMNS)], "passed", True, False, score, None, ""))


def code_of(
    source_hash: str, commit_id: str, dirty: bool, software_key: str
) -> tuple[str, str] | None:
    """Equal for runs of one version, which can differ only by the machine. None if unknown."""
    version = source_hash or ("" if dirty else commit_id)
    return (version, software_key) if version else None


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
    runs = Submission.objects.standing().filter(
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
        *("entry__board_id", "branch_key", "software_key", "verified", "build_ok", "failed_count"),
        *("problem_key", "run_values__packed"),
    )
    # Sorting in the database would copy every run's values.
    for run in sorted(
        map(PackedRun._make, fetch(rows)), key=attrgetter("placed_at", "dated_at", "submission_id")
    ):
        by_board[run.board_id].append(run)
    return by_board


def score(runs: Sequence[PackedRun], shares: Mapping[int, float]) -> list[tuple[PackedRun, float]]:
    """Each run with its geometric mean, which is 0 if it lacks one of the cases or fails any."""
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
    logs = np.bincount(owners, weights * np.log(found["value"]), len(runs))
    is_whole = np.bincount(owners, weights > 0, len(runs)) == len(shares)
    means = (np.exp(logs.clip(max=_LARGEST_EXPONENT)) * is_whole).tolist()
    return [(run, 0.0 if run.is_broken else mean) for run, mean in zip(runs, means, strict=True)]
