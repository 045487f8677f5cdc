"""An alert as JSON. The API and the webhook give the same."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Prefetch, prefetch_related_objects
from rest_framework import serializers

from leaderboard.api.fields import number, text
from leaderboard.history import alerts
from leaderboard.history.models import Alert, Finding, Kind, State
from leaderboard.pages import links

CASES_IN_A_LIST = 100


class FindingSerializer(serializers.Serializer[Any]):
    case = text()
    name = text("As its tool wrote it.")
    verdict = serializers.ChoiceField(Kind.values)
    ratio = number("New time over old; above 1 is slower, for rates too.")
    before = number("Seconds, or the rate where the kernel ranks by one.")
    after = number()
    reason = text("Why it failed.")


class CommitRangeSerializer(serializers.Serializer[Any]):
    last_good = text("Empty if that run named no commit.")
    first_bad = text()


class ChangeSerializer(serializers.Serializer[Any]):
    name = text()
    before = text(allow_null=True)
    after = text(allow_null=True)


class AlertSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    url = text("The alert's page.")
    summary = text()
    kernel = text()
    device = text()
    timing = text()
    implementation = text()
    account = text()
    submission = serializers.IntegerField(help_text="The first run that shows the change.")
    previous_submission = serializers.IntegerField(help_text="The last run before the change.")
    comparison_url = text("The page that compares those two.")
    commit_range = CommitRangeSerializer()
    environment_changes = ChangeSerializer(many=True)
    raised_at = serializers.DateTimeField()
    confirmed = serializers.BooleanField(help_text="False while only one run shows the slowdown.")
    retracted = serializers.BooleanField(help_text="Later runs have disproved it.")
    state = serializers.ChoiceField(State.values)
    reason = text()
    decided_by = text(allow_null=True)
    decided_at = serializers.DateTimeField(allow_null=True)
    case_count = serializers.IntegerField()
    cases = FindingSerializer(
        many=True, help_text=f"Worst first. Lists give at most {CASES_IN_A_LIST}."
    )


def describe(rows: Sequence[Alert], origin: str, most_cases: int | None = CASES_IN_A_LIST) -> Any:
    """The rows come from `alerts.with_names`. One query."""
    findings = alerts.findings()
    shown = findings[:most_cases] if most_cases else findings
    prefetch_related_objects(list(rows), Prefetch("findings", shown, to_attr="shown"))
    return AlertSerializer([_alert(alert, origin) for alert in rows], many=True).data


def _alert(alert: Alert, origin: str) -> dict[str, Any]:
    submission, entry = alert.submission, alert.submission.entry
    own = ("id", "raised_at", "confirmed", "retracted", "state", "reason", "decided_at")
    return {
        **{name: getattr(alert, name) for name in own},
        "url": origin + alerts.address(alert.pk),
        "summary": alerts.summary(alert),
        "kernel": submission.kernel.name,
        "device": entry.board.device.name,
        "timing": entry.board.timing,
        "implementation": entry.implementation,
        "account": submission.account.get_username(),
        "submission": submission.pk,
        "previous_submission": alert.previous_id,
        "comparison_url": origin + links.compare(alert.previous_id, submission.pk),
        "commit_range": {"last_good": alert.previous.commit_id, "first_bad": submission.commit_id},
        "environment_changes": [
            {"name": change.what, "before": change.base, "after": change.new}
            for change in alerts.environment_changes(alert)
        ],
        "decided_by": alert.decided_by and alert.decided_by.get_username(),
        "case_count": alert.slower_count + alert.failed_count,
        "cases": [_finding(finding, alert) for finding in vars(alert)["shown"]],
    }


def _finding(finding: Finding, alert: Alert) -> dict[str, Any]:
    return {
        "case": finding.case.name,
        "name": finding.case.label or finding.case.name,
        "verdict": finding.kind,
        "ratio": finding.ratio,
        "before": finding.before,
        "after": finding.after,
        "reason": alerts.reason_for(finding, alert),
    }
