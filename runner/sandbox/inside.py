"""The first steps of a sandboxed child, before any submitted code is loaded."""

import json
import os
import resource
import threading
from contextlib import suppress
from pathlib import Path

from runner.sandbox import seccomp

# Where the submitted files lie in the sandbox.
SOURCE_FOLDER = Path("/tmp/submitted")

_OPEN_FILES = 1024
_is_inside = threading.Event()


def enter(transfer_fd: int) -> None:
    """The parent has left its orders in the transfer file. See Sandbox.orders."""
    orders = json.loads(os.pread(transfer_fd, os.fstat(transfer_fd).st_size, 0))
    if orders["user"] is not None:
        # Root owns the system's files even without privileges, and has no limit on processes.
        os.setgroups([])
        os.setgid(orders["user"])
        os.setuid(orders["user"])
    limits = {
        resource.RLIMIT_NPROC: orders["processes"],
        resource.RLIMIT_FSIZE: orders["file_bytes"],
        resource.RLIMIT_NOFILE: _OPEN_FILES,
    }
    for kind, most in limits.items():
        hard = resource.getrlimit(kind)[1]
        most = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(kind, (most, most))
    for name, text in orders["source"].items():
        (SOURCE_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (SOURCE_FOLDER / name).write_text(text, "utf-8")
    # So that one signal stops it with all that it starts. A session's leader leads a group already.
    with suppress(PermissionError):
        os.setpgid(0, 0)
    _is_inside.set()
    os.chdir(SOURCE_FOLDER if orders["source"] else "/")


def confine() -> None:
    """Last before any code is loaded, so that a GPU's driver can start as it likes."""
    if _is_inside.is_set():
        seccomp.install()
