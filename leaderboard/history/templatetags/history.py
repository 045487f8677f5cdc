from typing import Any

from django import template

from leaderboard.history import alerts
from leaderboard.history.baselines import find_base
from leaderboard.history.models import Alert
from leaderboard.models import Submission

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
