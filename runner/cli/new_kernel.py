"""Write a small kernel folder that passes as it is, to be edited into a kernel of your own."""

import os
import shlex
import tempfile
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from runner.cli.command import FINE
from runner.console import printable, say
from runner.measuring.torch_reference import NO_PYTORCH
from zoo.catalog import MAX_NAME_LENGTH, kernel_paths, suits_a_new_kernel
from zoo.errors import InputError, excerpt
from zoo.paths import program_here

_TEMPLATE = Path(__file__).resolve().parents[1] / "kernel_template"
_TORCH_TEMPLATE = _TEMPLATE.with_name("torch_template")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the kernel's name, and its folder's")
    parser.add_argument(
        "--into", metavar="DIR", default=".", help="where its folder goes (default: here)"
    )
    parser.add_argument("--torch", action="store_true", help="with a reference in PyTorch")


def run(options: Namespace) -> int:
    try:
        parent = Path(options.into).expanduser().resolve()
    except RuntimeError as error:
        raise InputError(f"--into {excerpt(options.into)}: {error}") from None
    folder = create(options.name, parent, in_torch=options.torch)
    print(printable(_next_steps(folder, options.torch)))
    if options.torch and find_spec("torch") is None:
        say(f"warning: {NO_PYTORCH}")
    return FINE


def create(name: str, parent: Path, *, in_torch: bool = False) -> Path:
    """The new folder. It appears whole or not at all, and replaces nothing."""
    _check(name, parent)
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".new-kernel-") as staging:
        for relative, source in _template_files(in_torch).items():
            target = Path(staging, name, relative)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes().replace(b"KERNEL_NAME", name.encode()))
        return Path(staging, name).rename(parent / name)


def _template_files(in_torch: bool) -> dict[Path, Path]:
    template = _TORCH_TEMPLATE if in_torch else _TEMPLATE
    files = [f for f in template.rglob("*") if f.is_file() and "__pycache__" not in f.parts]
    return {file.relative_to(template): file for file in files}


def check_name(name: str) -> None:
    if not suits_a_new_kernel(name):
        raise InputError(
            f'"{excerpt(name)}" cannot name a kernel: use at most {MAX_NAME_LENGTH} letters, '
            "digits and . _ -, and do not start with . or -"
        )


def _check(name: str, parent: Path) -> None:
    check_name(name)
    if existing := kernel_paths().get(name):
        raise InputError(f'there is a kernel "{name}" already, in {existing}; choose another name')
    if os.path.lexists(parent / name):
        raise InputError(f"{parent / name} exists already; choose another name or --into")
    if parent.exists() and not parent.is_dir():
        raise InputError(f"{parent} is not a folder")
    if os.pathsep in str(parent):
        raise InputError(f'{parent} cannot go on ZOO_KERNEL_PATH, as it holds a "{os.pathsep}"')


def export_line(parent: Path) -> list[str]:
    """The command that puts the folder on ZOO_KERNEL_PATH, unless it is there."""
    if any(parent in (path, path.parent) for path in kernel_paths().values()):
        return []
    roots = os.pathsep.join(filter(None, [str(parent), os.getenv("ZOO_KERNEL_PATH")]))
    return [f"export ZOO_KERNEL_PATH={shlex.quote(roots)}"]


def _next_steps(folder: Path, in_torch: bool) -> str:
    program = program_here()
    commands = [
        f"{program} run_benchmarks --kernel {folder.name} --device emulated",
        f"{program} audit_cases --kernel {folder.name}",
        f"{program} run_benchmarks --kernel {folder.name} --no-upload",
    ]
    what, files = "out = alpha * x + y", "reference.py, cases.json, implementations/ and mutants/"
    if in_torch:
        example = f"--implementation eager --implementation {shlex.quote(f'{folder}/example.py')}"
        commands = [commands[1], f"{commands[2]} {example}"]
        what, files = "RMSNorm, forward and backward", "edit problem.py, and the cases follow"
    return "\n".join(
        [
            f"Created {folder}. It computes {what}. Try it:",
            "",
            *(f"  {command}" for command in (*export_line(folder.parent), *commands)),
            "",
            f"Then make it yours: {files}.",
            "Once the cases are settled, leave out --no-upload to give it a board.",
        ]
    )
