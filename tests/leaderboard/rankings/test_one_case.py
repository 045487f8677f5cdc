import pytest

from leaderboard.rankings.one_case import read_column
from tests.leaderboard.boards import FAILED, SKIPPED, ranking, run


@pytest.mark.parametrize("branch", [None, "topic"])
def test_a_case_has_the_cells_and_the_failures_that_its_board_has(upload, branch):
    upload(**run("whole", 1, "v1", x=1.0, y=2.0))
    upload(**run("whole", 2, "v2", x=0.5))
    upload(**run("wrong", x=1.0, y=FAILED))
    upload(**run("wrong", 2, x=3.0, y=3.0), commit={"branch": "topic"})
    upload(**run("partial", y=SKIPPED))
    upload(**run("wrong where it waits", x=1.0, y=1.0, new=FAILED))
    board = ranking(branch=branch)

    for case in (*board.cases, *board.waiting):
        column = read_column(board.board, case.id, branch)
        assert tuple(column.cases) == board.cases
        assert column.cells == {
            entry.entry_id: entry.cells[case.id]
            for entry in board.entries
            if case.id in entry.cells
        }
        assert column.failing == {entry.entry_id for entry in board.entries if entry.failed_cases}
        assert len(column.failing) == (0 if branch else 1)
