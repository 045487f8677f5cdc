"""Finding alerts and speed-ups in the entries that uploads have marked as changed."""

import hashlib
from collections.abc import Sequence

from django.db import transaction
from django.db.models import F

from leaderboard.alerts.detection import detect
from leaderboard.alerts.models import Progress
from leaderboard.alerts.recording import record
from leaderboard.alerts.states import settle_fixes
from leaderboard.alerts.windows import RunRow, list_runs, read_windows
from leaderboard.models import Entry, RanksBy


def analyse_changes() -> None:
    """One pass covers all the uploads that an entry has had since the last."""
    pending = Entry.objects.filter(revision__gt=F("analysed_revision"))
    faults = []
    for entry_id in list(pending.values_list("pk", flat=True)):
        try:
            analyse(entry_id)
        except Exception as error:  # One entry must not keep the others waiting.
            faults.append(error)
    if faults:
        raise faults[0]


def analyse(entry_id: int) -> None:
    """The reading and the arithmetic hold no lock, so uploads wait only for the writing."""
    entry = Entry.objects.filter(pk=entry_id)
    state = entry.values_list("revision", "analysed_revision", "board__kernel__ranks_by")
    revision, analysed_revision, ranks_by = state.get()
    if revision <= analysed_revision:
        return
    runs = list_runs(entry_id)
    progress = Progress.objects.filter(entry=entry_id).first()
    seen_id = progress.newest_submission_id if progress else 0
    is_rewritten = progress is None or progress.digest != _digest(runs, seen_id)
    judged, found = set(), []
    for window in read_windows(runs, 0 if is_rewritten else seen_id):
        judged |= {window.submission_ids[column] for column in window.judged}
        found += detect(window, is_rate=ranks_by != RanksBy.TIME)
    with transaction.atomic():
        # If another process got here first, what it has not seen is still marked.
        if not entry.filter(analysed_revision=analysed_revision).update(analysed_revision=revision):
            return
        record(entry_id, {run.id: place for place, run in enumerate(runs)}, judged, found)
        settle_fixes(entry_id, is_rewritten=is_rewritten or not _only_follow(runs, seen_id))
        newest_id = max((run.id for run in runs), default=0)
        digest = _digest(runs, newest_id)
        Progress(entry_id=entry_id, newest_submission_id=newest_id, digest=digest).save()


def _only_follow(runs: Sequence[RunRow], seen_id: int) -> bool:
    """Whether the new runs all come after those that were analysed before."""
    are_new = [run.id > seen_id for run in runs]
    return are_new == sorted(are_new)


def _digest(runs: Sequence[RunRow], newest_id: int) -> str:
    seen = (run for run in runs if run.id <= newest_id)
    ids = [(run.id, run.problem_key) if run.problem_key else run.id for run in seen]
    return hashlib.sha256(repr(ids).encode()).hexdigest()
