"""Alerts as marks on a case's history chart."""

from leaderboard.alerts.alerts import address, slowdown
from leaderboard.alerts.models import Finding
from leaderboard.pages.case import AlertMark


def alert_marks(board_id: int, case_id: int) -> list[AlertMark]:
    rows = Finding.objects.filter(
        case=case_id, alert__submission__entry__board=board_id, alert__submission__withdrawn_at=None
    ).values_list("alert__submission_id", "ratio", "alert_id", "alert__state")
    return [
        AlertMark(submission, slowdown(ratio) if ratio else "started failing", address(pk), state)
        for submission, ratio, pk, state in rows
    ]
