"""A case's results on a board over time."""

from bisect import bisect_right
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

from django.db.models import FilteredRelation, Q, QuerySet
from django.http import Http404

from leaderboard import stretches
from leaderboard.ingest.filing import branch_key_of
from leaderboard.models import Board, Case, CaseState, Kernel, Stretch, Submission, key_of
from leaderboard.points import (
    ENTRY,
    RESULT_COLUMNS,
    RUN_COLUMNS,
    STATUS,
    SUBMISSION,
    Point,
    Row,
    as_row,
    fetch,
)
from zoo.errors import excerpt

MAX_POINTS = 10_000

_time_and_id = itemgetter(0, SUBMISSION)


class _Part(NamedTuple):
    rows: list[Row]
    # Unless all was read: a time and an id that no unread run lies after.
    horizon: tuple[int, int] | None


def find_case(kernel: Kernel, name: str, fingerprint: str | None = None) -> Case:
    """Of the cases of that name: the ranked one, else the catalogue's, else the newest."""
    named = [c for c in kernel.cases.filter(name=name) if fingerprint in (None, c.fingerprint)]
    if not named:
        renamed = kernel.cases.filter(in_catalogue=True)
        named = [case for case in renamed if name in case.former_names]
    if not named:
        raise Http404(f'{excerpt(kernel.name)} has no case "{excerpt(name)}".')
    return max(named, key=lambda case: (case.state == CaseState.RANKED, case.in_catalogue, case.pk))


def read_series(
    board: Board,
    case: Case,
    *,
    branch: str | None = None,
    implementation: str | None = None,
    limit: int = MAX_POINTS,
) -> list[Point]:
    """The newest points of the default branch and the given one, oldest first."""
    rows = read_rows(board, case, branch=branch, implementation=implementation, limit=limit)
    # Twice as fast as Point._make.
    return list(map(tuple.__new__, repeat(Point), rows))


def read_rows(
    board: Board, case: Case, *, branch: str | None, implementation: str | None, limit: int
) -> list[Row]:
    """The same as plain tuples."""
    key = key_of(implementation) if implementation else None
    runs = Submission.objects.filter(entry__board=board, **({"entry__key": key} if key else {}))
    branch_key = branch_key_of(board.kernel, branch)
    # Indexes alone give the newest runs. Only if many lack the case is there more to read.
    reach = limit + limit // 4
    while True:
        packed, packed_to = _read_packed(board, case, key, reach)
        is_loose = Q(branch_key="", pk__gt=packed_to)
        is_loose |= Q(branch_key=branch_key) if branch_key else Q()
        loose = _read_loose(runs.filter(is_loose), case, reach)
        rows = sorted(packed.rows + loose.rows)
        horizon = max(filter(None, (packed.horizon, loose.horizon)), default=None)
        if not horizon or len(rows) - bisect_right(rows, horizon, key=_time_and_id) >= limit:
            return rows[-limit:]
        reach *= 8


def _read_packed(board: Board, case: Case, entry_key: str | None, reach: int) -> tuple[_Part, int]:
    """With the last id that is packed. One statement reads both, so they always agree."""
    wanted = reach // stretches.RUNS_IN_STRETCH + 2
    found = fetch(
        Stretch.objects.filter(board=board)
        .filter(Q(entry_keys__contains=entry_key) if entry_key else Q())
        .annotate(own=FilteredRelation("cases", condition=Q(cases__case=case)))
        .order_by("-newest_us", "-last_id")
        .values_list("board__packed_to", "newest_us", "last_id", "runs", "own__results")[:wanted]
    )
    rows: list[Row] = []
    for *_, runs, results in reversed(found):
        rows += stretches.unpack(runs, results) if results else ()
    if entry_key:
        entry_ids = set(board.entries.filter(key=entry_key).values_list("pk", flat=True))
        rows = [row for row in rows if row[ENTRY] in entry_ids]
    horizon = found[-1][1:3] if len(found) == wanted else None
    return _Part(rows, horizon), found[0][0] if found else 0


def _read_loose(runs: QuerySet[Submission], case: Case, reach: int) -> _Part:
    """From the runs' own rows."""
    found = fetch(
        Submission.objects.filter(pk__in=runs.order_by("-ran_at", "-pk").values("pk")[:reach])
        .annotate(own=FilteredRelation("results", condition=Q(results__case=case)))
        .values_list(*RUN_COLUMNS, *(f"own__{name}" for name in RESULT_COLUMNS), "withdrawn_at")
    )
    read = list(map(as_row, found))
    rows = [row[:-1] for row in read if row[-1] is None and row[STATUS] is not None]
    if len(read) < reach:
        return _Part(rows, None)
    oldest_us, oldest_id = min(map(_time_and_id, read))
    return _Part(rows, (oldest_us, oldest_id - 1))
