"""The few queries behind any number of rankings.

A board of 3,000 entries takes a second to read and judge, and an upload changes one of them. So
each process keeps the versions of large boards, under their stamps, and reads only the new ones.
"""

import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from leaderboard.models import Case, CaseState, Version
from leaderboard.models.versions import NEWEST_FIRST, CaseSummary, read_cells
from leaderboard.rankings.types import BoardCase, RankedEntry

_VERSIONS_OF_A_LARGE_BOARD = 150
_BOARDS_OF_A_LARGE_SET = 20
# About 100 MB.
_CELLS_KEPT = 300_000
_CELLS_LIKE_A_VERSION = 10
# With more new versions than this, all are read again.
_MOST_READ_SINGLY = 500


@dataclass(frozen=True)
class Candidate:
    """A version that an entry could be shown at."""

    entry_id: int
    implementation: str
    account: str
    board_id: int
    branch_key: str
    source_hash: str
    commit_id: str
    submission_id: int
    ran_at: datetime
    refusal: str
    cells: Mapping[int, CaseSummary]
    software_key: str = ""
    # As its own document states it.
    peak_bytes_per_s: float | None = None
    is_copy: bool = False
    stamp: str = ""
    verified: bool = False
    mismatch: str = ""
    l2_bytes: float | None = None
    is_failed_try: bool = False
    timed_by_worker: bool = False
    # The latest verdicts on the entry of which it was the newest version. See rankings.judging.
    verdicts: dict[Hashable, RankedEntry] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )


class _Kept:
    """Candidates by stamp and account. Those that were read first make room first."""

    def __init__(self) -> None:
        self.candidates: OrderedDict[tuple[str, str], Candidate] = OrderedDict()
        self.large_boards: set[int] = set()
        self._cells, self._lock = 0, threading.Lock()

    def add(self, new: Iterable[Candidate]) -> None:
        with self._lock:
            for candidate in new:
                key = candidate.stamp, candidate.account
                if candidate.stamp and self.candidates.setdefault(key, candidate) is candidate:
                    self._cells += len(candidate.cells) + _CELLS_LIKE_A_VERSION
            while self._cells > _CELLS_KEPT:
                _, oldest = self.candidates.popitem(last=False)
                self._cells -= len(oldest.cells) + _CELLS_LIKE_A_VERSION


_kept = _Kept()


def load_cases(kernel_ids: Collection[int]) -> dict[int, list[BoardCase]]:
    """By kernel: its cases that can rank, in the order of its case file or first upload."""
    rows = Case.objects.filter(
        kernel__in=kernel_ids, state__in=(CaseState.RANKED, CaseState.WAITING, CaseState.OPTIONAL)
    ).values_list(
        *("kernel_id", "id", "name", "state", "label", "axes", "presets", "primary"),
        *("bytes_per_call", "flops_per_call", "dtype", "output_bytes"),
    )
    cases = defaultdict(list)
    for kernel_id, pk, name, state, label, axes, presets, *rest in rows.order_by("position", "id"):
        rest[-2] = rest[-2] or str(axes.get("dtype", ""))
        cases[kernel_id].append(BoardCase(pk, name, state, label, axes, tuple(presets), *rest))
    return cases


def load_candidates(board_ids: Collection[int], branch_key: str) -> list[Candidate]:
    """The branch's versions before the default branch's, and within each the newest first."""
    live = Version.objects.filter(
        entry__board__in=board_ids, branch_key__in={"", branch_key}, live=True
    )
    is_kept = not _kept.large_boards.isdisjoint(board_ids)
    in_order = live.order_by("-branch_key", *NEWEST_FIRST)
    candidates = _read_changed(in_order) if is_kept else read_candidates(in_order)
    sizes = Counter(candidate.board_id for candidate in candidates)
    large = {pk for pk, size in sizes.items() if size >= _VERSIONS_OF_A_LARGE_BOARD}
    _kept.large_boards = _kept.large_boards.difference(board_ids) | large
    if large and not is_kept:
        _kept.add(candidates)
    return candidates


def load_by_board(board_ids: Collection[int]) -> dict[int, list[Candidate]]:
    """The default branch's versions on many boards, which are kept as a large board's are."""
    live = Version.objects.filter(entry__board__in=board_ids, branch_key="", live=True)
    is_large = len(board_ids) >= _BOARDS_OF_A_LARGE_SET or _kept.large_boards & set(board_ids)
    read = _read_changed if is_large else read_candidates
    grouped = defaultdict(list)
    for candidate in read(live.order_by(*NEWEST_FIRST)):
        grouped[candidate.board_id].append(candidate)
    return grouped


def by_entry(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    """Versions that were checked against another problem count only for want of any others."""
    grouped = defaultdict(list)
    for candidate in candidates:
        grouped[candidate.entry_id].append(candidate)
    return [[each for each in own if not each.mismatch] or own[:1] for own in grouped.values()]


def load_outdated(board_id: int | None, candidates: Collection[Candidate]) -> list[Candidate]:
    """The versions with the same sources that their entries have since moved on from.

    With no board, those on all of the candidates' boards.
    """
    if len({candidate.account for candidate in candidates}) < 2:
        return []
    board_ids = {board_id} if board_id else {candidate.board_id for candidate in candidates}
    branch_keys = {candidate.branch_key for candidate in candidates}
    shown = Version.objects.filter(
        key=OuterRef("key"), entry__board__in=board_ids, branch_key__in=branch_keys, live=True
    )
    older = Version.objects.filter(entry__board__in=board_ids, branch_key="", live=False)
    read = _read_changed if board_ids & _kept.large_boards else read_candidates
    return read(older.exclude(source_hash="").filter(Exists(shown)))


def read_candidates(versions: QuerySet[Version]) -> list[Candidate]:
    rows: Any = versions.values_list(
        *("entry_id", "entry__implementation", "entry__account__username", "entry__board_id"),
        *("branch_key", "source_hash", "commit_id", "submission_id", "ran_at", "refusal", "cells"),
        *("software_key", "peak_bytes_per_s", "is_copy", "stamp", "verified", "mismatch"),
        *("l2_bytes", "is_failed_try", "timed_by_worker"),
    )
    read: list[list[Any]] = [[*row[:10], read_cells(row[10]), *row[11:]] for row in rows]
    return [Candidate(*fields) for fields in read]


def _read_changed(versions: QuerySet[Version]) -> list[Candidate]:
    keys = list(versions.values_list("stamp", "entry__account__username"))
    found = {key: kept for key in keys if (kept := _kept.candidates.get(key))}
    new = [key[0] for key in keys if key not in found]
    if 0 < len(new) <= _MOST_READ_SINGLY and all(new):
        read = read_candidates(versions.filter(stamp__in=new))
        _kept.add(read)
        found |= {(candidate.stamp, candidate.account): candidate for candidate in read}
    # Also if one was replaced between the two queries.
    if len(found) < len(keys):
        _kept.add(read := read_candidates(versions))
        return read
    return [found[key] for key in keys]
