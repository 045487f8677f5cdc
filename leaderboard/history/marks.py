"""Alerts as marks on a case's history chart."""

from dataclasses import dataclass

from leaderboard.history.alerts import address, slowdown
from leaderboard.history.models import Finding


@dataclass(frozen=True)
class AlertMark:
    submission_id: int
    text: str
    url: str
    state: str


def alert_marks(board_id: int, case_id: int) -> list[AlertMark]:
    rows = Finding.objects.filter(
        case=case_id, alert__submission__entry__board=board_id, alert__submission__withdrawn_at=None
    ).values_list("alert__submission_id", "ratio", "alert_id", "alert__state")
    return [
        AlertMark(submission, slowdown(ratio) if ratio else "started failing", address(pk), state)
        for submission, ratio, pk, state in rows
    ]
