"""An alert's state: answered by someone, muted by another alert, or fixed by a later run."""

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from leaderboard.alerts import webhooks
from leaderboard.alerts.models import Alert, Finding, State
from leaderboard.models import Result, Submission
from zoo.errors import InputError, Problem
from zoo.results import Status

_NOT_PASSED = (Status.FAILED.value, Status.SKIPPED.value)


def may_decide(user: User | AnonymousUser, alert: Alert) -> bool:
    owners = (alert.submission.account_id, alert.submission.kernel.owner_id)
    return user.is_authenticated and (user.pk in owners or user.has_perm("history.change_alert"))


@transaction.atomic
def decide(alert: Alert, by: User, state: State, reason: str) -> None:
    if not may_decide(by, alert):
        raise PermissionDenied(
            "Only the run's uploader, the kernel's owner and admins may answer this alert."
        )
    reason = reason.strip()
    if not reason and state != State.OPEN:
        raise InputError(Problem("reason", "say why, for whoever reads this alert later"))
    columns = {"state": state, "reason": reason, "decided_by": by, "decided_at": timezone.now()}
    Alert.objects.filter(pk=alert.pk).update(**columns, fixed_in=None)
    if state == State.MUTED:
        begin_muting(alert)
    else:
        end_muting(alert.submission.entry_id)


def follow_mutes(alert: Alert) -> None:
    """An alert that nobody has answered is muted if others mute all of its cases and kinds."""
    own = Alert.objects.filter(submission__entry=alert.submission.entry_id, state=State.MUTED)
    muting = Finding.objects.filter(alert__in=own.exclude(decided_at=None))
    cases = set(alert.findings.values_list("case", "kind"))
    muted_by = {(case, kind): pk for case, kind, pk in muting.values_list("case", "kind", "alert")}
    state, reason = State.OPEN, ""
    if cases <= muted_by.keys():
        state, reason = State.MUTED, f"Alert {max(muted_by[case] for case in cases)} mutes it."
    if (state, reason) != (alert.state, alert.reason):
        Alert.objects.filter(pk=alert.pk, decided_at=None).update(state=state, reason=reason)
        alert.state, alert.reason = state, reason
        settle_fix(alert)
        if alert.confirmed:
            webhooks.announce(alert)


def end_muting(entry_id: int) -> None:
    """After an alert of this entry has stopped being muted: those that it silenced."""
    silenced = Alert.objects.filter(submission__entry=entry_id, state=State.MUTED, decided_at=None)
    for alert in silenced.filter(retracted=False):
        follow_mutes(alert)


def begin_muting(alert: Alert) -> None:
    """After it was muted: the later alerts that are open already, as an imported history's are."""
    bad = alert.submission
    earlier = Submission.objects.filter(entry=bad.entry_id).before(bad)
    own = Alert.objects.filter(submission__entry=bad.entry_id, state=State.OPEN, decided_at=None)
    muted = set(alert.findings.values_list("case", "kind"))
    for later in own.filter(retracted=False).exclude(submission__in=earlier):
        if muted.intersection(later.findings.values_list("case", "kind")):
            follow_mutes(later)


def settle_fixes(entry_id: int, *, is_rewritten: bool) -> None:
    """Only a change to the runs that were there before can undo a fix."""
    alerts = Alert.objects.filter(submission__entry=entry_id, retracted=False)
    unsure = Q(state=State.OPEN, failed_count__gt=0, slower_count=0)
    unsure |= Q(state=State.FIXED) & (
        Q() if is_rewritten else Q(slower_count__gt=0) | Q(fixed_in=None)
    )
    for alert in alerts.filter(unsure).select_related("submission"):
        settle_fix(alert)


def settle_fix(alert: Alert) -> None:
    if alert.state not in (State.OPEN, State.FIXED):
        return
    run = _fixing_run(alert) if alert.failed_count and not alert.slower_count else None
    state = State.FIXED if run else State.OPEN
    Alert.objects.filter(pk=alert.pk, state=alert.state).update(state=state, fixed_in=run)
    alert.state, alert.fixed_in = state, run


def _fixing_run(alert: Alert) -> Submission | None:
    """The run by which each of its cases has passed again. They need not all be in one run."""
    bad, waiting = alert.submission, set(alert.findings.values_list("case", flat=True))
    runs = Submission.objects.watched().filter(entry=bad.entry_id, placed_at__gte=bad.placed_at)
    later = runs.filter(build_ok=True).exclude(pk__in=runs.before(bad)).exclude(pk=bad.pk)
    later = later.filter(Q(mismatch="") | Q(problem_key=bad.problem_key))
    if alert.decided_at:
        # Whoever reopened it had seen the runs until then.
        later = later.filter(received_at__gt=alert.decided_at)
    passes = Result.objects.filter(case__in=alert.findings.values("case")).exclude(
        status__in=_NOT_PASSED
    )
    found = []
    while waiting:
        wanted = passes.filter(submission=OuterRef("pk"), case=next(iter(waiting)))
        if (run := later.filter(Exists(wanted)).in_order().first()) is None:
            return None
        waiting -= set(passes.filter(submission=run).values_list("case", flat=True))
        found.append(run)
    return max(found, key=lambda run: run.order, default=None)
