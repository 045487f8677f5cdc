"""Keeping the stored kernels and cases in step with the kernel folders."""

from collections.abc import Sequence
from typing import Any

from django.db import transaction

from leaderboard.ingest.kernel_folders import Definition, read_definition
from leaderboard.ingest.rebuild import derive_again
from leaderboard.models import Board, Case, CaseState, Kernel, RanksBy, key_of
from zoo import cases
from zoo.catalog import kernel_paths


def sync_catalogue() -> None:
    """One query when no folder has changed."""
    stamps = dict(Kernel.objects.filter(defined=True).values_list("name", "stamp"))
    for name, path in kernel_paths().items():
        definition = read_definition(path)
        if definition and definition.stamp != stamps.get(name):
            with transaction.atomic():
                define(Kernel.objects.lock(name), definition)


def define(kernel: Kernel, definition: Definition) -> None:
    """Bring a locked kernel in line with its folder."""
    if kernel.stamp == definition.stamp:
        return
    folder, was_external = definition.folder, not kernel.defined
    has_results = kernel.submissions.exists()
    kernel.defined, kernel.stamp = True, definition.stamp
    kernel.title, kernel.description = folder.title, folder.description
    kernel.baselines = dict(folder.baselines)
    is_settled = has_results and bool(kernel.ranks_by)
    kernel.ranks_by = kernel.ranks_by or RanksBy.TIME
    if not has_results and was_external:
        kernel.owner = None
    kernel.save()
    _define_cases(kernel, folder.cases, CaseState.WAITING if is_settled else CaseState.RANKED)
    if was_external and has_results:
        # Unchecked times stop counting, and rates now come from the formulas.
        derive_again(kernel)
    Board.objects.mark_changed(kernel)


def _define_cases(
    kernel: Kernel, listed: Sequence[cases.CaseDefinition], new_state: CaseState
) -> None:
    stored = {row.key: row for row in kernel.cases.all()}
    keys = [key_of(case.name, case.fingerprint) for case in listed]
    wanted = set(keys)
    dropped = [row for key, row in stored.items() if row.in_catalogue and key not in wanted]
    rows = []
    for position, (key, case) in enumerate(zip(keys, listed, strict=True)):
        row = stored.get(key) or _take_renamed(dropped, case) or Case(kernel=kernel)
        if row.state != CaseState.RANKED:
            row.state = new_state
        row.key, row.position = key, position
        _describe(row, case)
        row.save()
        rows.append(row)
    # A dropped case ranks on until what replaces it is promoted.
    is_replaced = any(row.state == CaseState.WAITING for row in rows)
    for row in dropped:
        row.in_catalogue = False
        row.leaving = is_replaced and row.state == CaseState.RANKED
        row.state = CaseState.RANKED if row.leaving else CaseState.RETIRED
        row.save()
    if not is_replaced:
        kernel.cases.filter(leaving=True).update(leaving=False, state=CaseState.RETIRED)


def _take_renamed(dropped: list[Case], case: cases.CaseDefinition) -> Case | None:
    for row in dropped:
        if row.fingerprint == case.fingerprint:
            dropped.remove(row)
            row.former_names = [*row.former_names, row.name]
            return row
    return None


def _describe(row: Case, case: cases.CaseDefinition) -> None:
    signature = case.signature
    row.name, row.fingerprint = case.name, case.fingerprint
    row.in_catalogue, row.leaving = True, False
    row.presets, row.primary, row.notes = list(case.presets), case.primary, case.notes
    row.bytes_per_call, row.flops_per_call = case.bytes_per_call, case.flops_per_call
    row.definition = {
        "inputs": {
            name: _tensor(tensor) | {"data": case.data[name]}
            for name, tensor in signature.inputs.items()
        },
        "outputs": {name: _tensor(tensor) for name, tensor in signature.outputs.items()},
        "attrs": signature.attrs,
        "tunables": signature.tunables,
        "provenance": case.provenance,
    }


def _tensor(tensor: cases.Tensor) -> dict[str, Any]:
    return {"dtype": tensor.dtype.name, "shape": list(tensor.shape)}
