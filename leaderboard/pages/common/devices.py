"""A kernel's rankings on all its devices at once."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from leaderboard.models import Entry
from leaderboard.pages.common.scope import Scope
from leaderboard.rankings.loading import load_candidates, load_cases, load_outdated
from leaderboard.rankings.ranking import fallback_presets, rank_loaded
from leaderboard.rankings.selection import Selection
from leaderboard.rankings.turns import load_turns
from leaderboard.rankings.types import RankedEntry, Ranking


class Place(NamedTuple):
    ranking: Ranking
    entry: RankedEntry
    # What the ranking is over, where that is not every case.
    preset: str = ""


def standings_of(scope: Scope, implementation: str, account: str) -> list[Place]:
    """One for each board that the entry is on. A few queries, however many that is."""
    entries = Entry.objects.filter(
        board__kernel=scope.kernel, implementation=implementation, account__username=account
    )
    own = dict(entries.values_list("board_id", "pk"))
    cases = load_cases([scope.kernel.pk])[scope.kernel.pk]
    candidates = load_candidates(own, scope.kernel.branch_key_of(scope.branch))
    outdated, places = load_outdated(None, candidates), []
    turns = load_turns(candidates)
    for board in sorted(scope.boards, key=scope.title_of):
        shown, older = ([c for c in of if c.board_id == board.pk] for of in (candidates, outdated))
        if any(candidate.entry_id == own[board.pk] for candidate in shown):
            rank_on = partial(rank_loaded, board, cases, shown, older, turns=turns)
            places.append(_widest_place(rank_on, own[board.pk]))
    return places


def _widest_place(rank_on: Callable[[Selection], Ranking], entry_id: int) -> Place:
    """If it has not run every case: on the widest preset that gives it a rank."""

    def place(preset: str) -> Place:
        ranking = rank_on(Selection(preset or None))
        return Place(ranking, next(e for e in ranking.entries if e.entry_id == entry_id), preset)

    whole = place("")
    presets = fallback_presets(replace(whole.ranking, entries=(whole.entry,)))
    return next((found for found in map(place, presets) if found.entry.rank), whole)
