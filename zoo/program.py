"""What to call this program in a command that is offered to be pasted."""

import shlex
import sys
from pathlib import Path


def program_name() -> str:
    """A checkout has no `kernel-zoo` on PATH. This names no folder, so pages may show it."""
    return "./manage.py" if Path(sys.argv[0]).name == "manage.py" else "kernel-zoo"


def program_here() -> str:
    """The same, for the terminal that started this process, wherever that stands."""
    script = Path(sys.argv[0])
    is_elsewhere = script.name == "manage.py" and script.parent != Path()
    return shlex.quote(str(script)) if is_elsewhere else program_name()
