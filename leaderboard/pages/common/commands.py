"""Commands that pages offer to be pasted into a shell."""

import os
import re
import shlex
from collections.abc import Collection, Iterable

from leaderboard.models import Kernel, Submission
from zoo.catalog import find_kernel, suits_a_new_kernel
from zoo.errors import InputError
from zoo.program import program_name
from zoo.results import DeviceKind
from zoo.sources import NATIVE_SUFFIXES


def run_kernel(kernel: str, case: str = "", preset: str = "") -> str:
    return _command("run_benchmarks", kernel=kernel, case=case, preset=preset)


def run_rest(kernel: str, device_kind: str) -> str:
    return _command("run_benchmarks", kernel=kernel, device=device_kind) + " --stale"


def run_implementation(kernel: str, implementation: str, device_kind: str, preset: str) -> str:
    options = {"implementation": implementation, "device": device_kind, "preset": preset}
    return _command("run_benchmarks", kernel=kernel, **options)


def submit(kernel: str, file: str) -> str:
    return f"{_command('submit', kernel=kernel)} {shlex.quote(file)} --wait"


def new_kernel(name: str) -> str | None:
    """None for a name that no folder can have."""
    if not suits_a_new_kernel(name):
        return None
    return shlex.join([program_name(), "new_kernel", name, "--into", "kernels"])


def glob_for(names: Collection[str], others: Iterable[str]) -> str | None:
    """A `--kernel` that takes in all of these folders, and none of the others."""
    prefix = os.path.commonprefix(list(names))  # noqa: RUF071 - they are no paths
    return None if any(other.startswith(prefix) for other in others) else f"{prefix}*"


def reproduce(submission: Submission, files: list[str]) -> str | None:
    """None where this installation cannot run it, or its name could not be pasted safely."""
    kernel, name = submission.kernel, submission.entry.implementation
    if not kernel.defined or not name.isprintable():
        return None
    kind = submission.entry.board.device.kind
    if not _is_in_folder(kernel, name, "cpu" if kind == "cpu" else "cuda"):
        own = [file for file in files if file in (name + s for s in (".py", *NATIVE_SUFFIXES))]
        if not own:
            return None
        name = own[0]
    run = _command("run_benchmarks", kernel=kernel.name, implementation=name, device=kind)
    # The runner adds this file to the source of a run that it tuned.
    run += " --tune" if "tunables.json" in files else ""
    if re.fullmatch(r"[0-9a-f]{7,64}", submission.commit_id) and not submission.dirty:
        return f"git checkout {submission.commit_id}\n{run}"
    return run


def _is_in_folder(kernel: Kernel, name: str, kind: DeviceKind) -> bool:
    try:
        return name in find_kernel(kernel.name).implementations(kind)
    except InputError:
        return False


def _command(name: str, **options: str) -> str:
    return shlex.join([program_name(), name, *flags(**options)])


def flags(**options: str) -> list[str]:
    """Those whose value is not empty."""
    words = []
    for option, value in options.items():
        # Joined to its flag, a value that starts with a dash is not taken for another flag.
        if value.startswith("-"):
            words.append(f"--{option}={value}")
        elif value:
            words += [f"--{option}", value]
    return words
