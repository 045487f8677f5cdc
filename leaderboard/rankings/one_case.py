"""What a board holds of one case, without the scores, which take most of a ranking's time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leaderboard.ingest.filing import branch_key_of
from leaderboard.models import Board
from leaderboard.rankings.judging import as_cell, shown_version, terms_of
from leaderboard.rankings.loading import by_entry, load_candidates, load_cases
from leaderboard.rankings.selection import EVERY_CASE
from leaderboard.rankings.types import BoardCase, Cell
from zoo.results import Status


@dataclass(frozen=True)
class CaseColumn:
    # All that the board ranks on, in its order.
    cases: Sequence[BoardCase]
    # By entry id, of the versions that the board shows.
    cells: Mapping[int, Cell]
    # The entries that fail any of those cases.
    failing: frozenset[int]


def read_column(board: Board, case_id: int, branch: str | None = None) -> CaseColumn:
    terms = terms_of(board, load_cases([board.kernel_id])[board.kernel_id], EVERY_CASE)
    candidates = load_candidates([board.pk], branch_key_of(board.kernel, branch))
    shown = [shown_version(versions, terms) for versions in by_entry(candidates)]
    failed = Status.FAILED.value
    return CaseColumn(
        terms.cases,
        {v.entry_id: as_cell(v.cells[case_id], terms) for v in shown if case_id in v.cells},
        frozenset(
            version.entry_id
            for version in shown
            for cell in version.cells.values()
            if cell.status == failed and cell.case_id in terms.shares
        ),
    )
