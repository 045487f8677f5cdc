"""Run a kernel's mutants, which are wrong on purpose, and show which cases catch which."""

import string
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from runner.cli import selection
from runner.cli.command import FAILED, FAULT, FINE
from runner.cli.progress import counter, showing_progress, stopping_on_signals
from runner.console import columns, printable, say
from runner.devices.discovery import find_devices
from runner.measuring.caller import Caller
from runner.measuring.process import Entrant, ImplementationProcess
from runner.measuring.room import lack_of_room
from runner.measuring.telling import generic_verdicts
from runner.measuring.torch_reference import open_reference
from runner.measuring.workload import Workload
from runner.plan import RunProgress, Watcher
from runner.reasons import SKIPS, CaseFailure, Reason
from zoo.cases import CaseDefinition
from zoo.catalog import KernelFolder
from zoo.errors import InputError

# These show that the call ran and did wrong. A crash shows only that the mutant is broken.
_ALSO_CAUGHT = (Reason.CHANGES_INPUTS, Reason.OUT_OF_BOUNDS)
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@dataclass(frozen=True)
class Audit:
    """Both map a mutant's name to something about its cases."""

    caught_by: dict[str, list[str]]
    errors: dict[str, dict[str, str]]

    @property
    def survivors(self) -> list[str]:
        return [name for name, cases in self.caught_by.items() if not (cases or self.errors[name])]


def add_arguments(parser: ArgumentParser) -> None:
    selection.add_arguments(parser)


def run(options: Namespace) -> int:
    if selection.is_glob(options.kernel):
        return _audit_many(options)
    kernel, cases = selection.choose(options)
    with stopping_on_signals() as cancel, showing_progress(cancel) as watcher:
        found = audit(kernel, cases, options.timeout, watcher)
    print(printable("\n".join(_report(found, cases))), flush=True)
    for name, errors in found.errors.items():
        if errors:
            case, error = next(iter(errors.items()))
            say(f"error: the mutant {name} must run and give a wrong answer. On {case} it {error}")
    if any(found.errors.values()):
        return FAULT
    return FAILED if found.survivors else FINE


def _audit_many(options: Namespace) -> int:
    """A line for each kernel that cannot tell right from wrong."""
    if options.cases:
        raise InputError("--cases is for one kernel, and not for a glob")
    kernels, rows = selection.kernels(options), [("kernel", "what no case catches")]
    status = FINE
    with stopping_on_signals() as cancel:
        for number, kernel in enumerate(kernels, start=1):
            say(f"[{counter(number, len(kernels))}] {kernel.name}")
            try:
                cases = selection.cases(kernel, options)
                found = audit(kernel, cases, options.timeout, Watcher(on_note=say, cancel=cancel))
                if broken := [name for name, errors in found.errors.items() if errors]:
                    raise InputError(f"the mutant {broken[0]} must run and give a wrong answer")
            except InputError as error:
                rows.append((kernel.name, "error: " + str(error).partition("\n")[0]))
                status = FAULT
            else:
                rows += [(kernel.name, ", ".join(found.survivors))] * bool(found.survivors)
    total = f"{len(kernels) - len(rows) + 1} of {len(kernels)} kernels catch every mutant."
    print(printable("\n".join([*columns(rows, "<<"), total])), flush=True)
    return status or (FAILED if rows[1:] else FINE)


def audit(
    kernel: KernelFolder, cases: Sequence[CaseDefinition], timeout_s: float, watcher: Watcher
) -> Audit:
    """One call on each case's own data. Random contents would catch mutants that the cases miss."""
    if not ((mutants := kernel.mutants()) or kernel.torch):
        raise InputError(f"{kernel.name} has no mutants; they belong in {kernel.path / 'mutants'}")
    [device] = find_devices("cpu")
    found = Audit({name: [] for name in mutants}, {name: {} for name in mutants})
    with ExitStack() as stack:
        reference = stack.enter_context(open_reference(kernel, None, timeout_s, watcher.cancel))
        processes = {
            name: ImplementationProcess(
                Entrant(name, path), device, timeout_s, watcher.cancel, kernel=kernel
            )
            for name, path in mutants.items()
        }
        for process in processes.values():
            stack.enter_context(closing(process)).spawn()
        for done, case in enumerate(cases):
            watcher.on_progress(RunProgress(device, "Auditing", done, len(cases), case.name))
            if too_large := lack_of_room(case, device):
                watcher.on_note(f"{case.name} is skipped: {too_large.detail}.")
                continue
            workload = Workload(kernel, reference, case)
            for name, is_caught in generic_verdicts(workload) if kernel.torch else ():
                if name not in mutants:
                    found.caught_by.setdefault(name, []).extend([case.name] * is_caught)
                    found.errors[name] = {}
            for name, process in processes.items():
                try:
                    if _is_caught(process, workload):
                        found.caught_by[name].append(case.name)
                except CaseFailure as failure:
                    found.errors[name][case.name] = str(failure)
    if not found.caught_by:
        raise InputError("no case fits this machine; try --preset smoke")
    return found


def _is_caught(process: ImplementationProcess, workload: Workload) -> bool:
    caller = Caller(process, workload)
    try:
        caller.prepare({})
        symptom = caller.call(workload.own).verdict.symptom
    except CaseFailure as failure:
        process.end_case(failure)
        is_skip = failure.reason in SKIPS and not process.unloadable
        if not (is_skip or failure.reason in _ALSO_CAUGHT):
            raise
        return not is_skip
    process.end_case(None)
    return symptom is not None


def _report(found: Audit, cases: Sequence[CaseDefinition]) -> Iterator[str]:
    names = list(found.caught_by)
    keys = [_LETTERS[i] if i < len(_LETTERS) else str(i + 1) for i in range(len(names))]
    yield f"{' '.join(keys)}  case (a letter: it catches that mutant; !: the mutant broke)"
    for case in cases:
        marks = (
            key if case.name in found.caught_by[name] else ".!"[case.name in found.errors[name]]
            for key, name in zip(keys, names, strict=True)
        )
        yield f"{' '.join(marks)}  {case.name}"
    rows = [("", "mutant", "result")]
    for key, name in zip(keys, names, strict=True):
        result = f"caught by {len(found.caught_by[name])} of {len(cases)} cases"
        if found.errors[name]:
            result = f"ERROR on {len(found.errors[name])} of {len(cases)} cases"
        rows.append((key, name, "SURVIVES" if name in found.survivors else result))
    yield ""
    yield from columns(rows, "<<<")
    yield ""
    if found.survivors:
        yield f"No case catches {len(found.survivors)} of {len(names)}. Add cases that do."
    elif not any(found.errors.values()):
        yield "Every mutant is caught."
