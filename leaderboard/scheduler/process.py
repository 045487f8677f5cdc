"""The process in which `serve` does its background work, away from requests and their memory."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

import django

from leaderboard.scheduler.periodic import keep_running_chores

_RESTART_PAUSE_S = 5.0


class KeptProcess:
    """One that `serve` starts again whenever it has ended."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str] = {}) -> None:
        self._command, self._variables = command, variables
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    @property
    def has_ended(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def keep_alive(self) -> None:
        is_down = self._process is None or self.has_ended
        if is_down and time.monotonic() >= self._next_start:
            self._next_start = time.monotonic() + _RESTART_PAUSE_S
            # It inherits the mask, which holds a Ctrl-C back until its imports are done.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                self._process = subprocess.Popen(
                    self._command, stdin=subprocess.DEVNULL, env={**os.environ, **self._variables}
                )
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()


class ChoreProcess(KeptProcess):
    """It stops at once: a chore's unfinished transaction is rolled back, and it is done again."""

    def __init__(self) -> None:
        super().__init__([sys.executable, "-P", "-m", __name__, str(os.getpid())])


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    django.setup()
    keep_running_chores(should_stop=lambda: os.getppid() != int(sys.argv[1]))
