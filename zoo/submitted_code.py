"""The files that an author sends to be run. The command, the server and the worker check them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from zoo.errors import InputError, Problem, excerpt, refuse, some_of
from zoo.solution_files import SOLUTION_SUFFIX, parse_solution
from zoo.sources import CPP_SUFFIXES, CUDA_SUFFIX, NATIVE_SUFFIXES, needs_gpu
from zoo.text import visible

MAX_SOURCE_BYTES = 2**20
MAX_FILES = 100
MAX_NAME_LENGTH = 200
ENTRY_SUFFIXES = (*NATIVE_SUFFIXES, ".py", SOLUTION_SUFFIX)

_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
_IMPORTS_CUPY = re.compile(r"^(?:import|from)[ \t]+cupy\b", re.MULTILINE)


@dataclass(frozen=True)
class SubmittedCode:
    # File name to text.
    source: Mapping[str, str]
    entry: str
    # Of its entry on the board.
    name: str

    @property
    def needs(self) -> Literal["cpu", "cuda"] | None:
        """The kind of device, where the code leaves no choice."""
        suffix = PurePosixPath(self.entry).suffix
        if suffix in CPP_SUFFIXES:
            return "cpu"
        is_cuda = suffix == CUDA_SUFFIX or _IMPORTS_CUPY.search(self.source[self.entry])
        return "cuda" if is_cuda else None

    @property
    def is_for_gpu(self) -> bool:
        """As far as its text tells. It may still have a way to run on the CPU."""
        if self.entry.endswith(SOLUTION_SUFFIX):
            path = PurePosixPath(self.entry)
            return needs_gpu(
                parse_solution(self.source[self.entry].encode(), path).sources.values()
            )
        return needs_gpu(self.source.values())


def accept(source: Mapping[str, str], entry: str = "", name: str = "") -> SubmittedCode:
    """A lone file needs no `entry`, and `name` defaults to what `run_benchmarks` would call it."""
    if not 0 < len(source) <= MAX_FILES:
        raise InputError(Problem("source", f"must hold 1 to {MAX_FILES} files"))
    refuse(Problem("source", fault) for fault in _faults(source))
    # So that the same file is the same submission, whether it is sent or pasted.
    source = {n: source[n].removeprefix("\ufeff").replace("\r\n", "\n") for n in sorted(source)}
    if (size := sum(len(text.encode()) for text in source.values())) > MAX_SOURCE_BYTES:
        message = f"is {size:,} bytes, which is over the limit of 1 MiB ({MAX_SOURCE_BYTES:,})"
        raise InputError(Problem("source", message))
    entry = _entry(source, entry)
    if entry.endswith(SOLUTION_SUFFIX):
        own_name = parse_solution(source[entry].encode(), PurePosixPath(entry)).name
    else:
        own_name = PurePosixPath(entry).stem
    name = visible(name or own_name)
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InputError(Problem("name", f"must be one line of 1 to {MAX_NAME_LENGTH} characters"))
    return SubmittedCode(source, entry, name)


def main_file(source: Mapping[str, str], implementation: str, source_file: str) -> str | None:
    """The one that was run, of the files in a result document."""
    if source_file.endswith(SOLUTION_SUFFIX):
        return None  # A solution's files are not the solution.
    runnable = [file for file in source if file.endswith((".py", *NATIVE_SUFFIXES))]
    likely = [file for file in runnable if file == PurePosixPath(source_file).name]
    likely += [file for file in runnable if PurePosixPath(file).stem == implementation]
    # The runner lists the main file first, and a Python file may launch a .cu of its own name.
    return next(iter(likely or runnable), None)


def _faults(source: Mapping[str, str]) -> Iterator[str]:
    for name, text in source.items():
        is_plain = name.isprintable() and not set('\\"') & set(name)
        if not is_plain or {"", ".", ".."} & set(name.split("/")):
            yield f'"{excerpt(name)}" is not a file name like my.cu or include/my.h'
        elif len(name.encode()) > MAX_NAME_LENGTH:
            yield f'the name "{excerpt(name)}" is longer than {MAX_NAME_LENGTH} bytes'
        elif any(other.startswith(f"{name}/") for other in source):
            yield f'"{excerpt(name)}" is both a file and a folder'
        elif _NOT_TEXT.search(text):
            yield f"{excerpt(name)} is not text; send source code, and not what is built from it"


def _entry(source: Mapping[str, str], entry: str) -> str:
    runnable = [name for name in source if PurePosixPath(name).suffix in ENTRY_SUFFIXES]
    if not entry and len(runnable) > 1:
        raise InputError(Problem("entry", f"must say which of {some_of(runnable)} to run"))
    entry = entry or next(iter(runnable or source))
    if entry not in source:
        raise InputError(Problem("entry", f'"{excerpt(entry)}" is not among {some_of([*source])}'))
    if entry not in runnable:
        message = f"{excerpt(entry)} is not a .cu, .cpp or .py file, or a .json solution"
        raise InputError(Problem("entry", message))
    if not source[entry].strip():
        raise InputError(Problem("entry", f"{excerpt(entry)} is empty"))
    return entry
