"""Finding the stored case that each uploaded one is, and adding those that are new."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Max

from leaderboard.ingest.measurements import Measurement, ranking_kind
from leaderboard.models import Board, Case, CaseState, Kernel, key_of
from leaderboard.models.bulk import insert_rows, update_rows
from zoo.results import Status

_NEW_CASE = {
    "chosen_state": "",
    "dtype": "",
    "in_catalogue": False,
    "leaving": False,
    "former_names": "[]",
    "presets": "[]",
    "primary": False,
    "notes": "",
    "definition": "{}",
}


class KnownCase(NamedTuple):
    id: int
    name: str
    fingerprint: str
    state: str
    in_catalogue: bool
    bytes_per_call: float | None
    flops_per_call: float | None
    chosen_state: str = ""
    output_bytes: float | None = None


def known_cases(kernel: Kernel) -> list[KnownCase]:
    rows = Case.objects.filter(kernel=kernel).values_list(*KnownCase._fields)
    return sorted(map(KnownCase._make, rows))


def match_cases(kernel: Kernel, measured: Sequence[Measurement]) -> list[KnownCase]:
    """A case for each measurement. The first upload with a value settles how the kernel ranks."""
    settles = not kernel.ranks_by and _settle(kernel, measured)
    run_state = CaseState.RANKED if settles else CaseState.WAITING
    states = [
        run_state if kernel.ranks_by and item.status is not Status.SKIPPED else CaseState.UNMEASURED
        for item in measured
    ]
    found = _look_up(kernel, measured)
    trios = list(zip(measured, states, found, strict=True))
    new = [(item, state) for item, state, case in trios if case is None]
    woken = [case.id for _, state, case in trios if case and _wakes(case, state)]
    returning = [trio for trio in trios if trio[2] and trio[2].state == CaseState.WITHDRAWN]
    if new:
        _add(kernel, new)
    update_rows(Case, woken, state=run_state)
    _bring_back(kernel, returning)
    if new or woken or returning:
        Board.objects.mark_changed(kernel)
        found = _look_up(kernel, measured)
    return [case for case in found if case]


def _wakes(case: KnownCase, state: CaseState) -> bool:
    return case.state == CaseState.UNMEASURED and state != CaseState.UNMEASURED


def _settle(kernel: Kernel, measured: Sequence[Measurement]) -> bool:
    if kind := ranking_kind(measured):
        kernel.ranks_by = kernel.chosen_ranks_by or kind
        kernel.save(update_fields=["ranks_by"])
    return bool(kind)


def _look_up(kernel: Kernel, measured: Sequence[Measurement]) -> list[KnownCase | None]:
    known = known_cases(kernel)
    exact = {(case.name, case.fingerprint): case for case in known}
    # The last of a name wins: the catalogue's, else the ranked one, else the newest.
    by_currency = sorted(
        (case for case in known if case.state != CaseState.WITHDRAWN or not case.fingerprint),
        key=lambda c: (
            c.state != CaseState.WITHDRAWN,
            c.in_catalogue and kernel.defined,
            c.state == CaseState.RANKED,
        ),
    )
    current = {case.name: case for case in by_currency}
    found = [
        exact.get((item.name, item.fingerprint)) if item.fingerprint else current.get(item.name)
        for item in measured
    ]
    if kernel.defined and not all(found):
        _follow_renames(kernel, measured, found, {case.id: case for case in known})
    return found


def _follow_renames(
    kernel: Kernel,
    measured: Sequence[Measurement],
    found: list[KnownCase | None],
    by_id: dict[int, KnownCase],
) -> None:
    """A runner with an older case file still uses the names that the cases had."""
    former = {
        name: by_id[case_id]
        for case_id, names in kernel.cases.values_list("id", "former_names")
        for name in names
    }
    taken = {case.id for case in found if case}
    for index, item in enumerate(measured):
        case = None if found[index] else former.get(item.name)
        if case and case.id not in taken and item.fingerprint in (None, case.fingerprint):
            found[index] = case
            taken.add(case.id)


def _next_position(kernel: Kernel) -> int:
    return int(kernel.cases.aggregate(last=Max("position", default=0))["last"]) + 1


def _bring_back(
    kernel: Kernel, returning: Sequence[tuple[Measurement, CaseState, KnownCase | None]]
) -> None:
    """Cases that only withdrawn runs had named take this run's description, as new ones do."""
    first = _next_position(kernel) if returning else 0
    for position, (item, state, case) in enumerate(returning, start=first):
        if case:
            Case.objects.filter(pk=case.id).update(
                state=case.chosen_state or state,
                position=position,
                label=item.label,
                axes=json.loads(item.axes_json),
            )


def _add(kernel: Kernel, new: Sequence[tuple[Measurement, CaseState]]) -> None:
    first = _next_position(kernel)
    columns = ("kernel_id", "key", "name", "fingerprint", "state", "position", "label", "axes")
    rows = (
        (
            kernel.pk,
            key_of(item.name, item.fingerprint or ""),
            item.name,
            item.fingerprint or "",
            state.value,
            position,
            item.label,
            item.axes_json,
            *_NEW_CASE.values(),
        )
        for position, (item, state) in enumerate(new, start=first)
    )
    insert_rows(Case, (*columns, *_NEW_CASE), rows)
