"""The user's side of an evaluation: a client of one process, which holds the runner.

That process has its own signals, streams and modules. So nothing here depends on a main guard, the
main thread, a real stderr or what the user has imported.
"""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

File = str | os.PathLike[str]

# Our packages come first, and only while they are found.
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import kernel_zoo, leaderboard, runner, zoo; "
    "del sys.path[0]; from {} import main; main()"
)
_POLL_S = 0.05
_PATIENCE_S = 10


class Error(Exception):
    """Nothing can be done so: the kernel is unknown, say, or the server cannot be reached."""


class Cancelled(Error):
    """The call's `cancel` was set, or its Evaluator was closed."""


@dataclass(frozen=True)
class Case:
    case: str
    status: Literal["passed", "failed", "skipped", "not_accepted", "unchecked"]
    time_s: float | None
    baseline_time_s: float | None
    peak_bytes: int | None


@dataclass(frozen=True)
class Report:
    implementation: str
    kernel: str
    device: str
    status: Literal["passed", "failed", "unavailable"]
    summary: str
    error: str | None
    time_s: float | None
    speedup: float | None
    versus_baseline: Literal["faster", "slower", "within_noise"] | None
    case_count: int
    # As many as fit: the failed ones first, then those furthest behind the baseline.
    cases: list[Case]

    def to_json(self) -> str:
        """At most 4,096 bytes, as `run_benchmarks --json` prints it."""
        return json.dumps(asdict(self))


class Evaluator:
    """Judges one candidate after another. Calls from several threads take turns.

    A bad candidate gives a report, and a bad setting raises Error.
    """

    def __init__(
        self,
        kernel: str,
        *,
        preset: str | None = None,
        check: bool = False,
        device: str = "auto",
        upload: bool = False,
        server: str | None = None,
        sandbox: bool = False,
        fail_fast: bool = False,
        timeout_s: float | None = None,
        build_timeout_s: float | None = None,
    ) -> None:
        self._settings = {
            "kernel": kernel,
            "preset": preset,
            "check": check,
            "device": device,
            "upload": upload,
            "server": server,
            "sandbox": sandbox,
            "fail_fast": fail_fast,
            "timeout_s": timeout_s,
            "build_timeout_s": build_timeout_s,
        }
        self._turn = threading.Lock()
        self._process = _Process()
        self._process.ask(self._settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End its processes. A later call starts new ones."""
        self._process.close()

    def evaluate(
        self,
        path: File | None = None,
        *,
        source: str | None = None,
        name: str | None = None,
        on_progress: Callable[[int, int, str], object] | None = None,
        on_note: Callable[[str], object] | None = None,
        cancel: threading.Event | None = None,
    ) -> Report:
        """A file or one of the kernel's own implementations; or `source`, as the file `name`.

        `on_progress` gets the cases done, their total and the case that begins. `on_note` gets
        warnings and what the code printed. Both are called in this thread.
        """
        if (path is None) == (source is None) or (source is None) != (name is None):
            raise TypeError('give a path, or else source=... and name="mine.py"')
        candidate = {"name": name if path is None else _located(path), "source": source}
        return self._evaluate(candidate, {"progress": on_progress, "note": on_note}, cancel)

    def evaluate_many(self, paths: Iterable[File]) -> list[Report]:
        """A report for each file, in order."""
        if isinstance(paths, str):
            raise TypeError("give a list of paths, or call evaluate")
        return [self.evaluate(path) for path in paths]

    def _evaluate(
        self, request: object, listeners: Mapping[str, Any], cancel: threading.Event | None
    ) -> Report:
        while not self._turn.acquire(timeout=_POLL_S):
            _heed(cancel)
        try:
            if not self._process.is_usable:
                self._process = _Process()
                self._process.ask(self._settings, cancel=cancel)
            found = self._process.ask(request, listeners, cancel)
        finally:
            self._turn.release()
        return Report(**found | {"cases": [Case(**case) for case in found["cases"]]})


def evaluate(
    kernel: str,
    path: File | None = None,
    *,
    source: str | None = None,
    name: str | None = None,
    **settings: Any,
) -> Report:
    """Judge one candidate. The settings are those of Evaluator, which is quicker for several."""
    with Evaluator(kernel, **settings) as judge:
        return judge.evaluate(path, source=source, name=name)


def _located(path: File) -> str:
    """The working folder may have changed since the process started. A bare word is a name."""
    file = Path(path)
    return str(file.absolute() if file.suffix or len(file.parts) > 1 else file)


def _heed(cancel: threading.Event | None) -> None:
    if cancel and cancel.is_set():
        raise Cancelled("the evaluation was cancelled")


def python_command(module: str) -> list[str]:
    """It runs the `main` of one of our modules."""
    root = Path(__file__).resolve().parents[1]
    return [sys.executable, "-Pu", "-c", _START.format(module), str(root)]


class _Process:
    """It ends, with all that it started, once its socket is shut or its parent is gone."""

    def __init__(self) -> None:
        self._socket, far_end = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with far_end:
            self._popen = subprocess.Popen(
                python_command("kernel_zoo._process"),
                stdin=far_end.fileno(),
                stdout=self._log,
                stderr=self._log,
                # So that Ctrl-C reaches only the user's process, which then ends this one.
                start_new_session=True,
            )
        self._owner = os.getpid()
        self.close = weakref.finalize(self, _end, self._owner, self._popen, self._socket, self._log)

    @property
    def is_usable(self) -> bool:
        """A fork of the user's process needs one of its own."""
        return self.close.alive and self._owner == os.getpid() and self._popen.poll() is None

    def ask(
        self,
        request: object,
        listeners: Mapping[str, Any] = {},
        cancel: threading.Event | None = None,
    ) -> Any:
        """Whatever breaks into it ends the process, whose answer would else come to the next."""
        try:
            with suppress(OSError):
                self._socket.sendall(json.dumps(request).encode() + b"\n")
            while True:
                kind, *content = json.loads(self._read_line(cancel))
                if kind == "answer":
                    return content[0]
                if kind == "error":
                    raise Error(*content)
                if listener := listeners.get(kind):
                    listener(*content)
        except BaseException:
            self.close()
            raise

    def _read_line(self, cancel: threading.Event | None) -> bytes:
        line, poll = b"", select.poll()
        with suppress(OSError, ValueError):  # Another thread may close the socket.
            poll.register(self._socket, select.POLLIN)
            while not line.endswith(b"\n"):
                _heed(cancel)
                if poll.poll(_POLL_S * 1000):
                    if not (waiting := self._socket.recv(2**16, socket.MSG_PEEK)):
                        break
                    line += self._socket.recv(waiting.find(b"\n") + 1 or len(waiting))
        if not self.close.alive:
            raise Cancelled("the Evaluator was closed")
        if not line.endswith(b"\n"):
            self._log.seek(0)
            last_words = self._log.read()[-2000:].decode(errors="replace")
            raise Error(f"the runner's process ended with {self._popen.wait()}\n{last_words}")
        return line


def _end(owner: int, popen: subprocess.Popen[bytes], channel: socket.socket, log: Any) -> None:
    with channel, log:
        if owner == os.getpid():
            # Closing would not do, as a fork of this process may hold the socket too.
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
            with suppress(subprocess.TimeoutExpired):
                popen.wait(_PATIENCE_S)
            popen.kill()
            popen.wait()
