"""A case's results on a board over time."""

from dataclasses import dataclass, fields
from datetime import datetime

from django.db.models import FilteredRelation, Q
from django.http import Http404

from leaderboard.ingest.filing import branch_key_of
from leaderboard.models import Board, Case, CaseState, Kernel, Submission
from zoo.errors import excerpt

MAX_POINTS = 10_000


@dataclass(frozen=True, slots=True)
class Point:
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
_COLUMNS = (*_OWN, *(f"result__{field.name}" for field in fields(Point)[len(_OWN) :]))


def find_case(kernel: Kernel, name: str, fingerprint: str | None = None) -> Case:
    """Of the cases of that name: the ranked one, else the catalogue's, else the newest."""
    named = [c for c in kernel.cases.filter(name=name) if fingerprint in (None, c.fingerprint)]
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
    """The newest points of the default branch and the given one, oldest first. One query."""
    submissions = Submission.objects.filter(
        entry__board=board,
        branch_key__in={"", branch_key_of(board.kernel, branch)},
        withdrawn_at=None,
    )
    if implementation:
        submissions = submissions.filter(entry__implementation=implementation)
    rows = (
        submissions.annotate(result=FilteredRelation("results", condition=Q(results__case=case)))
        .filter(result__isnull=False)
        .order_by("-ran_at", "-pk")
        .values_list(*_COLUMNS)[:limit]
    )
    return [Point(*row) for row in reversed(list(rows))]
