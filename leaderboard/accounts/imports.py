"""Storing all the submissions of an imported file, or none."""

from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db import transaction

from leaderboard.ingest.upload import Receipt, ingest
from leaderboard.locks import lock_kernel
from leaderboard.models import Kernel, key_of
from zoo import documents
from zoo.errors import InputError
from zoo.importers.reading import Reading
from zoo.results import Submission


@dataclass(frozen=True)
class Stored:
    submission: Submission
    receipt: Receipt


def store(reading: Reading, account: User) -> list[Stored]:
    bodies = [documents.dumps(submission).encode() for submission in reading.submissions]
    stored = []
    with transaction.atomic():
        _lock_kernels({submission.kernel_id for submission in reading.submissions}, account)
        for index, (submission, body) in enumerate(zip(reading.submissions, bodies, strict=True)):
            try:
                stored.append(Stored(submission, ingest(body, account)))
            except InputError as error:
                raise (error.within(f"run {index + 1}") if len(bodies) > 1 else error) from None
    return stored


def _lock_kernels(names: set[str], account: User) -> None:
    """In the order that all who lock several kernels keep, so that none can deadlock."""
    known = Kernel.objects.filter(key__in=map(key_of, names)).order_by("pk")
    for name in dict.fromkeys([*known.values_list("name", flat=True), *sorted(names)]):
        lock_kernel(name, owner_if_new=account)
