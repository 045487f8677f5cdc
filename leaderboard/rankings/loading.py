"""The few queries behind any number of rankings."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from leaderboard.models import Case, CaseState, Version
from leaderboard.models.versions import NEWEST_FIRST, CaseSummary, read_cells
from leaderboard.rankings.types import BoardCase


class Candidate(NamedTuple):
    """A version that an entry could be shown at. Those after the board are fields of Version."""

    implementation: str
    account: str
    board_id: int
    entry_id: int
    branch_key: str
    source_hash: str
    commit_id: str
    submission_id: int
    ran_at: datetime
    refusal: str
    software_key: str
    # As its own document states it.
    peak_bytes_per_s: float | None
    is_copy: bool
    verified: bool
    mismatch: str
    l2_bytes: float | None
    is_failed_try: bool
    timed_by_worker: bool
    library_only: bool
    cells: Mapping[int, CaseSummary]


def load_cases(kernel_ids: Collection[int]) -> dict[int, list[BoardCase]]:
    """By kernel: its cases that can rank, in the order of its case file or first upload."""
    rows = Case.objects.filter(
        kernel__in=kernel_ids, state__in=(CaseState.RANKED, CaseState.WAITING, CaseState.OPTIONAL)
    ).values_list(
        *("kernel_id", "id", "name", "state", "label", "axes", "presets", "primary"),
        *("bytes_per_call", "flops_per_call", "dtype", "output_bytes"),
        *("calls", "share", "fingerprint"),
    )
    cases = defaultdict(list)
    for kernel_id, pk, name, state, label, axes, presets, *rest in rows.order_by("position", "id"):
        rest[3] = rest[3] or str(axes.get("dtype", ""))
        cases[kernel_id].append(BoardCase(pk, name, state, label, axes, tuple(presets), *rest))
    return cases


def load_candidates(board_ids: Collection[int], branch_key: str = "") -> dict[int, list[Candidate]]:
    """By board: the branch's versions before the default branch's, and within each newest first."""
    live = Version.objects.filter(
        entry__board__in=board_ids, branch_key__in={"", branch_key}, live=True
    )
    grouped = defaultdict(list)
    for candidate in read_candidates(live.order_by("-branch_key", *NEWEST_FIRST)):
        grouped[candidate.board_id].append(candidate)
    return grouped


def by_entry(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    """Versions that were checked against another problem count only for want of any others."""
    grouped = defaultdict(list)
    for candidate in candidates:
        grouped[candidate.entry_id].append(candidate)
    return [[each for each in own if not each.mismatch] or own[:1] for own in grouped.values()]


def load_outdated(candidates: Collection[Candidate]) -> list[Candidate]:
    """The versions with the same sources that their entries have since moved on from."""
    if len({candidate.account for candidate in candidates}) < 2:
        return []
    on_boards = Version.objects.filter(entry__board__in={each.board_id for each in candidates})
    branch_keys = {candidate.branch_key for candidate in candidates}
    shown = on_boards.filter(key=OuterRef("key"), branch_key__in=branch_keys, live=True)
    older = on_boards.filter(branch_key="", live=False).exclude(source_hash="")
    return read_candidates(older.filter(Exists(shown)))


def read_candidates(versions: QuerySet[Version]) -> list[Candidate]:
    of_entry = ("entry__implementation", "entry__account__username", "entry__board_id")
    rows = versions.values_list(*of_entry, *Candidate._fields[len(of_entry) :])
    return [Candidate._make((*fields, read_cells(cells))) for *fields, cells in rows]
