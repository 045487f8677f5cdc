"""Fills the installation that the environment names with synthetic results.

    python -m benchmarks.server_fill boards KERNELS SCALE
    python -m benchmarks.server_fill history RUNS CASES
    python -m benchmarks.server_fill crowded ENTRIES CASES
    python -m benchmarks.server_fill sets KERNELS ENTRIES

With 20 kernels, scale 1 gives 100,000 results and a series of 200 runs; scale 10 ten times that.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice, product

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.site.settings"
django.setup()

# ruff: noqa: E402
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.models import F, Model

from benchmarks.server_data import (
    DEVICES,
    ENTRIES,
    LONE_KERNEL,
    OTHER_CASES,
    TIMED_CASES,
    TIMED_KERNEL,
    candidate,
    document,
    solutions,
)
from leaderboard.ingest.upload import ingest
from leaderboard.models import Case, Document, Entry, Result, RunValues, Submission
from leaderboard.models.submissions import commit_key
from leaderboard.models.tokens import LOCAL_ACCOUNT, account_named
from leaderboard.scheduler.periodic import run_chores
from leaderboard.site.database import prepare_database

LONG_RUNS_A_SCALE = 200


def fill_boards(kernels: int, scale: int) -> None:
    boards = list(product(range(kernels), range(DEVICES)))[1:]
    _store(
        document(
            f"synthetic/k{kernel}",
            cases=OTHER_CASES if kernel else TIMED_CASES,
            samples=10,
            device=device,
            entry=entry,
        )
        for entry in range(ENTRIES)
        for kernel, device in boards
    )
    # The other boards are only weight: their further runs are copies of their rows, which is
    # fifty times quicker than uploading, and their history is not searched for alerts.
    _repeat_all(scale - 1)
    Entry.objects.update(analysed_revision=F("revision"))
    _store(_timed_board(scale))
    _store(document(LONE_KERNEL, cases=TIMED_CASES, samples=10, run=n) for n in range(20 * scale))
    # As a kernel's folder would give them, for the roofline.
    timed = Case.objects.filter(kernel__name=TIMED_KERNEL)
    timed.update(bytes_per_call=1e6 * F("position") + 1e6, flops_per_call=1e7)


def fill_history(runs: int, cases: int) -> None:
    """One entry, with a new version every ten runs."""
    _store(document(LONE_KERNEL, cases=cases, samples=10, run=run) for run in range(runs))


def fill_crowded(entries: int, cases: int) -> None:
    """One board, with one run of each entry."""
    _store(candidate(entry, cases) for entry in range(entries))


def fill_sets(kernels: int, entries: int) -> None:
    """Each entry has one run on each of the problems."""
    _store(solutions(kernels, entries))


def _timed_board(scale: int) -> Iterator[bytes]:
    for run in range(LONG_RUNS_A_SCALE * scale):
        for entry in range(ENTRIES) if run % LONG_RUNS_A_SCALE == 0 else [0]:
            yield document(TIMED_KERNEL, cases=TIMED_CASES, samples=10, entry=entry, run=run)


def _store(bodies: Iterable[bytes]) -> None:
    """Through the server's own ingest, without HTTP and with many uploads to a commit."""
    account, rest = account_named(LOCAL_ACCOUNT), iter(bodies)
    while batch := list(islice(rest, 50)):
        with transaction.atomic():
            for body in batch:
                ingest(body, account)


@transaction.atomic
def _repeat_all(copies: int) -> None:
    last = Submission.objects.latest("pk").pk
    with connection.cursor() as cursor:
        for copy in range(1, copies + 1):
            shift = f"+ {copy * last}"
            digest = f"substr(digest, 4) || '{copy:03}'"
            # The last copy keeps its commits, so that those have others before them.
            commit = {"commit_id": f"'copy{copy}'", "commit_key": f"'{commit_key(f'copy{copy}')}'"}
            own = {"id": f"id {shift}", "digest": digest, **(commit if copy < copies else {})}
            for statement in (
                _copy(Submission, f"id <= {last}", **own),
                _copy(
                    RunValues, f"submission_id <= {last}", submission_id=f"submission_id {shift}"
                ),
                _copy(Document, f"submission_id <= {last}", submission_id=f"submission_id {shift}"),
                _copy(Result, f"submission_id <= {last}", submission_id=f"submission_id {shift}"),
            ):
                cursor.execute(statement)
        for statement in connection.ops.sequence_reset_sql(no_style(), [Submission]):
            cursor.execute(statement)


def _copy(model: type[Model], condition: str, **changed: str) -> str:
    columns = [str(field.column) for field in model._meta.concrete_fields]
    values = {name: name for name in columns if name != "id"} | changed
    table = model._meta.db_table
    source = f"SELECT {', '.join(values.values())} FROM {table} WHERE {condition}"
    return f"INSERT INTO {table} ({', '.join(values)}) {source}"


if __name__ == "__main__":
    kind, *sizes = sys.argv[1:]
    fills = {
        "boards": fill_boards,
        "history": fill_history,
        "crowded": fill_crowded,
        "sets": fill_sets,
    }
    prepare_database()
    fills[kind](*map(int, sizes))
    if kind != "boards":
        Entry.objects.update(analysed_revision=F("revision"))
    run_chores()
    print(f"{Result.objects.count():,} results stored", file=sys.stderr)
