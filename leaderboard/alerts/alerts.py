"""Reading alerts, for pages, the API and webhooks alike."""

from collections.abc import Sequence

from django.db.models import F, OuterRef, QuerySet, Subquery
from django.http import Http404

from leaderboard.alerts.drift import Drift
from leaderboard.alerts.models import Alert, Finding, Kind
from leaderboard.models import Device, Kernel, Result, Submission, key_of
from leaderboard.web import formats, links
from zoo.compare.differences import changes
from zoo.compare.model import Difference

MAX_REASON_LENGTH = 1000


def with_names() -> QuerySet[Alert]:
    submission = ("kernel", "account", "device", "entry__board__device")
    related = (*(f"submission__{name}" for name in submission), "previous__device", "decided_by")
    return Alert.objects.filter(submission__withdrawn_at=None).select_related(*related)


def listed(
    kernel: str | None = None,
    device: str | None = None,
    implementation: str | None = None,
    state: str | None = None,
) -> QuerySet[Alert]:
    wanted = {
        "submission__entry__key": implementation and key_of(implementation),
        "state": state,
    }
    found = with_names().filter(retracted=False, **{k: v for k, v in wanted.items() if v})
    if kernel:
        found = found.filter(submission__kernel__in=Kernel.objects.named(kernel))
    if device:
        found = found.filter(submission__entry__board__device=Device.objects.find(device) or 0)
    return found


def find_alert(alert_id: int) -> Alert:
    if alert := with_names().filter(pk=alert_id).first():
        return alert
    raise Http404(f"There is no alert {alert_id}. One that the next run disproves is removed.")


def findings() -> QuerySet[Finding]:
    """Worst first, each with its case and the `reason` of its result."""
    result = Result.objects.filter(submission=OuterRef("alert__submission"), case=OuterRef("case"))
    named = Finding.objects.select_related("case").defer("case__definition", "case__notes")
    worst_first = named.order_by(F("ratio").desc(nulls_first=True), "case_id")
    return worst_first.annotate(reason=Subquery(result.values("reason")))


def reason_for(finding: Finding, alert: Alert) -> str:
    """Why the case failed. A run that did not build may hold no cases at all."""
    if finding.kind != Kind.FAILED:
        return ""
    return getattr(finding, "reason", "") or alert.submission.accept_reason[:400]


def address(alert_id: int) -> str:
    return links.alert(alert_id)


def slowdown(ratio: float) -> str:
    if ratio >= 2:
        return f"{formats.factor(ratio)} slower"
    return f"{ratio - 1:.1%} slower"


def summary(alert: Alert) -> str:
    """2 cases started failing; 3 cases are up to 12.0% slower"""
    parts = []
    if alert.failed_count:
        parts.append(f"{formats.counted(alert.failed_count, 'case')} started failing")
    if alert.worst_ratio:
        subject = formats.counted(alert.slower_count, "case is", "cases are up to")
        parts.append(f"{subject} {slowdown(alert.worst_ratio)}")
    return "; ".join(parts) or "retracted"


def total(drift: Drift) -> str:
    return f"{len(drift.alert_ids)} alerts add up to {slowdown(drift.ratio)}"


def environment_changes(alert: Alert) -> Sequence[Difference]:
    before, after = alert.previous, alert.submission
    return [*changes(before.environment, after.environment), *changes(_host(before), _host(after))]


def _host(submission: Submission) -> dict[str, str]:
    return {"runner": submission.runner_id, "device": submission.device.name}
