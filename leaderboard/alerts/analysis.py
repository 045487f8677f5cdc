"""Finding alerts and speed-ups in the entries that uploads have marked as changed."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from django.db import transaction
from django.db.models import F, prefetch_related_objects

from leaderboard.alerts import states, webhooks
from leaderboard.alerts.detection import FASTER, Detected, RunRow, detect, list_runs, read_windows
from leaderboard.alerts.models import Alert, Finding, Kind, Progress, Speedup, State
from leaderboard.models import Entry, RanksBy

_VALUES = ("case_id", "confirmed", "before", "after", "ratio")
# A step that lies within this many runs of one that is gone is that one, placed better.
_NEAR = 10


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
        states.settle_fixes(entry_id, is_rewritten=is_rewritten or not _only_follow(runs, seen_id))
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


def record(
    entry_id: int, places: Mapping[int, int], judged: Collection[int], found: Sequence[Detected]
) -> None:
    """Bring the entry's alerts and speed-ups into line with what was found. Needs a transaction.

    `places` numbers the entry's watched runs, and `found` is all that the `judged` ones show.
    """
    settled = places.keys() - judged
    speedups = Speedup.objects.filter(submission__entry=entry_id)
    stale = set(speedups.values_list("submission", flat=True).distinct()) - settled
    Speedup.objects.filter(submission__in=stale).delete()
    Speedup.objects.bulk_create(
        Speedup(submission_id=each.submission_id, **_values(each))
        for each in found
        if each.kind == FASTER
    )
    own = Alert.objects.filter(submission__entry=entry_id)
    unsettled = [alert for alert in own if alert.submission_id not in settled]
    _record_alerts(places, unsettled, [each for each in found if each.kind != FASTER])


def _record_alerts(
    places: Mapping[int, int], known: list[Alert], found: Sequence[Detected]
) -> None:
    prefetch_related_objects(known, "findings")
    alerts = {alert.submission_id: alert for alert in known}
    reported_by = _match(found, known, places)
    wanted: dict[int, list[Detected]] = defaultdict(list)
    for each in sorted(found, key=lambda each: places[each.submission_id]):
        wanted[each.submission_id].append(each)
    # One whose cases all belong to another run goes there, with its number and its state.
    vacated = {alert for submission_id, alert in alerts.items() if submission_id not in wanted}
    for submission_id, changes in wanted.items():
        sources = [reported_by[each] for each in changes if each in reported_by]
        alert = alerts.get(submission_id) or next(filter(vacated.__contains__, sources), None)
        if alert:
            vacated.discard(alert)
        else:
            alert = _split_from(sources[0]) if len(sources) == len(changes) else Alert()
        changes.sort(key=lambda each: places[each.previous_id])
        _fill(alert, changes)
    for alert in vacated:
        _retract(alert)


def _match(
    found: Sequence[Detected], known: Sequence[Alert], places: Mapping[int, int]
) -> dict[Detected, Alert]:
    """The alert that has reported each change already, here or nearby, so that none does again."""
    series = defaultdict(list)
    for alert in known:
        # A withdrawn run has no place, and its alert waits after its last good run.
        good = places.get(alert.previous_id, 0)
        bad = places.get(alert.submission_id, good + 1)
        for finding in alert.findings.all():
            series[finding.case_id, finding.kind].append((alert, good, bad))
    pairs = [
        (abs(place - bad), each, alert)
        for each, place in ((each, places[each.submission_id]) for each in found)
        for alert, good, bad in series[each.case_id, each.kind]
        if good - _NEAR < place <= bad + _NEAR
    ]
    matched, taken = {}, set()
    for _, each, alert in sorted(pairs, key=lambda pair: pair[0]):
        if each not in matched and (alert, each.case_id) not in taken:
            matched[each] = alert
            taken.add((alert, each.case_id))
    return matched


def _retract(alert: Alert) -> None:
    """An alert that was never sent or answered leaves no trace."""
    if alert.retracted:
        return
    alert.findings.all().delete()
    unseen = Alert.objects.filter(pk=alert.pk, confirmed=False, decided_at=None, deliveries=None)
    if not unseen.delete()[0]:
        emptied = {"slower_count": 0, "failed_count": 0, "worst_ratio": None}
        Alert.objects.filter(pk=alert.pk).update(retracted=True, **emptied)


def _values(change: Detected | Finding, *more: str) -> dict[str, object]:
    return {name: getattr(change, name) for name in (*_VALUES, *more)}


def _split_from(alert: Alert) -> Alert:
    """What has been sent or answered once is not raised again."""
    kept = ("confirmed", "state", "reason", "decided_at", "decided_by_id")
    return Alert(**{name: getattr(alert, name) for name in kept})


def _fill(alert: Alert, changes: Sequence[Detected]) -> None:
    """The first of the changes has the earliest last good run."""
    ratios = [change.ratio for change in changes if change.ratio]
    confirmed = any(change.confirmed for change in changes)
    is_news = confirmed and not alert.confirmed
    columns = {
        "submission_id": changes[0].submission_id,
        "previous_id": changes[0].previous_id,
        "confirmed": confirmed,
        "retracted": False,
        "slower_count": len(ratios),
        "failed_count": sum(change.kind == Kind.FAILED for change in changes),
        "worst_ratio": max(ratios, default=None),
    }
    changed = [name for name, value in columns.items() if getattr(alert, name) != value]
    for name in changed:
        setattr(alert, name, columns[name])
    # Only these columns, as someone may be accepting the alert just now.
    alert.save(update_fields=changed if alert.pk else None)
    rows = {change.case_id: _values(change, "kind") for change in changes}
    if rows != {finding.case_id: _values(finding, "kind") for finding in alert.findings.all()}:
        alert.findings.all().delete()
        Finding.objects.bulk_create(Finding(alert=alert, **row) for row in rows.values())
        # One that has been sent stays as it is, whatever has been muted since.
        is_sent = alert.confirmed and not is_news and alert.state != State.MUTED
        if not (alert.decided_at or is_sent):
            states.follow_mutes(alert)
    if is_news:
        webhooks.announce(alert)
