"""What a version keeps of one case: its latest run and its last five good ones."""

import struct
from binascii import a2b_base64, b2a_base64
from typing import Any, NamedTuple

from leaderboard.ingest.result_rows import ResultRow
from leaderboard.rankings.arithmetic import median
from zoo.results import Status

RUNS_KEPT = 5

# An item of Version.recent: the case's id; its good runs, oldest first; and of its latest run,
# whether it ran, when, and the first six fields of StoredCell.
Recent = list[Any]

# When, submission, value, noise and bytes a second. Packed, they are a third of the memory and
# time that they would be as JSON numbers.
_RUN = struct.Struct("<dqddd")
_UNKNOWN = -1.0
_SKIPPED = Status.SKIPPED.value


class StoredCell(NamedTuple):
    """An item of Version.cells. The first six fields describe the case's latest run."""

    submission_id: int
    status: str
    counts: bool
    held: bool
    synchronizes: bool
    reason: str
    case_id: int
    # Medians over the recent runs that count; None where none does.
    value: float | None
    noise: float | None
    bytes_per_s: float | None
    run_count: int


def add(before: Recent | None, when: tuple[float, int], row: ResultRow) -> Recent:
    # A skip is not a run, so it never displaces one.
    ran = row.status != _SKIPPED
    latest = [ran, *when, row.status, row.counts, row.held, row.synchronizes, row.reason]
    good = before[1] if before else ""
    if row.counts:
        figures = (_UNKNOWN if x is None else x for x in (row.value, row.noise, row.bytes_per_s))
        runs = sorted([*_RUN.iter_unpack(a2b_base64(good)), (*when, *figures)])[-RUNS_KEPT:]
        good = b2a_base64(b"".join([_RUN.pack(*run) for run in runs]), newline=False).decode()
    return [row.case_id, good, *(max(before[2:], latest) if before else latest)]


def good_values(recent: Recent) -> dict[tuple[float, int], float]:
    """The value of each good run, by when it ran and its submission."""
    runs = _RUN.iter_unpack(a2b_base64(recent[1]))
    return {(when, submission_id): value for when, submission_id, value, *_ in runs}


def summarise(recent: Recent) -> tuple[Any, ...]:
    """The fields of a StoredCell."""
    runs = list(_RUN.iter_unpack(a2b_base64(recent[1])))
    medians = (median([run[i] for run in runs if run[i] >= 0]) for i in (2, 3, 4))
    return (*recent[4:], recent[0], *medians, len(runs))
