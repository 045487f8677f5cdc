"""Slowdowns that follow one another on a case, and what they add up to."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaderboard.alerts.models import Alert, Finding, Kind
from leaderboard.models.submissions import ORDER


class _Slowdown(NamedTuple):
    alert_id: int
    before: float
    after: float
    ratio: float


class Drift(NamedTuple):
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
