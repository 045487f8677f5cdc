"""Keeping a long-running process beside this one: a device's worker, or the server's chores."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

_PARENT_VARIABLE = "ZOO_SUPERVISOR_PID"
_RESTART_PAUSE_S = 5.0
_ROOT = Path(__file__).resolve().parents[1]


class SupervisedProcess:
    """`python -m module`, which must stop by itself once `is_orphan()`."""

    def __init__(
        self, module: str, arguments: Sequence[str] = (), variables: Mapping[str, str] = {}
    ) -> None:
        self._command, self._variables = [sys.executable, "-P", "-m", module, *arguments], variables
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    @property
    def status(self) -> int | None:
        """None unless it has ended. A negative one is a signal's number."""
        return self._process.poll() if self._process else None

    def keep_alive(self) -> bool:
        """Start it if it is not running, unless it has only just started. True if this did."""
        if (self._process and self.status is None) or time.monotonic() < self._next_start:
            return False
        self._next_start = time.monotonic() + _RESTART_PAUSE_S
        env = {**os.environ, **self._variables, _PARENT_VARIABLE: str(os.getpid())}
        if (_ROOT / "manage.py").exists():
            # A checkout need not be installed.
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(_ROOT)]))
        # In a group of its own, so that Ctrl-C reaches only the supervisor, which then stops it.
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, env=env, process_group=0
        )
        return True

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def wait(self) -> None:
        if self._process:
            self._process.wait()

    def stop(self) -> None:
        self.terminate()
        self.wait()


def is_orphan() -> bool:
    """Whether a supervisor started this process, and is gone."""
    return os.environ.get(_PARENT_VARIABLE) not in (None, str(os.getppid()))
