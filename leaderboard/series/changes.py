"""What has changed, as the analysis of histories has stored it. No page has a rule of its own.

The alerts app writes these rows. It lies above the pages, so this goes by its relations' names.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Q, QuerySet

from leaderboard.models import Submission
from leaderboard.models.submissions import SubmissionQuerySet
from zoo.compare.default_rule import bounded_exp
from zoo.stats.changepoints import LEAST_STEP

_STEP_COLUMNS = ("case", "before", "after", "ratio", "confirmed")


@dataclass(frozen=True, slots=True)
class Change:
    """A case is slower or faster from a run on, or fails."""

    submission_id: int
    entry_id: int
    problem_key: str
    case_id: int
    # The levels as the kernel ranks, and new over old as times. A failure has none.
    before: float | None
    after: float | None
    ratio: float | None
    confirmed: bool
    alert_id: int | None = None
    alert_state: str = ""
    # Its levels span several steps, and it is named after the latest open slowdown among them.
    is_total: bool = False

    @property
    def kind(self) -> str:
        return "fails" if self.ratio is None else "slower" if self.ratio > 1 else "faster"


def changed_runs() -> SubmissionQuerySet:
    every = Submission.objects.watched()
    raised, faster = every.filter(alert__retracted=False), every.filter(speedups__isnull=False)
    return every.filter(Q(pk__in=raised.values("pk")) | Q(pk__in=faster.values("pk")))


def changes_in(runs: SubmissionQuerySet) -> list[Change]:
    """Oldest first. Two queries."""

    def rows(relation: str, *more: str) -> QuerySet[Any, Any]:
        found = runs.watched().filter(**{f"{relation}__isnull": False})
        own = (f"{relation}__{column}" for column in _STEP_COLUMNS)
        return found.values_list("placed_at", "dated_at", "pk", "entry", "problem_key", *own, *more)

    found = [*rows("alert__findings", "alert", "alert__state"), *rows("speedups")]
    return [Change(*row[2:]) for row in sorted(found, key=lambda row: row[:3])]


def by_run(runs: SubmissionQuerySet) -> dict[int, list[Change]]:
    """By submission, worst first."""
    found = defaultdict(list)
    for change in worst_first(changes_in(runs)):
        found[change.submission_id].append(change)
    return found


def by_case(changes: Iterable[Change]) -> dict[int, Change]:
    """Each case's latest step, from one entry's changes in their order.

    Later steps add to a slowdown whose alert is open, until they have won it back. So a drift
    shows its total, and a small gain does not hide a large loss.
    """
    latest: dict[int, Change] = {}
    for step in (change for change in changes if change.ratio):
        first = latest.get(step.case_id)
        latest[step.case_id] = (first and _still_slower(first, step)) or step
    return latest


def by_entry(entry_ids: Collection[int]) -> dict[int, list[Change]]:
    """The cases that an open alert leaves slower, or else the latest changed run's. Worst first."""
    runs = changed_runs().filter(entry__in=entry_ids).in_order()
    # Of each entry: its runs since its first open alert or, with none, its last.
    wanted: dict[int, list[int]] = {}
    is_open = set()
    for pk, entry_id, state in runs.values_list("pk", "entry", "alert__state"):
        if entry_id not in is_open:
            wanted[entry_id] = []
        wanted[entry_id].append(pk)
        if state == "open":
            is_open.add(entry_id)
    ids = [pk for own in wanted.values() for pk in own]
    changes = defaultdict(list)
    for change in changes_in(Submission.objects.filter(pk__in=ids)):
        changes[change.entry_id].append(change)
    found = {}
    for entry_id, own in changes.items():
        last = [change for change in own if change.submission_id == own[-1].submission_id]
        failing = [change for change in last if _is_open(change, "fails")]
        slower = [change for change in by_case(own).values() if _is_open(change, "slower")]
        if shown := failing + slower or [c for c in last if c.alert_state != "fixed"]:
            found[entry_id] = worst_first(shown)
    return found


def _is_open(change: Change, kind: str) -> bool:
    return change.kind == kind and change.alert_state == "open"


def _still_slower(first: Change, step: Change) -> Change | None:
    if not (first.before and first.after and step.after and _is_open(first, "slower")):
        return None
    # A rate falls where a time rises.
    sign = math.copysign(1, first.after - first.before)
    ratio = bounded_exp(sign * (math.log(step.after) - math.log(first.before)))
    if ratio < 1 + LEAST_STEP or first.problem_key != step.problem_key:
        return None
    named = step if _is_open(step, "slower") else first
    return replace(named, before=first.before, after=step.after, ratio=ratio, is_total=True)


def worst_first(changes: Iterable[Change]) -> list[Change]:
    """Failures, slowdowns and speed-ups, and of each the largest first."""
    kinds = ("fails", "slower", "faster")
    return sorted(changes, key=lambda c: (kinds.index(c.kind), -abs(math.log(c.ratio or 1))))
