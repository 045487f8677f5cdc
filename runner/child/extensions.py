"""Where and how PyTorch builds an implementation's extensions, as with `load_inline`.

PyTorch names the folder after the extension alone, and many solutions call theirs the same.
Its lock is a plain file, which a killed build leaves behind for the next to wait on for ever. So
each implementation gets a folder of its own, and the lock is one that ends with its process.
"""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from runner.devices.emulated.build import cache_dir
from zoo.errors import InputError
from zoo.sources import NATIVE_SUFFIXES, read_implementation


class FileBaton:
    """In place of PyTorch's. Each holder builds in turn, and ninja skips what is built already."""

    def __init__(self, lock_file_path: str, *_: object, **__: object) -> None:
        self._path = Path(lock_file_path).with_suffix(".flock")

    def try_acquire(self) -> bool:
        self._file = self._path.open("a")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        return True

    def wait(self) -> None:
        """`try_acquire` has waited already."""

    def release(self) -> None:
        self._file.close()


def set_up(path: Path) -> None:
    """It imports no PyTorch, which most implementations never do."""
    if path.suffix in NATIVE_SUFFIXES:
        return
    root = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cache_dir() / "extensions")
    # Loading the file says better what is wrong with it.
    with suppress(InputError, OSError):
        source_hash = read_implementation("", path).source_hash or ""
        folder = f"{source_hash[:24]}-{sys.implementation.cache_tag}"
        os.environ["TORCH_EXTENSIONS_DIR"] = str(root / folder)
    module = sys.modules["torch.utils.file_baton"] = ModuleType("torch.utils.file_baton")
    vars(module)["FileBaton"] = FileBaton
    # pip puts ninja beside the interpreter, which is not on the path of an inactive environment.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
