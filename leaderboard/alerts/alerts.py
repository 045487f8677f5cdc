"""Reading alerts, for pages, the API and webhooks alike."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.db.models import F, OuterRef, QuerySet, Subquery
from django.http import Http404

from leaderboard.alerts.models import Alert, Finding, Kind
from leaderboard.models import Device, Kernel, Result, Submission, key_of
from leaderboard.models.submissions import ORDER
from leaderboard.web import formats
from zoo.compare.differences import changes
from zoo.compare.model import Difference

MAX_REASON_LENGTH = 1000


class _Slowdown(NamedTuple):
    alert_id: int
    before: float
    after: float
    ratio: float


class Drift(NamedTuple):
    """Slowdowns that follow one another on a case, and what they add up to."""

    case_id: int
    # Oldest first.
    alert_ids: Sequence[int]
    before: float
    after: float
    # Above 1, for rates too.
    ratio: float


def drifts(alerts: Sequence[Alert]) -> dict[int, Drift]:
    """By alert: the largest drift that it is a part of. One query."""
    found = Finding.objects.filter(
        alert__submission__entry__in={alert.submission.entry_id for alert in alerts},
        alert__submission__withdrawn_at=None,
        kind=Kind.SLOWER,
        before__gt=0,
        after__gt=0,
    ).order_by(*(f"alert__submission__{column}" for column in ORDER))
    series = defaultdict(list)
    columns = ("alert__submission__entry", "alert__submission__problem_key", "case", "alert")
    for entry_id, key, case_id, *step in found.values_list(*columns, "before", "after", "ratio"):
        series[entry_id, key, case_id].append(_Slowdown(*step))
    chains = [drift for (*_, case_id), steps in series.items() for drift in _chains(case_id, steps)]
    return {pk: drift for drift in sorted(chains, key=lambda d: d.ratio) for pk in drift.alert_ids}


def _chains(case_id: int, steps: Sequence[_Slowdown]) -> Iterator[Drift]:
    """A chain ends where the case had won back half of a step before the next."""
    chains = [[steps[0]]]
    for step in steps[1:]:
        last = chains[-1][-1]
        if _slowness(last, step.before) > math.log(last.ratio) / 2:
            chains[-1].append(step)
        else:
            chains.append([step])
    for chain in (chain for chain in chains if chain[1:]):
        first, last, ids = chain[0], chain[-1], [step.alert_id for step in chain]
        ratio = math.exp(min(_slowness(first, last.after), 700))
        yield Drift(case_id, ids, first.before, last.after, ratio)


def _slowness(step: _Slowdown, level: float) -> float:
    """The logarithm of how much slower a level is than the one before the step."""
    return math.copysign(1, step.after - step.before) * (math.log(level) - math.log(step.before))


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


def summary(alert: Alert) -> str:
    """2 cases started failing; 3 cases are up to 12.0% slower"""
    parts = []
    if alert.failed_count:
        parts.append(f"{formats.counted(alert.failed_count, 'case')} started failing")
    if alert.worst_ratio:
        subject = formats.counted(alert.slower_count, "case is", "cases are up to")
        parts.append(f"{subject} {formats.slowdown(alert.worst_ratio)}")
    return "; ".join(parts) or "retracted"


def total(drift: Drift) -> str:
    return f"{len(drift.alert_ids)} alerts add up to {formats.slowdown(drift.ratio)}"


def environment_changes(alert: Alert) -> Sequence[Difference]:
    before, after = alert.previous, alert.submission
    return [*changes(before.environment, after.environment), *changes(_host(before), _host(after))]


def _host(submission: Submission) -> dict[str, str]:
    return {"runner": submission.runner_id, "device": submission.device.name}
