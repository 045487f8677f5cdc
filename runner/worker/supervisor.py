"""A worker process for each of several devices, so that none can take another down."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.cli.command import FAULT, FINE
from runner.cli.progress import stopping_on_signals
from runner.console import say
from zoo.fleet import PARENT_VARIABLE

_LOOK_EVERY_S = 1.0
_ROOT = Path(__file__).resolve().parents[2]


def supervise(commands: Mapping[str, Sequence[str]]) -> int:
    """Until a signal comes, or no worker is left. One that a signal kills is started again."""
    running: dict[str, subprocess.Popen[bytes]] = {}
    with stopping_on_signals() as stop:
        try:
            for label, command in commands.items():
                running[label] = _start(command)
            _watch(running, commands, stop)
        finally:
            for process in running.values():
                process.send_signal(signal.SIGTERM)
            for process in running.values():
                process.wait()
    return FINE if stop.is_set() else FAULT


def is_orphan() -> bool:
    return os.environ.get(PARENT_VARIABLE) not in (None, str(os.getppid()))


def _watch(
    running: dict[str, subprocess.Popen[bytes]],
    commands: Mapping[str, Sequence[str]],
    stop: threading.Event,
) -> None:
    while running and not stop.is_set():
        # Not stop.wait, whose lock the signal's handler needs.
        time.sleep(_LOOK_EVERY_S)
        for label, process in list(running.items()):
            if (status := process.poll()) is None:
                continue
            if status < 0:
                say(f"warning: the worker for {label} died of signal {-status}; starting another")
                running[label] = _start(commands[label])
            else:
                say(f"The worker for {label} has stopped, with status {status}.")
                del running[label]


def _start(command: Sequence[str]) -> subprocess.Popen[bytes]:
    env = {**os.environ, PARENT_VARIABLE: str(os.getpid())}
    if (_ROOT / "manage.py").exists():
        # A checkout need not be installed.
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(_ROOT)]))
    # In a group of its own, or Ctrl-C would reach it twice, which means "stop at once".
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=env, process_group=0)
