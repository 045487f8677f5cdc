"""Storing all the submissions of an imported file, or none."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q

from leaderboard.ingest.upload import Receipt, ingest
from leaderboard.models import Kernel, key_of
from zoo.errors import errors_in
from zoo.importers.converting import Found


@dataclass(frozen=True)
class Stored:
    found: Found
    receipt: Receipt


def store(
    found: Sequence[Found],
    bodies: Iterator[bytes],
    account: User,
    adopt_cases: Callable[[Kernel], None] | None = None,
) -> list[Stored]:
    """`adopt_cases` is as for `ingest`."""
    stored = []
    with transaction.atomic():
        _lock_kernels({each.kernel for each in found})
        for number, each in enumerate(found, start=1):
            with errors_in(f"run {number}" if len(found) > 1 else ""):
                # Not through a variable, so that ingest can let go of it.
                stored.append(Stored(each, ingest(next(bodies), account, adopt_cases=adopt_cases)))
    return stored


def _lock_kernels(names: set[str]) -> None:
    """In the order that all who lock several kernels keep, so that none can deadlock."""
    keys = [key_of(name) for name in names]
    known = Kernel.objects.filter(Q(key__in=keys) | Q(aliases__key__in=keys)).order_by("pk")
    for name in dict.fromkeys([*known.values_list("name", flat=True), *sorted(names)]):
        Kernel.objects.lock(name)
