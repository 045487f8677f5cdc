"""Which file in a folder of solutions is for which kernel."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from runner.console import printable
from runner.measuring.process import Entrant
from zoo.catalog import KernelFolder
from zoo.errors import InputError
from zoo.solution_files import SOLUTION_SUFFIX, is_solution, read_solution
from zoo.sources import NATIVE_SUFFIXES, entry_point
from zoo.text import natural_key, read_file

# 23.py, 23_Softmax.py, problem_23.py, level1_23.py, level_1_problem_23_sample_0_kernel.py
_NUMBER = re.compile(r"(?:problem[_ -]?|^(?:level[_ -]?\d+[_ -]+)?p?)(\d+)(?![\da-z])", re.I)
_LEVEL = re.compile(r"level[_ -]?(\d+)", re.IGNORECASE)
_SAMPLE = re.compile(r"sample[_ -]?(\d+)", re.IGNORECASE)
_ENTRY = re.compile(rb"(?m)^(class ModelNew|ModelNew\b|def (prepare|optimize|run)\b)")


@dataclass
class Matches:
    # By the kernel's name.
    entrants: dict[str, list[Entrant]] = field(default_factory=dict)
    # Solutions that are for none of the kernels.
    unmatched: list[Path] = field(default_factory=list)


def match_solutions(folder: Path, kernels: Sequence[KernelFolder]) -> Matches:
    """All are entered under the folder's name, so that they stand together across the kernels."""
    root, matches = folder.resolve(), Matches()
    files: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(_files_in(root), key=lambda file: natural_key(str(file))):
        found = _kernels_for(file, root, kernels)
        if len(found) > 1:
            raise InputError(
                f"{file} could be for {found[0].name} or {found[1].name}; narrow --kernel, or put "
                "the level in the name of the file or its folder"
            )
        (files[found[0].name] if found else matches.unmatched).append(file)
    for kernel, own in files.items():
        # An answer that was cut short is still an attempt, but a helper beside a solution is none.
        own = [file for file in own if _has_entry(file)] or own[:1]
        names = _names(printable(root.name), own)
        matches.entrants[kernel] = [
            Entrant(n, f, required=True) for n, f in zip(names, own, strict=True)
        ]
    matches.unmatched = list(filter(_has_entry, matches.unmatched))
    return matches


def _files_in(root: Path) -> Iterator[Path]:
    for file in root.rglob("*"):
        if file.is_file() and not any(p[0] in "._" for p in file.relative_to(root).parts):
            is_code = file.suffix in (".py", *NATIVE_SUFFIXES)
            # Those beside a definition are a copy of what its .json files hold.
            if is_solution(file) or (is_code and not file.with_name("definition.json").exists()):
                yield file


def _has_entry(file: Path) -> bool:
    if file.suffix in NATIVE_SUFFIXES:
        return entry_point(file) is not None
    return file.suffix == SOLUTION_SUFFIX or bool(_ENTRY.search(read_file(file)))


def _kernels_for(file: Path, root: Path, kernels: Sequence[KernelFolder]) -> list[KernelFolder]:
    """By its own name, and then by those of the folders that it lies in."""
    folders = file.relative_to(root).parts[:-1]
    labels = [file.stem, *reversed(folders)]
    if file.suffix == SOLUTION_SUFFIX:
        # The run says what is wrong with it.
        with suppress(InputError):
            labels.insert(0, read_solution(file).definition)
    level = next(filter(None, map(_LEVEL.search, [file.stem, *reversed(folders), root.name])), None)
    of_level = [k for k in kernels if not level or _level_of(k) in (None, int(level[1]))]
    for label in filter(None, labels):
        if found := [k for k in kernels if k.name == label]:
            return found
        if found := [k for k in of_level if label.lower() == _source_of(k).lower()]:
            return found
        if number := _NUMBER.search(label):
            return [k for k in of_level if _number_of(k) == int(number[1])]
    return []


def _source_of(kernel: KernelFolder) -> str:
    source = kernel.torch.source if kernel.torch else ""
    return Path(source).stem if source.endswith(".py") else source


def _level_of(kernel: KernelFolder) -> int | None:
    found = _LEVEL.match(kernel.torch.source) if kernel.torch else None
    return int(found[1]) if found else None


def _number_of(kernel: KernelFolder) -> int | None:
    return int(found[0]) if (found := re.match(r"\d+", _source_of(kernel))) else None


def _names(name: str, files: Sequence[Path]) -> list[str]:
    """Sample 0, or a kernel's only file, has the plain name."""
    samples = [_SAMPLE.search(file.stem) for file in files]
    endings = [f"-sample_{int(s[1])}" if s and int(s[1]) else "" for s in samples]
    if len(set(endings)) < len(files):
        endings = [f"-{printable(file.stem)}" for file in files]
    if len(set(endings)) < len(files):
        endings = [f"-{number}" for number in range(1, len(files) + 1)]
    return [name + ending for ending in endings]
