"""The three queries behind any number of rankings."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from leaderboard.models import Case, CaseState, Version
from leaderboard.models.versions import NEWEST_FIRST, CaseStanding, read_cells
from leaderboard.rankings.types import BoardCase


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
    cells: Mapping[int, CaseStanding]
    software_key: str = ""
    # As its own document states it.
    peak_bytes_per_s: float | None = None
    is_copy: bool = False


def load_cases(kernel_ids: Collection[int]) -> dict[int, list[BoardCase]]:
    """By kernel: its ranked and waiting cases, in the order of its case file or first upload."""
    rows = Case.objects.filter(
        kernel__in=kernel_ids, state__in=(CaseState.RANKED, CaseState.WAITING)
    ).values_list(
        *("kernel_id", "id", "name", "state", "label", "axes", "presets", "primary"),
        *("bytes_per_call", "flops_per_call"),
    )
    cases = defaultdict(list)
    for kernel_id, pk, name, state, label, axes, presets, *rest in rows.order_by("position", "id"):
        cases[kernel_id].append(BoardCase(pk, name, state, label, axes, tuple(presets), *rest))
    return cases


def load_candidates(board_ids: Collection[int], branch_key: str) -> list[Candidate]:
    """The branch's versions before the default branch's, and within each the newest first."""
    live = Version.objects.filter(
        entry__board__in=board_ids, branch_key__in={"", branch_key}, live=True
    )
    return read_candidates(live.order_by("-branch_key", *NEWEST_FIRST))


def by_entry(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    grouped = defaultdict(list)
    for candidate in candidates:
        grouped[candidate.entry_id].append(candidate)
    return list(grouped.values())


def load_witnesses(board_id: int, candidates: Collection[Candidate]) -> list[Candidate]:
    """The versions with the same sources that their entries have since moved on from."""
    on_board = Version.objects.filter(entry__board=board_id)
    branch_keys = {candidate.branch_key for candidate in candidates}
    shown = on_board.filter(live=True, branch_key__in=branch_keys).exclude(source_hash="")
    return read_candidates(on_board.filter(key__in=shown.values("key"), branch_key="", live=False))


def read_candidates(versions: QuerySet[Version]) -> list[Candidate]:
    rows: Any = versions.values_list(
        *("entry_id", "entry__implementation", "entry__account__username", "entry__board_id"),
        *("branch_key", "source_hash", "commit_id", "submission_id", "ran_at", "refusal", "cells"),
        *("software_key", "peak_bytes_per_s", "is_copy"),
    )
    read: list[list[Any]] = [[*row[:10], read_cells(row[10]), *row[11:]] for row in rows]
    return [Candidate(*fields) for fields in read]
