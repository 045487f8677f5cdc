"""Who leads each board. Kept on the board's row, as ranking them all would slow the home page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db.models import F, QuerySet

from leaderboard.models import Board
from leaderboard.rankings.loading import load_candidates, load_cases
from leaderboard.rankings.ranking import rank_loaded, rank_widest


@dataclass(frozen=True)
class BoardSummary:
    board: Board
    entry_count: int = 0
    ranked_count: int = 0
    # The implementations that share first place, best first, and the best one's figures.
    leaders: Sequence[str] = ()
    account: str = ""
    score: float | None = None
    speedup: float | None = None
    # The preset that those are over, where no entry has run every case.
    preset: str = ""


def summarise_boards() -> list[BoardSummary]:
    """Every board that has entries, by kernel and device. Never out of date."""
    boards = list(_boards().order_by("pk"))
    fresh = _summarise([board for board in boards if board.summary_revision != board.revision])
    summaries = [BoardSummary(board, **fresh.get(board.pk, board.summary)) for board in boards]
    return sorted(
        (summary for summary in summaries if summary.entry_count),
        key=lambda s: (s.board.kernel.name, s.board.device.name, -s.entry_count),
    )


def refresh_summaries() -> None:
    for board in _boards().exclude(summary_revision=F("revision")):
        # The revision was read first, so an upload meanwhile leaves the board marked.
        Board.objects.filter(pk=board.pk).update(
            summary=_summarise([board])[board.pk], summary_revision=board.revision
        )


def _boards() -> QuerySet[Board]:
    return Board.objects.filter(device__alias_of=None).select_related("kernel", "device")


def _summarise(boards: Sequence[Board]) -> dict[int, dict[str, Any]]:
    cases = load_cases({board.kernel_id for board in boards})
    candidates = defaultdict(list)
    for candidate in load_candidates([board.pk for board in boards], branch_key=""):
        candidates[candidate.board_id].append(candidate)
    summaries = {}
    for board in boards:
        rank_on = partial(rank_loaded, board, cases[board.kernel_id], candidates[board.pk], ())
        preset, ranking = rank_widest(rank_on(), rank_on)
        summary: dict[str, Any] = {"entry_count": len(ranking.entries)}
        if ranked := ranking.ranked:
            summary |= {
                "ranked_count": len(ranked),
                "preset": preset,
                "leaders": [entry.implementation for entry in ranked if entry.rank == 1],
                "account": ranked[0].account,
                "score": ranked[0].score,
                "speedup": ranked[0].speedup,
            }
        summaries[board.pk] = summary
    return summaries
