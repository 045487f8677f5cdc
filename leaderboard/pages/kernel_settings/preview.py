"""What a change would do to the boards, found by making it and rolling it back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from django.db import transaction

from leaderboard.models import Board, CaseState, Kernel, key_of
from leaderboard.rankings.ranking import rank


class Place(NamedTuple):
    implementation: str
    account: str
    board: str
    rank: int | None
    submission_id: int
    reason: str


@dataclass(frozen=True)
class Preview:
    summary: str
    # The names of the cases that would begin to count, and of those that would stop.
    added: list[str]
    retired: list[str]
    # Each entry that would change its rank or its version, before and after. Those that lose
    # their rank come first.
    moves: list[tuple[Place | None, Place | None]]

    @property
    def loser_count(self) -> int:
        return sum(map(_loses, self.moves))

    @property
    def key(self) -> str:
        """Stands for what the owner agrees to. A new run that moves no rank leaves it as it is."""
        moves = [(old and old[:4], new and new[:4]) for old, new in self.moves]
        return key_of(repr((self.summary, self.added, self.retired, moves)))


@transaction.atomic
def try_out(kernel: Kernel, change: Callable[[Kernel], str], confirmed: str | None) -> Preview:
    """The change is rolled back, unless `confirmed` is the key of just what it has done."""
    kernel = Kernel.objects.lock(kernel.name)
    cases, places = _ranked_cases(kernel), _places(kernel)
    summary = change(kernel)
    changed = Kernel.objects.get(pk=kernel.pk)
    new_cases, new_places = _ranked_cases(changed), _places(changed)
    pairs = [(places.get(pk), new_places.get(pk)) for pk in places | new_places]
    moves = [(old, new) for old, new in pairs if _standing(old) != _standing(new)]
    found = Preview(
        summary,
        added=[name for pk, name in new_cases.items() if pk not in cases],
        retired=[name for pk, name in cases.items() if pk not in new_cases],
        moves=sorted(moves, key=_loses, reverse=True),
    )
    transaction.set_rollback(found.key != confirmed)
    return found


def _ranked_cases(kernel: Kernel) -> dict[int, str]:
    return kernel.cases.filter(state=CaseState.RANKED).titles()


def _places(kernel: Kernel) -> dict[int, Place]:
    boards = [board for board, _ in Board.objects.with_entry_counts(kernel)]
    has_timings = len({board.timing for board in boards}) > 1
    return {
        entry.entry_id: Place(
            entry.implementation,
            entry.account,
            f"{board.device.name}, {board.timing}" if has_timings else board.device.name,
            entry.rank,
            entry.submission_id,
            entry.reason,
        )
        for board in boards
        for entry in rank(board).entries
    }


def _standing(place: Place | None) -> tuple[int | None, int] | None:
    return place and (place.rank, place.submission_id)


def _loses(move: tuple[Place | None, Place | None]) -> bool:
    old, new = move
    return bool(old and old.rank and not (new and new.rank))
