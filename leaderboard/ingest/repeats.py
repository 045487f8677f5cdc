"""How the runs of one version differ from each other, from which a board learns what is a tie.

It is kept on the board's row, since the versions that were repeated are mostly no longer shown.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from leaderboard.ingest import recent_runs
from leaderboard.models import Board, Entry, Version

_VERSIONS_KEPT = 20

# An item of Board.repeats: when the version last ran; its entry's id and its two keys; and for each
# of its recent runs, the logarithm of that run's score over the mean one.
Repeat = list[Any]


def of_version(version: Version) -> list[Repeat]:
    """One item, or none if no case has been run twice."""
    by_run: dict[tuple[recent_runs.When, int], list[float]] = defaultdict(list)
    for recent in recent_runs.read_recent(version.recent).values():
        logs = {(r.when, r.submission_id): math.log(r.value) for r in recent.good if r.value}
        if len(logs) > 1:
            mean = fmean(logs.values())
            for run, log in logs.items():
                by_run[run].append(log - mean)
    offsets = [fmean(by_run[run]) for run in sorted(by_run)[-recent_runs.RUNS_KEPT :]]
    name = [version.entry_id, version.key, version.software_key]
    return [[version.ran_at.timestamp(), name, offsets]] if offsets else []


def update(entry: Entry, new: Iterable[Repeat], key: str = "", software_key: str = "") -> None:
    """Replace the items of one version or, with no key, of the entry. The kernel is locked."""
    outdated = [entry.pk, key, software_key] if key else [entry.pk]
    board = Board.objects.filter(pk=entry.board_id)
    before = board.values_list("repeats", flat=True).get()
    kept = (item for item in before if item[1][: len(outdated)] != outdated)
    if (after := sorted([*kept, *new])[-_VERSIONS_KEPT:]) != before:
        board.update(repeats=after)
