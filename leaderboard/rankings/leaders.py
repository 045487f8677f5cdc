"""Who leads each board, and its trend, for the home page.

A chore keeps these in `Board.summary`. For one board of 3,000 entries, reading that took 6 ms and
working it out 500 ms, and the home page shows every board.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from django.db.models import F, QuerySet

from leaderboard.models import Board
from leaderboard.rankings.loading import load_candidates, load_cases
from leaderboard.rankings.ranking import rank_loaded, rank_widest
from leaderboard.rankings.types import Ranking
from leaderboard.series import scores


@dataclass(frozen=True)
class BoardSummary:
    board: Board
    entry_count: int = 0
    ranked_count: int = 0
    # The implementations that share first place, best first, and the best one's figures.
    leaders: Sequence[str] = ()
    leader_id: int | None = None
    account: str = ""
    score: float | None = None
    speedup: float | None = None
    # The preset that those are over, where no entry has run every case.
    preset: str = ""
    # The leading score after each of the latest runs.
    trend: Sequence[float] = ()
    # The run with which a leader that ties with nobody took the lead, and the one that it beat.
    lead_taken_id: int | None = None
    overtaken_id: int | None = None
    # The leader's newest version lacks cases, so an older one is shown.
    is_outdated: bool = False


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
    candidates = load_candidates([board.pk for board in boards])
    runs, summaries = scores.read_runs([board.pk for board in boards]), {}
    for board in boards:
        rank_on = partial(rank_loaded, board, cases[board.kernel_id], candidates[board.pk], ())
        preset, ranking = rank_widest(rank_on(), rank_on)
        summary: dict[str, Any] = {"entry_count": len(ranking.entries)}
        if ranked := ranking.ranked:
            summary |= {
                "ranked_count": len(ranked),
                "preset": preset,
                "leaders": [entry.implementation for entry in ranked if entry.rank == 1],
                "leader_id": ranked[0].entry_id,
                "account": ranked[0].account,
                "score": ranked[0].score,
                "speedup": ranked[0].speedup,
                "is_outdated": bool(ranked[0].newer_submission_id),
            }
        summaries[board.pk] = summary | _lead(ranking, runs[board.pk])
    return summaries


def _lead(ranking: Ranking, runs: Sequence[scores.PackedRun]) -> dict[str, Any]:
    """Who had the best score after each run. Whether a lead is beyond noise is for the ranking."""
    scored, best = scored_runs(ranking, runs), max if ranking.higher_is_better else min
    # Some entries' runs may all be older than these.
    current = {entry.entry_id: entry.score for entry in ranking.ranked if entry.score}
    for run, _ in filter(itemgetter(1), scored):
        current.pop(run.entry_id, None)
    leader, taken = best(current, key=current.__getitem__, default=0), None
    latest: dict[int, scores.PackedRun] = {}
    trend = {}
    for run, score in scored:
        pk, former = run.entry_id, leader
        if score:
            current[pk], latest[pk] = score, run
        elif run.is_broken and pk in current:
            del current[pk]
        else:
            continue
        rivals = current if former == pk else current.keys() & {former, pk}
        leader = best(sorted(rivals), key=current.__getitem__, default=0)
        if leader != former:
            # Of entries that were measured together, none took the lead from another.
            beaten = latest.get(former) if leader == pk else None
            taken = (run, beaten) if beaten and beaten.dated_at != run.dated_at else None
        if leader and pk in (leader, former):
            trend[run.placed_at, run.dated_at] = float(f"{current[leader]:.5g}")
    found: dict[str, Any] = {"trend": list(trend.values())[-scores.TREND_POINTS :]}
    if taken and [entry.entry_id for entry in ranking.ranked if entry.rank == 1] == [leader]:
        found |= {"lead_taken_id": taken[0].submission_id, "overtaken_id": taken[1].submission_id}
    return found


def scored_runs(ranking: Ranking, runs: Sequence[scores.PackedRun]) -> list[scores.Scored]:
    """The runs of a ranking's entries, over its cases. A version that is wrong has no score."""
    entries = {entry.entry_id for entry in ranking.entries}
    wrong = {(e.entry_id, e.source_hash) for e in ranking.unranked if e.failed_cases}
    scored = scores.score([run for run in runs if run.entry_id in entries], ranking.shares)
    return [
        (run, 0.0 if run.source_hash and (run.entry_id, run.source_hash) in wrong else score)
        for run, score in scored
    ]
