"""Where builds are kept. Each appears by a rename, so processes may build the same one at once."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path


def cache_dir() -> Path:
    default = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    folder = Path(os.environ.get("XDG_CACHE_HOME") or default) / "kernel-zoo" / "emulated"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return _private_cache()
    return folder if os.access(folder, os.W_OK) else _private_cache()


@contextmanager
def build_folder() -> Iterator[Path]:
    """A temporary one, from which a file can be renamed into the cache."""
    with tempfile.TemporaryDirectory(dir=cache_dir(), prefix="build-") as folder:
        yield Path(folder)


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    if not (folder := cache_dir() / name).exists():
        with build_folder() as staging:
            (draft := staging / name).mkdir()
            fill(draft)
            with suppress(OSError):  # Another process was quicker.
                draft.rename(folder)
    return folder


@cache
def _private_cache() -> Path:
    """For a user with no home folder to write to, as in many containers."""
    folder = tempfile.mkdtemp(prefix="kernel-zoo-emulated-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
