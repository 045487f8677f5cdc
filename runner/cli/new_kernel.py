"""Write a small kernel folder that passes as it is, to be edited into a kernel of your own."""

import os
import shlex
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from runner.cli.command import FINE
from runner.console import printable
from zoo.catalog import KERNEL_NAME, kernel_paths
from zoo.errors import InputError, excerpt
from zoo.program import program_here

MAX_NAME_LENGTH = 100

_TEMPLATE = Path(__file__).resolve().parents[1] / "kernel_template"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the kernel's name, and its folder's")
    parser.add_argument(
        "--into", metavar="DIR", default=".", help="where its folder goes (default: here)"
    )


def run(options: Namespace) -> int:
    try:
        parent = Path(options.into).expanduser().resolve()
    except RuntimeError as error:
        raise InputError(f"--into {excerpt(options.into)}: {error}") from None
    folder = create(options.name, parent)
    print(printable(_next_steps(folder)))
    return FINE


def create(name: str, parent: Path) -> Path:
    """The new folder. It appears whole or not at all, and replaces nothing."""
    _check(name, parent)
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".new-kernel-") as staging:
        for source in _TEMPLATE.rglob("*"):
            if source.is_file() and "__pycache__" not in source.parts:
                target = Path(staging, name, source.relative_to(_TEMPLATE))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(source.read_bytes().replace(b"KERNEL_NAME", name.encode()))
        return Path(staging, name).rename(parent / name)


def _check(name: str, parent: Path) -> None:
    if not KERNEL_NAME.fullmatch(name) or name[0] in ".-" or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f'"{excerpt(name)}" cannot name a kernel: use at most {MAX_NAME_LENGTH} letters, '
            "digits and . _ -, and do not start with . or -"
        )
    if existing := kernel_paths().get(name):
        raise InputError(f'there is a kernel "{name}" already, in {existing}; choose another name')
    if os.path.lexists(parent / name):
        raise InputError(f"{parent / name} exists already; choose another name or --into")
    if parent.exists() and not parent.is_dir():
        raise InputError(f"{parent} is not a folder")
    if os.pathsep in str(parent):
        raise InputError(f'{parent} cannot go on ZOO_KERNEL_PATH, as it holds a "{os.pathsep}"')


def _next_steps(folder: Path) -> str:
    program = program_here()
    commands = [
        f"{program} run_benchmarks --kernel {folder.name} --device emulated",
        f"{program} audit_cases --kernel {folder.name}",
        f"{program} run_benchmarks --kernel {folder.name} --no-upload",
    ]
    if folder.name not in kernel_paths():
        roots = os.pathsep.join(filter(None, [str(folder.parent), os.getenv("ZOO_KERNEL_PATH")]))
        commands.insert(0, f"export ZOO_KERNEL_PATH={shlex.quote(roots)}")
    return "\n".join(
        [
            f"Created {folder}. It computes out = alpha * x + y. Try it:",
            "",
            *(f"  {command}" for command in commands),
            "",
            "Then make it yours: reference.py, cases.json, implementations/ and mutants/.",
            "Once the cases are settled, leave out --no-upload to give it a board.",
        ]
    )
