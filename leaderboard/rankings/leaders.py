"""Who leads each board. Kept on the board's row, as ranking them all would slow the home page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, F, Q, QuerySet, TextField
from django.db.models.functions import Cast

from leaderboard.models import Board
from leaderboard.rankings.loading import load_candidates, load_cases
from leaderboard.rankings.ranking import rank_loaded, rank_widest
from leaderboard.rankings.types import Ranking
from leaderboard.series import progress, scores
from leaderboard.series.progress import ScoreChange

_CHANGES_KEPT = 3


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
    # The leading score after each of the latest runs, and the latest changes, newest first.
    trend: Sequence[float] = ()
    changes: Sequence[ScoreChange] = ()
    # By entry id, as text: the implementations that those changes name.
    names: Mapping[str, str] = field(default_factory=dict)
    # By entry id, as text, for those whose score is jumpy: the largest change that is noise.
    noise: Mapping[str, float] = field(default_factory=dict)
    # The leader's newest version lacks cases, so an older one is shown.
    is_outdated: bool = False


def summarise_boards() -> list[BoardSummary]:
    """Every board that has entries, by kernel and device. Never out of date."""
    boards = list(_boards().order_by("pk"))
    fresh = _summarise([board for board in boards if not board.is_current])
    summaries = [BoardSummary(board, **fresh.get(board.pk, board.summary)) for board in boards]
    return sorted(
        (summary for summary in summaries if summary.entry_count),
        key=lambda s: (s.board.kernel.name, s.board.device.name, -s.entry_count),
    )


def refresh_summaries() -> None:
    for board in _boards().filter(is_current=False):
        # The revision was read first, so an upload meanwhile leaves the board marked.
        Board.objects.filter(pk=board.pk).update(
            summary=_summarise([board])[board.pk], summary_revision=board.revision
        )


def _boards() -> QuerySet[Any]:
    """A summary that an earlier release wrote has no trend."""
    is_current = Q(summary_revision=F("revision"), text__contains='"trend":')
    boards = Board.objects.filter(device__alias_of=None).select_related("kernel", "device")
    marked = boards.alias(text=Cast("summary", TextField()))
    return marked.annotate(is_current=ExpressionWrapper(is_current, BooleanField()))


def _summarise(boards: Sequence[Board]) -> dict[int, dict[str, Any]]:
    cases = load_cases({board.kernel_id for board in boards})
    candidates = defaultdict(list)
    for candidate in load_candidates([board.pk for board in boards], branch_key=""):
        candidates[candidate.board_id].append(candidate)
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
                "account": ranked[0].account,
                "score": ranked[0].score,
                "speedup": ranked[0].speedup,
                "is_outdated": bool(ranked[0].newer_submission_id),
            }
        summaries[board.pk] = summary | _course(ranking, runs[board.pk])
    return summaries


def _course(ranking: Ranking, runs: Sequence[scores.PackedRun]) -> dict[str, Any]:
    entries = {entry.entry_id: entry for entry in ranking.entries}
    course = progress.follow(
        scored_runs(ranking, runs),
        {entry.entry_id: entry.score for entry in ranking.ranked if entry.score},
        ranking.spread.chance,
        higher_is_better=ranking.higher_is_better,
    )

    def still_holds(change: ScoreChange) -> bool:
        rank = entries[change["entry_id"]].rank
        return {"won": rank == 1, "fails": rank is None}.get(change["kind"], rank is not None)

    changes = list(filter(still_holds, course.changes))[:_CHANGES_KEPT]
    named = {pk for change in changes for pk in (change["entry_id"], change["previous_entry_id"])}
    names = {str(pk): entries[pk].implementation for pk in named}
    noise = {str(pk): largest for pk, largest in course.noise.items()}
    trend = [float(f"{score:.5g}") for score in course.trend]
    return {"trend": trend, "changes": changes, "names": names, "noise": noise}


def scored_runs(ranking: Ranking, runs: Sequence[scores.PackedRun]) -> list[progress.Scored]:
    """The runs of a ranking's entries, over its cases. A version that is wrong has no score."""
    entries = {entry.entry_id for entry in ranking.entries}
    wrong = {(e.entry_id, e.source_hash) for e in ranking.unranked if e.failed_cases}
    scored = scores.score([run for run in runs if run.entry_id in entries], ranking.shares)
    return [
        (run, 0.0 if run.source_hash and (run.entry_id, run.source_hash) in wrong else score)
        for run, score in scored
    ]
