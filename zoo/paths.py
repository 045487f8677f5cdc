"""Where the project's own files and the user's data live, and how its command is called."""

import os
import shlex
import sys
from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parent
# They still work, but are no part of our commands' help.
DJANGO_FLAGS = {
    *("--version", "--verbosity", "--settings", "--pythonpath"),
    *("--traceback", "--no-color", "--force-color"),
}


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


def program_name() -> str:
    """A checkout has no `kernel-zoo` on PATH. This names no folder, so pages may show it."""
    return "./manage.py" if Path(sys.argv[0]).name == "manage.py" else "kernel-zoo"


def program_here() -> str:
    """The same, for the terminal that started this process, wherever that stands."""
    script = Path(sys.argv[0])
    is_elsewhere = script.name == "manage.py" and script.parent != Path()
    return shlex.quote(str(script)) if is_elsewhere else program_name()
