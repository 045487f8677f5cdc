"""A case's results on a board over time."""

from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import FilteredRelation, Q, QuerySet
from django.http import Http404

from leaderboard.ingest.filing import branch_key_of
from leaderboard.models import Board, Case, CaseState, Kernel, Submission, key_of
from zoo.errors import excerpt

MAX_POINTS = 10_000


class Point(NamedTuple):
    entry_id: int
    submission_id: int
    ran_at: datetime
    source_hash: str
    commit_id: str
    branch: str
    dirty: bool
    # From here on, columns of Result.
    status: str
    counts: bool
    held: bool
    value: float | None
    noise: float | None
    reason: str


_OWN = ("entry_id", "pk", "ran_at", "source_hash", "commit_id", "branch", "dirty")
_COLUMNS = ("withdrawn_at", *_OWN, *(f"result__{name}" for name in Point._fields[len(_OWN) :]))
_STATUS = _COLUMNS.index("result__status")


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
    branch_keys = {"", branch_key_of(board.kernel, branch)}
    runs = Submission.objects.filter(entry__board=board, branch_key__in=branch_keys)
    if implementation:
        runs = runs.filter(entry__key=key_of(implementation))
    # An index alone gives the newest runs. Only if many lack the case is there more to read.
    reach = limit + limit // 4
    while True:
        rows = _fetch(runs.order_by("-ran_at", "-pk").values("pk")[:reach], case)
        points = [
            Point._make((row[1], row[2], _in_utc(row[3]), *row[4:]))
            for row in rows
            if row[0] is None and row[_STATUS] is not None
        ]
        if len(points) >= limit or len(rows) < reach:
            return sorted(points, key=attrgetter("ran_at", "submission_id"))[-limit:]
        reach *= 8


def _in_utc(moment: datetime) -> datetime:
    """Four times as fast as `replace`."""
    return datetime.combine(moment, moment.time(), UTC)


def _fetch(submission_ids: QuerySet[Submission, Any], case: Case) -> list[tuple[Any, ...]]:
    rows = (
        Submission.objects.filter(pk__in=submission_ids)
        .annotate(result=FilteredRelation("results", condition=Q(results__case=case)))
        .values_list(*_COLUMNS)
    )
    # Past the ORM, whose conversion of each value would double the time. The driver gives UTC.
    with connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        return list(cursor.fetchall())
