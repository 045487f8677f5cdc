"""Which of a kernel's cases count. Whoever calls these functions holds the kernel's lock.

Three things give a case its state:

1. Uploads. The cases of the run that settled an external kernel are ranked, and others wait.
2. A *choice*, by the owner or by an edit of the case file. The case keeps the latest one.
3. An *adoption* of a run: its cases are ranked, and ranked ones that it lacks are retired.

Each is applied when it happens. When a run is withdrawn or reinstated, `settle_cases` plays them
again over the active runs, so that a mistaken upload or adoption leaves nothing behind.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from django.db.models import Max, Min, Q
from django.utils import timezone

from leaderboard.models import Board, Case, CaseState, Document, Kernel, Result, Submission, Version
from leaderboard.models.bulk import update_rows
from leaderboard.models.versions import NEWEST_FIRST, read_cells
from zoo.results import Status

_RAN = ~Q(status=Status.SKIPPED.value)
_RUNS_BEFORE = 20


def choose_state(case_ids: Iterable[int], state: CaseState) -> None:
    columns = {"state": state, "chosen_state": state, "chosen_at": timezone.now()}
    update_rows(Case, case_ids, leaving=False, **columns)


def can_adopt(submission: Submission) -> bool:
    """A run of no case would leave the board with none."""
    return submission.case_count > submission.skipped_count and bool(submission.kernel.ranks_by)


def adopt(submission: Submission) -> tuple[list[str], list[str]]:
    """Returns the names of the cases that now count, and of those that no longer do."""
    kernel = submission.kernel
    before = dict(kernel.cases.values_list("pk", "state"))
    changes = _adoption(before, submission.pk)
    submission.adopted_at = timezone.now()
    submission.save(update_fields=["adopted_at"])
    _store(kernel, before, changes)
    titles = kernel.cases.titles().items()
    changed = [
        (name, changes[pk]) for pk, name in titles if changes.get(pk, before[pk]) != before[pk]
    ]
    return (
        [name for name, state in changed if state == CaseState.RANKED],
        [name for name, state in changed if state == CaseState.RETIRED],
    )


def left_behind(kernel: Kernel, promoted: Collection[int]) -> set[int]:
    """The ranked cases that a suite dropped when it took up the promoted ones, as by renaming.

    That suite is the entry which ran one of them last, and the owner's if possible. What the entry
    never ran it has not dropped, so a newcomer's partial run retires nothing. If its newest
    version has most of the promoted cases, the others came and went, and are left behind too.
    """
    live = Version.objects.filter(entry__board__kernel=kernel, branch_key="", live=True)
    wanted = set(promoted)
    own = live.filter(entry__account=kernel.owner_id or 0)
    for versions in (own, live):
        for entry_id, cells in versions.order_by(*NEWEST_FIRST).values_list("entry", "cells"):
            if wanted & read_cells(cells).keys():
                newest, *older = map(
                    read_cells,
                    live.filter(entry=entry_id)
                    .order_by(*NEWEST_FIRST)
                    .values_list("cells", flat=True),
                )
                has_most = 2 * len(wanted & newest.keys()) > len(wanted)
                since = [newest, *(c for c in older if wanted & c.keys() and not has_most)]
                ranked = kernel.cases.filter(state=CaseState.RANKED).values_list("pk", flat=True)
                return set().union(*older).difference(*since) & {*ranked, *wanted}
    return set()


def bears_on_cases(kernel: Kernel, run: Submission) -> bool:
    """False, as for most of a long history, if the runs just before it have the same cases."""
    if run.adopted_at or not kernel.settled_by_id or run.pk <= kernel.settled_by_id:
        return True
    before = kernel.submissions.active().filter(pk__range=(kernel.settled_by_id, run.pk - 1))
    ids = list(before.order_by("-pk").values_list("pk", flat=True)[:_RUNS_BEFORE])
    ran, skipped = _cases_of(run.pk)
    for submission_id in ids:
        also_ran, also_skipped = _cases_of(submission_id)
        ran, skipped = ran - also_ran, skipped - also_ran - also_skipped
        if not (ran or skipped):
            return False
    return True


def settle_cases(kernel: Kernel, first_measured_id: int | None) -> None:
    """From the active submissions, of which that one is the first with a measurement."""
    active = Submission.objects.active().filter(kernel=kernel)
    last_run = dict(
        Result.objects.filter(submission__in=active)
        .values_list("case")
        .annotate(last=Max("submission", filter=_RAN, default=0))
    )
    cases = list(kernel.cases.defer("axes", "notes", "former_names", "presets"))
    has_case_file = any(case.in_catalogue for case in cases)
    founding = set() if has_case_file else _cases_of(kernel.settled_by_id)[0]
    is_measured = bool(first_measured_id) or has_case_file

    def uploaded_state(case: Case) -> str:
        if case.pk in founding:
            return CaseState.RANKED
        has_run = is_measured and last_run.get(case.pk, 0) >= (first_measured_id or 1)
        return CaseState.WAITING if has_run else CaseState.UNMEASURED

    shown = [case for case in cases if case.definition or case.pk in last_run]
    states = {case.pk: uploaded_state(case) for case in shown}
    events: list[tuple[datetime, int, str]] = [
        *((case.chosen_at, case.pk, case.chosen_state) for case in shown if case.chosen_at),
        *((at, pk, "") for at, pk in active.values_list("adopted_at", "pk") if at),
    ]
    for _, pk, chosen in sorted(events):
        states |= {pk: chosen} if chosen else _adoption(states, pk)
    before = {case.pk: case.state for case in cases}
    _store(kernel, before, dict.fromkeys(before, CaseState.WITHDRAWN) | states)


def describe_again(kernel: Kernel, runs: Sequence[Submission]) -> None:
    """A case's label and axes are those of the first active run that names it."""
    own = Result.objects.filter(submission__in=runs, case__in_catalogue=False).values("case")
    active = kernel.submissions.active()
    firsts = Result.objects.filter(submission__in=active, case__in=own).values_list("case")
    by_document = defaultdict(set)
    for case_id, first in firsts.annotate(first=Min("submission")).filter(first__gte=runs[0].pk):
        by_document[first].add(case_id)
    for document in Document.objects.filter(pk__in=by_document).iterator(chunk_size=1):
        stored = Case.objects.only("label", "axes").in_bulk(by_document[document.pk])
        for case_id, told in zip(document.case_ids, document.read().cases, strict=True):
            label, axes = told.label or "", dict(told.axes)
            if (case := stored.get(case_id)) and (case.label, case.axes) != (label, axes):
                Case.objects.filter(pk=case_id).update(label=label, axes=axes)


def _cases_of(submission_id: int | None) -> tuple[set[int], set[int]]:
    """Those that it ran, and those that it skipped."""
    rows = Result.objects.filter(submission=submission_id or 0).values_list("case", "status")
    ran = {case_id for case_id, status in rows if status != Status.SKIPPED}
    return ran, {case_id for case_id, _ in rows} - ran


def _adoption(states: Mapping[int, str], submission_id: int) -> dict[int, str]:
    """A case that the run skipped is neither new nor absent, so it stays as it is."""
    ran, skipped = _cases_of(submission_id)
    absent = (pk for pk, state in states.items() if state == CaseState.RANKED and pk not in skipped)
    return dict.fromkeys(absent, CaseState.RETIRED) | dict.fromkeys(ran, CaseState.RANKED)


def _store(kernel: Kernel, before: Mapping[int, str], after: Mapping[int, str]) -> None:
    for state in CaseState:
        changed = (pk for pk, new in after.items() if before[pk] != new == state)
        update_rows(Case, changed, state=state)
    Board.objects.mark_changed(kernel)
