"""Commands that pages offer to be pasted into a shell."""

import os
import shlex
from collections.abc import Collection, Iterable

from zoo.catalog import suits_a_new_kernel
from zoo.paths import program_name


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
