"""Packing a board's history by case, so that a long series is a few rows and not thousands.

A chore packs the runs after `Board.packed_to` whenever they fill a stretch. Runs that are not
packed are read from their own rows, so an answer never depends on how far the chore has come.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from django.db import transaction
from django.db.models import F, Max

from leaderboard.models import Board, Entry, Kernel, Result, Stretch, StretchCase, Submission
from leaderboard.models.bulk import insert_rows
from leaderboard.series.points import (
    RESULT_COLUMNS,
    RESULT_FIELDS,
    RUN_COLUMNS,
    Point,
    as_point,
    fetch,
)

RUNS_IN_STRETCH = 64
# Heavy runs fill a stretch sooner, which bounds the memory and how long uploads wait.
_RESULTS_IN_STRETCH = 50_000
_CHARACTERS_LIKE_A_RESULT = 100
# Then the other chores have their turn.
_STRETCHES_A_PASS = 50


def pack_history() -> None:
    """Some of what is pending; the rest stays marked."""
    packed = 0
    for board_id in pending_boards():
        while packed < _STRETCHES_A_PASS and _pack_next(board_id):
            packed += 1


def pending_boards() -> list[int]:
    changed = Board.objects.filter(revision__gt=F("packed_revision"))
    return list(changed.values_list("pk", flat=True))


def discard_from(board_id: int, submission_id: int = 0) -> None:
    """For whoever changes a stored run, under its kernel's lock. The chore packs them anew."""
    board = Board.objects.filter(pk=board_id)
    # A stretch whose runs are being read now is then refused.
    board.update(rewrites=F("rewrites") + 1, revision=F("revision") + 1)
    stretches = Stretch.objects.filter(board=board_id)
    stretches.filter(last_id__gte=submission_id).only("pk").delete()
    board.update(packed_to=stretches.aggregate(last=Max("last_id", default=0))["last"])


def unpack(runs: str, results: str) -> Iterator[Point]:
    """The points of a StretchCase, from its text and its Stretch's."""
    columns, (places, *own) = orjson.loads(runs), orjson.loads(results)
    if len(places) < max(map(len, columns)):
        columns = [[each[place] for place in places] if each[1:] else each for each in columns]
    # A stretch holds no places if they are all the runs' own times.
    head, order = columns[: RESULT_FIELDS.start], columns[RESULT_FIELDS.start :] or columns[:1] * 2
    whole = (each if len(each) > 1 else each * len(places) for each in (*head, *own, *order))
    return map(Point._make, zip(*whole, strict=True))


def _pack_next(board_id: int) -> bool:
    """Whether there may be more to do. The reading holds no lock."""
    board = Board.objects.filter(pk=board_id)
    revision, rewrites, packed_to = board.values_list("revision", "rewrites", "packed_to").get()
    unchanged = board.filter(rewrites=rewrites, packed_to=packed_to)
    if not (runs := _next_runs(board_id, packed_to)):
        unchanged.update(packed_revision=revision)
        return False
    results = _results_by_case([run.submission_id for run in runs])
    entries = Entry.objects.filter(pk__in={run.entry_id for run in runs})
    columns = _columns(runs)
    head, order = columns[: RESULT_FIELDS.start], columns[RESULT_FIELDS.stop :]
    stretch = Stretch(
        board_id=board_id,
        last_id=runs[-1].submission_id,
        newest_us=max(run.placed_at_us for run in runs),
        entry_keys=" ".join(sorted(set(entries.values_list("key", flat=True)))),
        runs=head if order == head[:1] * 2 else head + order,
    )
    kernel_name = board.values_list("kernel__name", flat=True).get()
    with transaction.atomic():
        Kernel.objects.lock(kernel_name)
        if unchanged.update(packed_to=stretch.last_id):
            stretch.save()
            rows = ((stretch.pk, *pair) for pair in results)
            insert_rows(StretchCase, ("stretch_id", "case_id", "results"), rows)
    return True


def _next_runs(board_id: int, packed_to: int) -> list[Point]:
    """No runs, unless they fill a stretch.

    A kernel's uploads take turns under its lock, so none can turn up later with a lower id.
    """
    waiting = Submission.objects.filter(entry__board=board_id, branch_key="", pk__gt=packed_to)
    in_order = waiting.filter(withdrawn_at=None).order_by("pk")[:RUNS_IN_STRETCH]
    runs, weight = [], 0
    for case_count, *columns in in_order.values_list("case_count", *RUN_COLUMNS).iterator(4):
        runs.append(as_point(columns))
        characters = sum(len(text) for text in columns if isinstance(text, str))
        weight += case_count + characters // _CHARACTERS_LIKE_A_RESULT
        if len(runs) == RUNS_IN_STRETCH or weight >= _RESULTS_IN_STRETCH:
            return runs
    return []


def _results_by_case(submission_ids: Sequence[int]) -> list[tuple[int, str]]:
    by_case = defaultdict(list)
    places = {submission_id: place for place, submission_id in enumerate(submission_ids)}
    results = Result.objects.filter(submission__in=submission_ids).order_by("submission_id")
    for case_id, run, *own in fetch(results.values_list("case", "submission", *RESULT_COLUMNS)):
        by_case[case_id].append((places[run], *own))
    return [(case_id, orjson.dumps(_columns(rows)).decode()) for case_id, rows in by_case.items()]


def _columns(rows: Sequence[tuple[Any, ...]]) -> list[Any]:
    """A column that holds one value throughout, as most do, holds it once."""
    return [each if len(set(each)) > 1 else each[:1] for each in zip(*rows, strict=True)]
