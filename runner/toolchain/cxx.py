"""The host's C++ compiler, which builds C++ solutions and all that the emulator runs."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from runner.reasons import CaseFailure, Reason
from runner.toolchain.cache import cache_dir

# nvcc's default comes first, since C++20 has names of its own, such as lerp.
STANDARDS = ("17", "20")
# Only what the entry points reach is linked, so a `main` may call functions of other files.
SECTION_FLAGS = ("-fvisibility=hidden", "-ffunction-sections", "-fdata-sections")
LINK_FLAGS = ("-Wl,--gc-sections", "-Wl,--no-undefined")


def find_compiler() -> list[str] | None:
    chosen = shlex.split(os.environ.get("CXX", ""))
    candidates = [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]
    return next((command for command in candidates if shutil.which(command[0])), None)


def run_compiler(arguments: Sequence[str], folder: Path) -> subprocess.CompletedProcess[str]:
    compiler = find_compiler()
    if compiler is None:
        why = "no C++ compiler was found; install g++ or clang++, or set CXX"
        raise CaseFailure(Reason.UNAVAILABLE, why)
    return subprocess.run(
        [*compiler, *arguments],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


@cache
def compiler_version() -> str:
    return run_compiler(["--version"], Path("/")).stdout.partition("\n")[0]


def cached_path(*parts: str) -> Path:
    key = "\0".join([compiler_version(), platform.machine(), *parts])
    return cache_dir() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
