"""What a board holds of one case, without the scores, which take most of a ranking's time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leaderboard.models import Board
from leaderboard.models.versions import CaseSummary
from leaderboard.rankings.judging import as_cell, criteria_of, shown_version
from leaderboard.rankings.loading import by_entry, load_candidates, load_cases
from leaderboard.rankings.selection import EVERY_CASE
from leaderboard.rankings.types import BoardCase
from zoo.results import Status


@dataclass(frozen=True)
class CaseColumn:
    # All that the board ranks on, in its order.
    cases: Sequence[BoardCase]
    # By entry id, of the versions that the board shows.
    cells: Mapping[int, CaseSummary]
    # The entries that fail any of those cases.
    failing: frozenset[int]


def read_column(board: Board, case_id: int, branch: str | None = None) -> CaseColumn:
    criteria = criteria_of(board, load_cases([board.kernel_id])[board.kernel_id], EVERY_CASE)
    candidates = load_candidates([board.pk], board.kernel.branch_key_of(branch))[board.pk]
    shown = [shown_version(versions, criteria) for versions in by_entry(candidates)]
    failed = Status.FAILED.value
    return CaseColumn(
        criteria.cases,
        {v.entry_id: as_cell(v.cells[case_id], criteria) for v in shown if case_id in v.cells},
        frozenset(
            version.entry_id
            for version in shown
            for cell in version.cells.values()
            if cell.status == failed and cell.case_id in criteria.shares and not version.mismatch
        ),
    )
