"""Finding kernels, devices and boards by the names that users give."""

from django.db.models import Count, Q
from django.http import Http404

from leaderboard.models import Board, Device, Kernel, key_of
from leaderboard.rankings.reasons import some_of
from zoo.errors import excerpt


def find_kernel(name: str) -> Kernel:
    try:
        return Kernel.objects.get(key=key_of(name))
    except Kernel.DoesNotExist:
        raise Http404(f'There is no kernel "{excerpt(name)}".') from None


def find_device(name: str) -> Device | None:
    """The device of that name, or the one that it is an alias of."""
    device = Device.objects.select_related("alias_of").filter(key=key_of(name)).first()
    return device and (device.alias_of or device)


def boards_of(kernel: Kernel) -> list[tuple[Board, int]]:
    """Its boards with their numbers of entries on the default branch, fullest first."""
    boards = (
        kernel.boards.filter(device__alias_of=None)
        .select_related("device")
        .annotate(entry_count=Count("entries", filter=Q(entries__listed=True)))
        .order_by("-entry_count", "pk")
    )
    return [(board, board.entry_count) for board in boards]


def find_board(kernel: Kernel, device: str | None = None, timing: str | None = None) -> Board:
    """Of the boards that fit, the one with most entries. Http404 says what there is instead."""
    boards = [board for board, _ in boards_of(kernel)]
    name = excerpt(kernel.name)
    if not boards:
        raise Http404(f"{name} has no results yet.")
    if device:
        model = find_device(device)
        if not (fitting := [board for board in boards if board.device == model]):
            known = some_of(list(dict.fromkeys(board.device.name for board in boards)))
            raise Http404(f'{name} has no results on "{excerpt(device)}", only on {known}.')
        boards = fitting
    if timing:
        if not (fitting := [board for board in boards if board.timing == timing]):
            known = some_of(list(dict.fromkeys(board.timing for board in boards)))
            raise Http404(f'{name} has no results timed by "{excerpt(timing)}", only by {known}.')
        boards = fitting
    return boards[0]
