"""Accepting, muting and reopening an alert."""

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from leaderboard.alerts import states
from leaderboard.alerts.models import Alert, State
from zoo.errors import InputError, Problem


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
        states.begin_muting(alert)
    else:
        states.end_muting(alert.submission.entry_id)
