"""Which board a link or a badge shows when it names no device or no timing method.

The defaults follow one account, so that nobody else can move them by uploading elsewhere. That is
the kernel's owner or, where the owner has no entry, whoever came first. The default is where this
account has most entries, leaving out a timing method that it has given up for another.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Count, Max, Min, QuerySet

from leaderboard.models.kernels import Kernel


class _Share(NamedTuple):
    """One account's entries on one board."""

    board: int
    device: int
    account: int
    first: int
    entries: int
    last_run_at: datetime


def default_first(kernel: Kernel, boards: Sequence[Any], entries: QuerySet[Any]) -> list[Any]:
    """The boards, oldest first, in their new order. `entries` are theirs on the default branch."""
    return _in_order(kernel, boards, _shares(entries), entries)


def default_of_each_kernel(boards: Sequence[Any], entries: QuerySet[Any]) -> list[Any]:
    """Of one device's boards, oldest first. `entries` are all those on the default branch."""
    by_kernel, shares = defaultdict(list), defaultdict(list)
    for board in boards:
        by_kernel[board.kernel_id].append(board)
    rivals = {board.pk: board for own in by_kernel.values() if own[1:] for board in own}
    for share in _shares(entries.filter(board__in=rivals)):
        shares[rivals[share.board].kernel_id].append(share)
    return [
        _in_order(own[0].kernel, own, shares[pk], entries.filter(board__kernel=pk))[0]
        if own[1:]
        else own[0]
        for pk, own in by_kernel.items()
    ]


def _shares(entries: QuerySet[Any]) -> list[_Share]:
    grouped = entries.values_list("board", "board__device", "account")
    return list(map(_Share._make, grouped.annotate(Min("pk"), Count("pk"), Max("last_run_at"))))


def _in_order(
    kernel: Kernel, boards: Sequence[Any], shares: Sequence[_Share], entries: QuerySet[Any]
) -> list[Any]:
    by_device = defaultdict(list)
    for share in shares:
        by_device[share.device].append(share)
    defaults = {_default(_followed(kernel, among), entries) for among in by_device.values()}
    sizes = {
        s.device: s.entries for s in sorted(_followed(kernel, shares), key=lambda s: s.entries)
    }
    oldest = {board.device_id: board.pk for board in reversed(boards)}
    listed = {share.board for share in shares}

    def place(board: Any) -> tuple[int, ...]:
        device = board.device_id
        is_chosen = board.timing == kernel.default_timing and board.pk in listed
        of_device = (device not in by_device, -sizes.get(device, 0), oldest[device])
        return *of_device, not is_chosen, board.pk not in defaults, board.pk not in listed

    return sorted(boards, key=place)


def _followed(kernel: Kernel, shares: Sequence[_Share]) -> list[_Share]:
    leader = min(shares, key=lambda s: (s.account != kernel.owner_id, s.first), default=None)
    return [share for share in shares if leader and share.account == leader.account]


def _default(shares: Iterable[_Share], entries: QuerySet[Any]) -> int:
    """Of one account's boards on one device."""
    fullest = sorted(shares, key=lambda s: (s.entries, s.last_run_at, -s.board), reverse=True)
    latest = max(share.last_run_at for share in fullest)

    def is_given_up(share: _Share) -> bool:
        """Whether one of its implementations has since been run under another timing."""
        own = entries.filter(account=share.account, board__device=share.device)
        names = own.filter(board=share.board).values("key")
        return own.filter(key__in=names, last_run_at__gt=share.last_run_at).exists()

    return next(s.board for s in fullest if s.last_run_at == latest or not is_given_up(s))
