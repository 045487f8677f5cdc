"""The command line of bubblewrap."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.sandbox.limits import SCRATCH_FOLDERS
from zoo.errors import InputError

MISSING = "bubblewrap is not installed; on Debian or Ubuntu, run apt install bubblewrap"

_NAMESPACES = ("ipc", "pid", "net", "uts", "cgroup-try")


def command(readable: Sequence[Path], hidden: Sequence[Path], nodes: Sequence[Path]) -> list[str]:
    """To put before a program. It sees `readable`, less what lies in `hidden` below one of them."""
    if not (program := shutil.which("bwrap")):
        raise InputError(MISSING)
    words = [program, "--die-with-parent", "--new-session", "--hostname", "sandbox"]
    words += [f"--unshare-{name}" for name in _NAMESPACES]
    if os.geteuid() == 0:
        # So that the child can become another user.
        words += ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    else:
        words += ["--unshare-user"]
    words += ["--proc", "/proc", "--dev", "/dev"]
    # WSL2's driver is mounted below /usr, and a bind takes such mounts along.
    for node in nodes:
        words += ["--dev-bind-try", str(node), str(node)]
    for folder in SCRATCH_FOLDERS:
        words += ["--perms", "1777", "--tmpfs", folder]
    covers = [str(place) for place in _aliases(hidden, readable)]
    # Outer places first, so that a virtual environment shows through a hidden home.
    for place in sorted({*map(str, readable), *covers}, key=lambda name: name.count("/")):
        # bubblewrap would keep the folders on the way there from any other user.
        words += ["--dir", str(Path(place).parent)]
        words += ["--tmpfs", place] if place in covers else ["--ro-bind", place, place]
    for place in (*covers, "/dev", "/"):
        words += ["--remount-ro", place]
    return [*words, "--chdir", "/tmp", "--"]


def _aliases(hidden: Sequence[Path], readable: Sequence[Path]) -> Iterator[Path]:
    """Each name under which a hidden folder would show."""
    # Path.is_dir would raise for a home that systemd keeps from the worker.
    for secret in (path.resolve() for path in filter(os.path.isdir, hidden)):
        for shown in readable:
            if secret.is_relative_to(shown.resolve()):
                yield shown / secret.relative_to(shown.resolve())
