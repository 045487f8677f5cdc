"""Which board a link or a badge shows when it names no device or no timing method.

A kernel stores its default device, and each device its default board. Only an upload moves them,
and only one account's, so that nobody else can do so by uploading elsewhere. That is the kernel's
owner or, where the owner has no entry, whoever came first. Callers hold the kernel's lock.
"""

from django.db.models import Q, QuerySet

from leaderboard.models import Board, Entry, Kernel


def follow(kernel: Kernel, entry: Entry) -> None:
    """After the entry's newest run on the default branch was stored.

    The default moves to where the account has more entries, and follows an implementation that
    takes up another timing method.
    """
    board = entry.board
    if board.is_default and board.device_id == kernel.default_device_id:
        return
    boards = [each for each, _ in Board.objects.with_entry_counts(kernel)]
    first = boards[0]
    default = next(each for each in boards if each.device_id == board.device_id)
    listed = Entry.objects.filter(board__kernel=kernel, listed=True)
    own = listed.filter(account=entry.account_id)
    count = own.filter(board=board).count()
    if _leader(kernel, listed.filter(board__device=board.device_id)) == entry.account_id:
        left = own.filter(board=default)
        last_run_at = own.get(pk=entry.pk).last_run_at
        if count > left.count() or left.filter(key=entry.key, last_run_at__lt=last_run_at).exists():
            default = board
    has_more = count > own.filter(board=first).count()
    if has_more and _leader(kernel, listed) == entry.account_id:
        first = default
    kernel.boards.filter(device=board.device_id).update(is_default=Q(pk=default.pk))
    kernel.default_device_id = first.device_id
    kernel.save(update_fields=["default_device"])


def _leader(kernel: Kernel, entries: QuerySet[Entry]) -> int | None:
    accounts = entries.order_by("pk").values_list("account", flat=True)
    return accounts.filter(account=kernel.owner_id or 0).first() or accounts.first()
