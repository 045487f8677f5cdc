"""Whoever changes a kernel's cases, results or standings holds its row until the commit.

One lock for all of them cannot deadlock. On SQLite the transaction itself is that lock.
"""

from django.contrib.auth.models import User
from django.db.models import F

from leaderboard.models import Board, Kernel, key_of


def lock_kernel(name: str, owner_if_new: User | None = None) -> Kernel:
    """The kernel, made if it is new. Call this inside a transaction."""
    locking = Kernel.objects.select_for_update(no_key=True)
    defaults = {"name": name, "owner": owner_if_new}
    return locking.get_or_create(key=key_of(name), defaults=defaults)[0]


def mark_boards_changed(kernel: Kernel) -> None:
    Board.objects.filter(kernel=kernel).update(revision=F("revision") + 1)
