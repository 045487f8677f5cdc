"""Where the project's own files and the user's data live."""

import os
import sys
from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parent


def resource_dir(name: Literal["schemas", "static", "templates"]) -> Path:
    """A wheel holds these inside the package, a checkout beside it."""
    packaged = _PACKAGE / "_data" / name
    return packaged if packaged.is_dir() else _PACKAGE.parent / name


def data_dir() -> Path:
    """The folder for the SQLite file, the secret key and results that await upload."""
    if chosen := os.environ.get("ZOO_DATA_DIR"):
        return Path(chosen).expanduser().resolve()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support" / "kernel-zoo"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "kernel-zoo"
