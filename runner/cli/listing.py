"""`--list`: what a run with the same flags would measure. Only `--stale` loads anything."""

from argparse import Namespace
from collections.abc import Iterator, Sequence

from runner.cli import selection
from runner.cli.command import FINE
from runner.cli.progress import device_label
from runner.cli.tables import columns
from runner.console import printable, say
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.plan import Plan, choose_entrants, files_meant
from zoo.cases import CaseDefinition, Tensor
from zoo.catalog import KernelFolder, kernel_paths


def run(options: Namespace) -> int:
    if options.kernel is None:
        rows = [("kernel", "folder"), *((name, str(at)) for name, at in kernel_paths().items())]
        lines = columns(rows, "<<")
    else:
        kernel, cases = selection.choose(options)
        devices = find_devices(
            options.device, say, files_meant(kernel, options.implementation or ())
        )
        lines = [*_implementations(kernel, devices, options.implementation or ()), *_cases(cases)]
        if not (options.case or options.preset or options.cases):
            lines += _unranked(kernel)
    print(printable("\n".join(lines)))
    return FINE


def show_plans(plans: Sequence[Plan]) -> int:
    """Of `--stale`, which may leave each device other implementations and cases."""
    for plan in plans:
        files = [str(entrant.path) for entrant in plan.entrants]
        lines = [*_implementations(plan.kernel, [plan.device], files), *_cases(plan.cases)]
        print(printable("\n".join(lines)))
    return FINE


def _implementations(
    kernel: KernelFolder, devices: Sequence[DeviceInfo], wanted: Sequence[str]
) -> Iterator[str]:
    yield from (f"{kernel.name} on {device_label(d)}: {d.model.name}" for d in devices)
    kind = devices[0].kind
    if warning := kernel.baseline_warning(kind):
        say(f"warning: {warning}")
    rows = [("implementation", "", "file")]
    # A kernel that has only a reference so far still has cases to list.
    if wanted or kernel.implementations(kind):
        for entrant in choose_entrants(kernel, kind, wanted):
            role = "baseline" if entrant.name == kernel.baselines.get(kind) else ""
            rows.append((entrant.name, role, str(entrant.path)))
    yield ""
    yield from columns(rows, "<<<") if rows[1:] else ["It has no implementation for this device."]
    yield ""


def _cases(cases: Sequence[CaseDefinition]) -> list[str]:
    if not cases:
        return ["Its cases are those that its program prints."]
    rows = [("case", "presets", "inputs")]
    for case in cases:
        tensors = (_shape(name, t) for name, t in case.signature.inputs.items() if t.shape)
        rows.append((case.name, ",".join(case.presets), "  ".join(tensors)))
    return columns(rows, "<<<")


def _unranked(kernel: KernelFolder) -> list[str]:
    cases = [case for case in kernel.cases if not case.ranked]
    presets = sorted({preset for case in cases for preset in case.presets})
    flags = " or ".join([*(f"--preset {preset}" for preset in presets), "--case"])
    return ["", f"Unranked, and run only with {flags}:", *_cases(cases)] if cases else []


def _shape(name: str, tensor: Tensor) -> str:
    return f"{name}={tensor.dtype_name}[{','.join(map(str, tensor.shape))}]"
