"""Bringing the alerts of one window into line with what it shows. Needs a transaction."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import Q

from leaderboard.alerts import states, webhooks
from leaderboard.alerts.detection import Change, Detection
from leaderboard.alerts.models import Alert, Finding, Kind, State

_VALUES = ("kind", "confirmed", "before", "after", "ratio")


def record(entry_id: int, detection: Detection, found: Sequence[Change]) -> None:
    window = detection.window
    column_of = {pk: column for column, pk in enumerate(window.submission_ids)}
    withdrawn = Q(previous__in=window.submission_ids[:-1], submission__withdrawn_at__isnull=False)
    alerts = Alert.objects.filter(Q(submission__in=window.submission_ids) | withdrawn).in_bulk()
    known = _known(detection, alerts, column_of)
    wanted: dict[int, dict[int, Change]] = defaultdict(dict)
    for change in detection.merge(found, known):
        wanted[change.column][change.row] = change
    at_column = {column_of.get(a.submission_id): a for a in alerts.values()}
    # One whose cases all belong to another run goes there, with its number and its state.
    vacated = {
        alert.pk: alert
        for alert in alerts.values()
        if (column := column_of.get(alert.submission_id)) is None
        or (column >= window.first_open and column not in wanted)
    }
    for column, by_row in sorted(wanted.items()):
        changes = list(by_row.values())
        sources = [change.alert_id for change in changes if change.alert_id]
        movable = next((pk for pk in sources if pk in vacated), None)
        alert = at_column.get(column) or (vacated.pop(movable) if movable else None)
        if alert is None:
            is_split = len(sources) == len(changes)
            alert = _split_from(alerts[sources[0]]) if is_split else Alert()
        _fill(alert, entry_id, detection, changes, is_current=_is_current(alert, changes, known))
    for alert in vacated.values():
        retract(alert)


def retract(alert: Alert) -> None:
    """An alert that was never sent or answered leaves no trace."""
    if alert.retracted:
        return
    alert.findings.all().delete()
    if not Alert.objects.filter(pk=alert.pk, confirmed=False, decided_at=None).delete()[0]:
        emptied = {"slower_count": 0, "failed_count": 0, "worst_ratio": None}
        Alert.objects.filter(pk=alert.pk).update(retracted=True, **emptied)


def _known(
    detection: Detection, alerts: dict[int, Alert], column_of: dict[int, int]
) -> list[Change]:
    row_of = {case_id: row for row, case_id in enumerate(detection.window.case_ids)}
    # A withdrawn run has no column, and its findings wait at the one that follows it.
    columns = {
        pk: column_of[a.submission_id]
        if a.submission_id in column_of
        else column_of[a.previous_id] + 1
        for pk, a in alerts.items()
    }
    rows = Finding.objects.filter(alert__in=alerts).values_list("alert_id", "case_id", *_VALUES)
    return [
        Change(row_of[case_id], columns[alert_id], kind, confirmed, before, after, ratio, alert_id)
        for alert_id, case_id, kind, confirmed, before, after, ratio in rows
        if case_id in row_of
    ]


def _is_current(alert: Alert, changes: Sequence[Change], known: Sequence[Change]) -> bool:
    return set(changes) == {change for change in known if change.alert_id == alert.pk}


def _split_from(alert: Alert) -> Alert:
    """What has been sent or answered once is not raised again."""
    kept = ("confirmed", "state", "reason", "decided_at", "decided_by_id")
    return Alert(**{name: getattr(alert, name) for name in kept})


def _fill(
    alert: Alert, entry_id: int, detection: Detection, changes: list[Change], *, is_current: bool
) -> None:
    window = detection.window
    ratios = [change.ratio for change in changes if change.ratio]
    is_news = not alert.confirmed and any(change.confirmed for change in changes)
    columns = {
        "submission_id": window.submission_ids[changes[0].column],
        "previous_id": window.submission_ids[min(map(detection.previous_column, changes))],
        "confirmed": alert.confirmed or is_news,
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
    if not is_current:
        alert.findings.all().delete()
        Finding.objects.bulk_create(
            Finding(
                alert=alert,
                case_id=window.case_ids[change.row],
                **{name: getattr(change, name) for name in _VALUES},
            )
            for change in changes
        )
        # One that has been sent stays as it is, whatever has been muted since.
        is_sent = alert.confirmed and not is_news and alert.state != State.MUTED
        if not (alert.decided_at or is_sent):
            cases = {(window.case_ids[change.row], change.kind) for change in changes}
            states.follow_mutes(alert, entry_id, cases)
    if is_news:
        webhooks.announce(alert)
