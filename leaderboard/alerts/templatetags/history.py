from typing import Any

from django import template

from leaderboard.alerts import alerts
from leaderboard.alerts.models import Alert
from leaderboard.models import Board, Submission
from leaderboard.series.base_runs import find_base

register = template.Library()


@register.simple_tag
def history_of(submission: Submission) -> dict[str, Any]:
    """A branch run's base, or a default branch run's alert."""
    if submission.withdrawn_at:
        return {}
    if submission.branch_key:
        return {"base": find_base(submission)}
    alert = Alert.objects.filter(submission=submission, retracted=False).first()
    return {"alert": alert, "summary": alerts.summary(alert)} if alert else {}


@register.simple_tag
def open_alert_count(board: Board | None = None) -> int:
    found = alerts.listed(state="open")
    return (found.filter(submission__entry__board=board) if board else found).count()
