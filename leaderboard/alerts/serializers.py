"""An alert as JSON. The API and the webhook give the same."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Prefetch, prefetch_related_objects
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from leaderboard.alerts import alerts, bisecting
from leaderboard.alerts.models import Alert, Finding, Kind, State
from leaderboard.web import links
from leaderboard.web.api import number, text

CASES_IN_A_LIST = 100


class FindingSerializer(serializers.Serializer[Any]):
    case = text(source="case.name")
    name = serializers.SerializerMethodField(help_text="As its tool wrote it.")
    verdict = serializers.ChoiceField(Kind.values, source="kind")
    ratio = number("New time over old; above 1 is slower, for rates too.")
    before = number("Seconds, or the rate where the kernel ranks by one.")
    after = number()
    reason = serializers.SerializerMethodField(help_text="Why it failed.")

    def get_name(self, finding: Finding) -> str:
        return finding.case.label or finding.case.name

    def get_reason(self, finding: Finding) -> str:
        return alerts.reason_for(finding, finding.alert)


class CommitRangeSerializer(serializers.Serializer[Any]):
    last_good = text("Empty if that run named no commit.", source="previous.commit_id")
    first_bad = text(source="submission.commit_id")


class ChangeSerializer(serializers.Serializer[Any]):
    name = text(source="what")
    before = text(allow_null=True, source="base")
    after = text(allow_null=True, source="new")


class AlertSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    url = serializers.SerializerMethodField(help_text="The alert's page.")
    summary = serializers.SerializerMethodField()
    kernel = text(source="submission.kernel.name")
    device = text(source="submission.entry.board.device.name")
    timing = text(source="submission.entry.board.timing")
    implementation = text(source="submission.entry.implementation")
    account = text(source="submission.account.username")
    submission = serializers.IntegerField(
        source="submission_id", help_text="The first run that shows the change."
    )
    previous_submission = serializers.IntegerField(
        source="previous_id", help_text="The last run before the change."
    )
    comparison_url = serializers.SerializerMethodField(
        help_text="The page that compares those two."
    )
    commit_range = CommitRangeSerializer(source="*")
    bisect_command = serializers.SerializerMethodField(
        help_text="A shell line that finds the commit within that range, or null if there is none."
    )
    environment_changes = serializers.SerializerMethodField()
    raised_at = serializers.DateTimeField()
    confirmed = serializers.BooleanField(help_text="False while too few runs show the slowdown.")
    retracted = serializers.BooleanField(help_text="Later runs have disproved it.")
    state = serializers.ChoiceField(State.values)
    reason = text()
    decided_by = text(allow_null=True)
    decided_at = serializers.DateTimeField(allow_null=True)
    case_count = serializers.SerializerMethodField()
    cases = FindingSerializer(
        many=True, source="shown", help_text=f"Worst first. Lists give at most {CASES_IN_A_LIST}."
    )

    def get_url(self, alert: Alert) -> str:
        return f"{self.context['origin']}{links.alert(alert.pk)}"

    def get_summary(self, alert: Alert) -> str:
        return alerts.summary(alert)

    def get_comparison_url(self, alert: Alert) -> str:
        return f"{self.context['origin']}{links.compare(alert.previous_id, alert.submission_id)}"

    def get_bisect_command(self, alert: Alert) -> str | None:
        return bisecting.command(alert, next(iter(getattr(alert, "shown", ())), None))

    @extend_schema_field(ChangeSerializer(many=True))
    def get_environment_changes(self, alert: Alert) -> Any:
        return ChangeSerializer(alerts.environment_changes(alert), many=True).data

    def get_case_count(self, alert: Alert) -> int:
        return alert.slower_count + alert.failed_count


def describe(rows: Sequence[Alert], origin: str, most_cases: int | None = CASES_IN_A_LIST) -> Any:
    """The rows come from `alerts.with_names`. One query."""
    shown = alerts.findings()[:most_cases]
    prefetch_related_objects(list(rows), Prefetch("findings", shown, to_attr="shown"))
    return AlertSerializer(rows, many=True, context={"origin": origin}).data
