"""Deriving a kernel's rows anew from what was uploaded. Submissions keep their ids.

The caller holds the kernel's lock, except for `rebuild`.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

from django.db import transaction
from django.db.models import QuerySet

from leaderboard.ingest import entries, order
from leaderboard.ingest.case_matching import KnownCase, known_cases
from leaderboard.ingest.case_states import settle_cases
from leaderboard.ingest.measurements import measure, ranking_kind
from leaderboard.ingest.pairing import pair
from leaderboard.ingest.result_rows import derive_rows, insert_results, tally
from leaderboard.ingest.versions import rebuild_entry, software_key
from leaderboard.models import Document, Entry, Kernel, RanksBy, Result, RunValues, Submission

_TURN_S = 0.5
# SQLite's waiting writers look for the lock every 0.1 s.
_PAUSE_S = 0.12


def rebuild(name: str) -> int:
    """All of one kernel, in short turns, so that uploads go on. Returns the number of documents."""
    with _turn(name) as kernel:
        settle_kernel(kernel)
        submission_ids = list(kernel.submissions.order_by("-pk").values_list("pk", flat=True))
        count = len(submission_ids)
    while submission_ids:
        with _turn(name) as kernel:
            derive_results(kernel, _for_a_turn(submission_ids))
    with _turn(name) as kernel:
        _refile(kernel)
        entry_ids = list(Entry.objects.filter(board__kernel=kernel).values_list("pk", flat=True))
        device_ids = set(kernel.submissions.values_list("device", flat=True).distinct())
    for step in (order.place_again, _rebuild_and_mark):
        waiting = entry_ids.copy()
        while waiting:
            with _turn(name):
                for entry_id in _for_a_turn(waiting):
                    step(Entry.objects.get(pk=entry_id))
    for device_id in device_ids:
        with transaction.atomic():
            entries.settle_device(device_id)
    return count


def derive_again(kernel: Kernel) -> int:
    """Results and versions from the documents. Returns how many there are."""
    submission_ids = list(kernel.submissions.order_by("pk").values_list("pk", flat=True))
    derive_results(kernel, submission_ids)
    file_again(kernel)
    return len(submission_ids)


def derive_some(kernel: Kernel, submission_ids: Sequence[int]) -> None:
    """As `derive_again`, where a change can touch only these."""
    derive_results(kernel, submission_ids)
    wanted = set(submission_ids)
    runs = kernel.submissions.values_list("pk", "entry") if wanted else ()
    rebuild_entries({entry_id for pk, entry_id in runs if pk in wanted})


def file_again(kernel: Kernel) -> None:
    """Versions from the results, after an alias or the default branch has changed."""
    _refile(kernel)
    for step in (order.place_again, _rebuild_and_mark):
        for entry in Entry.objects.filter(board__kernel=kernel):
            step(entry)


def rebuild_entries(entry_ids: Iterable[int]) -> None:
    """After their stored runs have changed or moved."""
    for entry_id in entry_ids:
        _rebuild_and_mark(Entry.objects.get(pk=entry_id))


def is_free(kernel: Kernel) -> bool:
    """Whether its name goes to the next who has a run. An owner frees it only by withdrawing."""
    if kernel.defined or kernel.submissions.active().exists():
        return False
    return not kernel.owner_id or kernel.submissions.filter(account=kernel.owner_id).exists()


def take_if_free(kernel: Kernel, account_id: int) -> None:
    """Before a run becomes active. Nothing that an earlier owner chose can then unrank it."""
    if kernel.owner_id != account_id and is_free(kernel):
        kernel.owner_id, kernel.chosen_ranks_by, kernel.default_timing = account_id, "", ""
        kernel.default_device = None
        kernel.save()
        kernel.boards.update(is_default=False)
        kernel.submissions.update(adopted_at=None)
        kernel.cases.filter(in_catalogue=False).update(chosen_state="", chosen_at=None)


def settle_kernel(kernel: Kernel) -> None:
    """What it ranks by and its cases.

    The run that has settled them goes on doing so while it is active. Then comes the owner's first
    measurement, and only failing that another account's.
    """
    active = kernel.submissions.active().order_by("pk")
    candidates = (
        active.filter(pk=kernel.settled_by_id or 0),
        active.filter(account=kernel.owner_id or 0),
        active,
    )
    kernel.settled_by_id, kind = _first_measurement(*candidates)
    if kernel.cases.filter(in_catalogue=True).exists():
        kind = RanksBy(kernel.ranks_by or RanksBy.TIME)
    before, kernel.ranks_by = kernel.ranks_by, (kernel.chosen_ranks_by or kind) if kind else ""
    kernel.save(update_fields=["settled_by", "ranks_by"])
    settle_cases(kernel, _first_measurement(active)[0])
    if kernel.ranks_by != before:
        derive_some(kernel, list(active.values_list("pk", flat=True)))


def _first_measurement(*runs: QuerySet[Submission]) -> tuple[int | None, RanksBy | None]:
    for submission_id in chain.from_iterable(each.values_list("pk", flat=True) for each in runs):
        cases = Document.objects.read(submission_id).cases
        if kind := ranking_kind([measure(case) for case in cases]):
            return submission_id, kind
    return None, None


@contextmanager
def _turn(name: str) -> Iterator[Kernel]:
    with transaction.atomic():
        kernel, started = Kernel.objects.lock(name), time.monotonic()
        yield kernel
    if time.monotonic() - started > _PAUSE_S:
        time.sleep(_PAUSE_S)


def _for_a_turn(waiting: list[int]) -> Iterator[int]:
    """Takes them from the end of the list."""
    deadline = time.monotonic() + _TURN_S
    while waiting and time.monotonic() < deadline:
        yield waiting.pop()


def derive_results(kernel: Kernel, submission_ids: Iterable[int]) -> None:
    """Their rows alone, and not yet the versions."""
    cases: Mapping[int, KnownCase] = {case.id: case for case in known_cases(kernel)}
    for submission_id in submission_ids:
        document = Document.objects.select_related("submission__device").get(pk=submission_id)
        uploaded, stored = document.read(), document.submission
        rows = derive_rows(
            kernel,
            replace(uploaded, cases=()),
            stored.device.admins_peak_bytes_per_s,
            [measure(case) for case in uploaded.cases],
            [cases[case_id] for case_id in document.case_ids],
            stored.mismatch,
        )
        Result.objects.filter(submission=submission_id).delete()
        RunValues.objects.filter(submission=submission_id).delete()
        insert_results(submission_id, rows)
        pair(kernel, stored)
        Submission.objects.filter(pk=submission_id).update(
            software_key=software_key(uploaded.environment, stored.problem_key), **tally(rows)
        )


def _refile(kernel: Kernel) -> None:
    submissions = Submission.objects.filter(kernel=kernel)
    for branch, key in set(submissions.values_list("branch", "branch_key").distinct()):
        if kernel.branch_key_of(branch) != key:
            submissions.filter(branch=branch).update(branch_key=kernel.branch_key_of(branch))
    columns = ("entry", "device", "device__alias_of", "entry__board__device")
    for entry_id, device_id, alias_of, filed_on in set(
        submissions.values_list(*columns).distinct()
    ):
        if (alias_of or device_id) != filed_on:
            moving = submissions.filter(entry=entry_id, device=device_id)
            example = moving.select_related("device", "account", "entry__board")[0]
            old = example.entry
            new = entries.file_entry(
                kernel, example.device, old.board.timing, example.account, old.implementation
            )
            moving.update(entry=new)


def _rebuild_and_mark(entry: Entry) -> None:
    rebuild_entry(entry)
    entries.mark_rewritten(entry)
