"""A case's results on a board over time."""

from bisect import bisect_right
from math import inf
from typing import NamedTuple

from django.db.models import FilteredRelation, Q

from leaderboard.models import Board, Case, Stretch, Submission, key_of
from leaderboard.models.submissions import SubmissionQuerySet
from leaderboard.series import stretches
from leaderboard.series.points import RESULT_COLUMNS, RUN_COLUMNS, Point, as_point, fetch, in_order

MAX_POINTS = 10_000


class _Part(NamedTuple):
    points: list[Point]
    # Unless all was read: a place, a date and an id that no unread run lies after.
    horizon: tuple[float, float, float] | None


def read_series(
    board: Board,
    case: Case,
    *,
    branch: str | None = None,
    implementation: str | None = None,
    limit: int = MAX_POINTS,
) -> list[Point]:
    """The newest points of the default branch and the given one, oldest first."""
    key = key_of(implementation) if implementation else None
    runs = Submission.objects.filter(entry__board=board, **({"entry__key": key} if key else {}))
    branch_key = board.kernel.branch_key_of(branch)
    # Indexes alone give the newest runs. Only if many lack the case is there more to read.
    reach = limit + limit // 4
    while True:
        packed, packed_to = _read_packed(board, case, key, reach)
        is_loose = Q(branch_key="", pk__gt=packed_to)
        is_loose |= Q(branch_key=branch_key) if branch_key else Q()
        loose = _read_loose(runs.filter(is_loose), case, reach)
        points = sorted(packed.points + loose.points, key=in_order)
        horizon = max(filter(None, (packed.horizon, loose.horizon)), default=None)
        if not horizon or len(points) - bisect_right(points, horizon, key=in_order) >= limit:
            return points[-limit:]
        reach *= 8


def _read_packed(board: Board, case: Case, entry_key: str | None, reach: int) -> tuple[_Part, int]:
    """With the last id that is packed. One statement reads both, so they always agree."""
    wanted = reach // stretches.RUNS_IN_STRETCH + 2
    found = fetch(
        Stretch.objects.filter(board=board)
        .filter(Q(entry_keys__contains=entry_key) if entry_key else Q())
        .annotate(own=FilteredRelation("cases", condition=Q(cases__case=case)))
        .order_by("-newest_us", "-last_id")
        .values_list("board__packed_to", "newest_us", "runs", "own__results")[:wanted]
    )
    points: list[Point] = []
    for *_, runs, results in reversed(found):
        points += stretches.unpack(runs, results) if results else ()
    if entry_key:
        entry_ids = set(board.entries.filter(key=entry_key).values_list("pk", flat=True))
        points = [point for point in points if point.entry_id in entry_ids]
    if not found:
        return _Part(points, None), 0
    packed_to, newest_us, *_ = found[-1]
    return _Part(points, (newest_us, inf, inf) if len(found) == wanted else None), packed_to


def _read_loose(runs: SubmissionQuerySet, case: Case, reach: int) -> _Part:
    """From the runs' own rows."""
    found = fetch(
        Submission.objects.filter(pk__in=runs.in_order().reverse().values("pk")[:reach])
        .annotate(own=FilteredRelation("results", condition=Q(results__case=case)))
        .values_list(*RUN_COLUMNS, *(f"own__{name}" for name in RESULT_COLUMNS), "withdrawn_at")
    )
    read = {as_point(columns): withdrawn_at for *columns, withdrawn_at in found}
    points = [point for point, withdrawn_at in read.items() if point.status and not withdrawn_at]
    if len(found) < reach:
        return _Part(points, None)
    placed_us, dated_us, oldest_id = min(map(in_order, read))
    return _Part(points, (placed_us, dated_us, oldest_id - 1))
