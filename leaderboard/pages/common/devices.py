"""A kernel's rankings on all its devices at once."""

from collections import defaultdict

from leaderboard.models import Entry
from leaderboard.pages.common.scope import Scope
from leaderboard.rankings.loading import load_candidates, load_cases
from leaderboard.rankings.ranking import rank_loaded
from leaderboard.rankings.types import Ranking, Standing


def standings_of(scope: Scope, implementation: str, account: str) -> list[tuple[Ranking, Standing]]:
    """One for each board that the entry is on. Three queries, however many that is."""
    entries = Entry.objects.filter(
        board__kernel=scope.kernel, implementation=implementation, account__username=account
    )
    own = dict(entries.values_list("board_id", "pk"))
    cases = load_cases([scope.kernel.pk])[scope.kernel.pk]
    candidates = defaultdict(list)
    for candidate in load_candidates(own, scope.kernel.branch_key_of(scope.branch)):
        candidates[candidate.board_id].append(candidate)
    boards = sorted(scope.boards, key=scope.title_of)
    rankings = [rank_loaded(b, cases, candidates[b.pk]) for b in boards if b.pk in own]
    return [
        (r, entry) for r in rankings for entry in r.entries if entry.entry_id == own[r.board.pk]
    ]
