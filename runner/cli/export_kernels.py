"""Write a Python package that uses each case's winner, and the reference for all other calls."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from runner.cli import selection
from runner.cli.command import FAILED, FINE
from runner.cli.progress import stopping_on_signals
from runner.console import columns, printable, say
from runner.exporting import calls, choosing, readme
from runner.exporting.package import Exported, check_place, write_package
from runner.isolation import Child
from runner.measuring.torch_reference import TorchReference, require_pytorch
from runner.upload import delivery
from runner.upload.client import Client
from zoo.catalog import KernelFolder
from zoo.errors import InputError
from zoo.problems.reference import Reference

_CHOICES_SHOWN = 30


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--kernel", metavar="GLOB", required=True, help="a kernel, or a quoted glob")
    add("--into", metavar="DIR", required=True, help="the package; out/fast_ops gives fast_ops")
    add("--device", metavar="MODEL", help="a device model, cpu or cuda (default: every model)")
    add("--branch", metavar="B", default="", help="count this branch's runs too")
    add("--any-account", action="store_true", help="take others' entries that are not verified")
    delivery.add_server(parser, "whose boards choose the winners (default: ZOO_SERVER)")
    selection.add_timeout(parser, "the deadline for making a case's inputs")


def run(options: Namespace) -> int:
    into = Path(options.into).expanduser().resolve()
    check_place(into)
    kernels, exported = selection.kernels(options), []
    with (
        stopping_on_signals() as cancel,
        Child("reference", cancel) as child,
        delivery.named_server(options).connect() as (client, public_url),
    ):
        devices = choosing.device_names(client, options.device)
        for kernel in kernels:
            try:
                exported.append(_export(kernel, devices, client, child, options))
            except InputError as error:
                say(f"Left out: {kernel.name}, since {error}")
    if not exported:
        raise InputError("no kernel could be exported")
    write_package(into, exported, readme.readme(into.name, exported, public_url))
    print(printable("\n".join(_summary(into, exported))))
    return FINE if len(exported) == len(kernels) else FAILED


def _export(
    kernel: KernelFolder, devices: Sequence[str], client: Client, child: Child, options: Namespace
) -> Exported:
    if kernel.program or (kernel.torch and kernel.torch.is_task):
        raise InputError("it brings its own harness, and is no function of tensors")
    if kernel.torch:
        require_pytorch("its reference is written in PyTorch")
    reference = (
        TorchReference(kernel, child, options.timeout) if kernel.torch else Reference(kernel)
    )
    boards = list(choosing.read_boards(client, kernel, devices, options.branch))
    table, found = calls.describe(kernel, reference, any(map(choosing.has_gains, boards)))
    chooser = choosing.Chooser(client, kernel, options.any_account)
    choices = [each for board in boards for call in found for each in chooser.choose(board, call)]
    for entry, why in chooser.passed_over.items():
        say(f"{kernel.name}: {entry} is passed over: {why}")
    if not choices:
        why = "" if chooser.passed_over else f": {choosing.why_no_gain(boards)}"
        say(f"{kernel.name} has only its reference{why}")
    return Exported(kernel, table, choices)


def _summary(into: Path, exported: Sequence[Exported]) -> list[str]:
    rows = [[each.kernel.name, *readme.row(c, 1)[:5]] for each in exported for c in each.choices]
    titles = ["kernel", "case", "device", "winner", "account", "gain"]
    table = [*columns([titles, *rows[:_CHOICES_SHOWN]], "<<<<<>")] if rows else []
    table += [f"and {len(rows) - _CHOICES_SHOWN} more"] * (len(rows) > _CHOICES_SHOWN)
    cases = sum(len(each.kernel.cases) for each in exported)
    won = cases - sum(len(each.cases_without_winner) for each in exported)
    if any(c.run.device.kind == "cpu" for each in exported for c in each.choices):
        table.append("On a CPU, these gains hold for one thread. With more, PyTorch may be faster.")
    return [*table, f"Wrote {into}, with a winner for {won} of {cases} cases. See its README.md."]
