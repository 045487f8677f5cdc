"""Kernel folders as the server sees them: read again only when they change, never run."""

import hashlib
import logging
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from leaderboard.models import Kernel
from zoo import validation
from zoo.cases.case_file import tensor_paths
from zoo.catalog import KernelFolder, load_kernel
from zoo.derived import DERIVED
from zoo.errors import InputError, refuse
from zoo.text import read_file

_FILES = ("kernel.toml", "cases.json")
# These decide what kind of problem it is. The folder itself changes when a file is added.
_CODE_FILES = ("benchmark.py", "reference.py", "problem.py", DERIVED, ".")
# The stamp of such a folder begins with this.
_PROGRAM_STAMP = "program:"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Definition:
    folder: KernelFolder
    stamp: str


# By folder: the signature of its files, and their stamp. Far smaller than the definitions, so it
# can hold every folder.
_stamps: dict[Path, tuple[object, str | None]] = {}
# By folder: the files that its case file and its reference named when they were last read.
_named_files: dict[Path, list[str]] = {}


def has_reference(kernel: Kernel) -> bool:
    """If not, its cases and what it ranks by follow from uploads, even where it has a folder."""
    return kernel.defined and not kernel.stamp.startswith(_PROGRAM_STAMP)


def read_definition(path: Path) -> Definition | None:
    """None for a broken folder, which is logged once and leaves the stored kernel as it is."""
    return _read(path, _signature(path))


def read_stamp(path: Path) -> str | None:
    """That of the folder's definition."""
    signature = _signature(path)
    if path not in _stamps or _stamps[path][0] != signature:
        definition = _read(path, signature)
        _stamps[path] = signature, definition.stamp if definition else None
    return _stamps[path][1]


def _signature(folder: Path) -> tuple[tuple[int, int] | None, ...]:
    names = (*_FILES, *_CODE_FILES, *_named_files.get(folder, ()))
    return tuple(_file_signature(f"{folder}/{name}") for name in names)


def _file_signature(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116 - a Path would cost more than the call
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_size


@lru_cache(maxsize=512)
def _read(path: Path, signatures: object) -> Definition | None:
    try:
        folder = load_kernel(path)
        files = _FILES[:1] if folder.program else _FILES
        # Before the cases are checked, so that a file that arrives later is noticed.
        tensors = [] if folder.program else tensor_paths(folder.file("cases.json"))
        code = {str(file.relative_to(path)) for file in folder.problem.files(path)}
        _named_files[path] = [*tensors, *sorted(code.difference(_CODE_FILES))]
        hashes = [case.fingerprint for case in folder.cases]
        hashes += filter(None, [folder.problem_hash()])
        content = b"\0".join([" ".join(hashes).encode(), *(read_file(path / f) for f in files)])
        texts = [folder.title, folder.description, folder.set_name, folder.why_it_cannot_tell]
        refuse(validation.problems([*texts, folder.traced_device, dict(folder.baselines)]))
    except (InputError, OSError, RecursionError) as error:
        _log.warning("Ignoring the kernel folder %s until it is mended:\n%s", path, error)
        return None
    mark = _PROGRAM_STAMP if folder.program else ""
    return Definition(folder, f"{mark}{hashlib.sha256(content).hexdigest()}"[:32])
