"""Keeping the stored kernels and cases in step with the kernel folders."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils import timezone

from leaderboard.ingest import problem_versions
from leaderboard.ingest.case_states import choose_state
from leaderboard.ingest.kernel_folders import Definition, has_reference, read_definition, read_stamp
from leaderboard.ingest.rebuild import derive_again, derive_some, is_free, settle_kernel
from leaderboard.models import (
    Board,
    Case,
    CaseState,
    Kernel,
    KernelAlias,
    RanksBy,
    Submission,
    key_of,
)
from leaderboard.models.waiting import unless_database_is_busy
from zoo import cases
from zoo.catalog import kernel_path, kernel_paths

_MOST_FOR_A_READER = 100
_MOST_RUNS_FOR_A_READER = 200


def sync_catalogue() -> None:
    """Two queries when no folder has changed."""
    paths = kernel_paths()
    stored = _defined_kernels()
    for name, definition in _changed(paths, stored):
        with transaction.atomic():
            define(lock_for_folder(name), definition)
    # A command with another ZOO_KERNEL_PATH must not take the server's folders for deleted.
    for name in stored.keys() - paths.keys():
        _, folder = stored[name]
        if not (folder and Path(folder, "kernel.toml").exists()):
            with transaction.atomic():
                _undefine(Kernel.objects.lock(name))
    outdated = Submission.objects.filter(is_outdated=True)
    for name in set(outdated.values_list("kernel__name", flat=True)):
        with transaction.atomic():
            kernel = Kernel.objects.lock(name)
            own = outdated.filter(kernel=kernel)
            derive_some(kernel, list(own.values_list("pk", flat=True)))
            own.update(is_outdated=False)


def sync_for_reader(name: str | None = None) -> None:
    """Only what is quick, of one kernel or of all. The rest is left to the periodic work."""
    paths = kernel_paths() if name is None else {name: kernel_path(name)}
    found = {name: path for name, path in paths.items() if path}
    changed = islice(_changed(found, _defined_kernels(name)), _MOST_FOR_A_READER)
    with unless_database_is_busy():
        for each, definition in changed:
            if not _would_derive_much(Kernel.objects.named(each).first(), definition):
                with transaction.atomic():
                    define(lock_for_folder(each), definition)


def _would_derive_much(kernel: Kernel | None, definition: Definition) -> bool:
    """All its runs are derived anew if it was external, and may be if its problem was edited."""
    if kernel is None or not kernel.defined:
        return kernel is not None and kernel.submissions.exists()
    is_edited = kernel.problem_hash != (definition.folder.problem_hash() or "")
    return is_edited and kernel.submissions.count() > _MOST_RUNS_FOR_A_READER


def lock_for_folder(name: str) -> Kernel:
    """A folder takes its name back from a kernel that once had it."""
    if (kernel := Kernel.objects.lock(name)).name == name:
        return kernel
    KernelAlias.objects.filter(key=key_of(name)).delete()
    return Kernel.objects.lock(name)


def _defined_kernels(name: str | None = None) -> dict[str, tuple[str, str]]:
    rows = (Kernel.objects.named(name) if name else Kernel.objects).filter(defined=True)
    return {row[0]: row[1:] for row in rows.values_list("name", "stamp", "folder")}


def _changed(
    paths: Mapping[str, Path], stored: Mapping[str, tuple[str, str]]
) -> Iterator[tuple[str, Definition]]:
    for name, path in paths.items():
        stamp, folder = stored.get(name, ("", ""))
        is_changed = read_stamp(path) not in (None, stamp) or not folder
        if is_changed and (definition := read_definition(path)):
            yield name, definition


def define(kernel: Kernel, definition: Definition) -> None:
    """Bring a locked kernel in line with its folder."""
    folder, was_external = definition.folder, not has_reference(kernel)
    if kernel.stamp == definition.stamp and kernel.folder:
        return
    has_results = kernel.submissions.active().exists()
    if folder.program and not was_external:
        _undefine(kernel)
    if was_external and not kernel.cases.filter(in_catalogue=True).exists():
        # What its uploads have settled stays, now that they no longer decide.
        ranked = kernel.cases.filter(state=CaseState.RANKED, chosen_at=None)
        if not folder.program:
            choose_state(ranked.values_list("pk", flat=True), CaseState.RANKED)
    if is_free(kernel):
        kernel.owner = None
    kernel.defined, kernel.stamp, kernel.folder = True, definition.stamp, str(folder.path)
    kernel.title, kernel.description = folder.title, folder.description
    kernel.baselines, kernel.set_name = dict(folder.baselines), folder.set_name
    kernel.cannot_tell, kernel.traced_device = folder.why_it_cannot_tell, folder.traced_device
    if folder.program:
        kernel.save()
        Board.objects.mark_changed(kernel)
        return
    is_settled = has_results and bool(kernel.ranks_by)
    kernel.ranks_by = kernel.ranks_by or RanksBy.TIME
    kernel.save()
    _define_cases(kernel, folder.cases, CaseState.WAITING if is_settled else CaseState.RANKED)
    problem_versions.record(kernel, folder)
    problem_versions.judge_runs(kernel)
    if was_external and has_results:
        # Unchecked times stop counting, and rates now come from the formulas.
        derive_again(kernel)
    Board.objects.mark_changed(kernel)


def _undefine(kernel: Kernel) -> None:
    """It goes on as an external kernel, with its cases and ranks, until its folder is back."""
    kernel.defined, kernel.stamp, kernel.cannot_tell = False, "", ""
    if not kernel.submissions.active().exists():
        kernel.ranks_by = ""
        kernel.cases.update(in_catalogue=False, definition={}, chosen_state="", chosen_at=None)
    kernel.save()
    settle_kernel(kernel)
    problem_versions.judge_runs(kernel)
    Board.objects.mark_changed(kernel)
    unchecked = kernel.submissions.active().filter(unchecked_count__gt=0)
    derive_some(kernel, list(unchecked.values_list("pk", flat=True)))


def _define_cases(
    kernel: Kernel, listed: Sequence[cases.CaseDefinition], new_state: CaseState
) -> None:
    stored = {row.key: row for row in kernel.cases.all()}
    keys = [key_of(case.name, case.fingerprint) for case in listed]
    wanted, now = set(keys), timezone.now()
    dropped = [row for key, row in stored.items() if row.in_catalogue and key not in wanted]
    rows = []
    for position, (key, case) in enumerate(zip(keys, listed, strict=True)):
        row = stored.get(key) or _take_renamed(dropped, case) or Case(kernel=kernel)
        if (state := _state_by_file(row, case, new_state)) is not None:
            row.state, row.chosen_state, row.chosen_at = state, state, now
        row.key, row.position = key, position
        _describe(row, case)
        row.save()
        rows.append(row)
    # A dropped case ranks on until what replaces it is promoted.
    is_replaced = any(row.state == CaseState.WAITING for row in rows)
    for row in dropped:
        row.in_catalogue, row.share = False, None
        row.leaving = is_replaced and row.state == CaseState.RANKED
        row.state = CaseState.RANKED if row.leaving else CaseState.RETIRED
        row.chosen_state, row.chosen_at = row.state, now
        row.save()
    if not is_replaced:
        retire_leaving(kernel)


def _state_by_file(row: Case, case: cases.CaseDefinition, new_state: CaseState) -> str | None:
    """None where the file says what it said before, so that a retired case stays retired."""
    is_new = not row.in_catalogue or row.definition.get("ranked", True) != case.ranked
    if not (is_new or (row.state, new_state) == (CaseState.WAITING, CaseState.RANKED)):
        return None
    if not case.ranked:
        # It can cost nobody a rank, so it need not wait.
        return CaseState.OPTIONAL
    return row.state if row.state == CaseState.RANKED else new_state


def retire_leaving(kernel: Kernel) -> None:
    choose_state(kernel.cases.filter(leaving=True).values_list("pk", flat=True), CaseState.RETIRED)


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
    row.dtype, row.output_bytes = case.dtype, sum(t.nbytes for t in signature.outputs.values())
    row.calls, row.share = case.calls, case.share
    row.definition = {
        **({} if case.ranked else {"ranked": False}),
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
    return {"dtype": tensor.dtype_name, "shape": list(tensor.shape)}
