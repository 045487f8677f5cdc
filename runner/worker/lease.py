"""Keeping hold of a job: heartbeats that carry its progress and its log."""

import threading
import time
from collections import deque
from typing import Any, Self

from runner.console import printable
from runner.plan import RunProgress
from runner.upload.client import ServerError
from runner.worker.device_worker import DeviceWorker
from zoo import fleet

# The longest that a cancelled job runs on, and that the page lags behind.
_LONGEST_PAUSE_S = 2.0


class Lease:
    """A thread beats for as long as this is entered. `cancel` is set when the run must stop."""

    def __init__(self, worker: DeviceWorker, job_id: int, claim: str) -> None:
        self.cancel = threading.Event()
        # Whether the job was cancelled or has gone to another worker.
        self.is_lost = False
        self._worker, self._job_id, self._claim = worker, job_id, claim
        self._progress = (0, 0)
        # While the server is down, only the newest lines are kept.
        self._unsent: deque[str] = deque(maxlen=fleet.MAX_LINES_A_REPORT)
        self._line_count = 0
        self._lock = threading.Lock()
        self._heard, self._left = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        self._thread.join()

    def log(self, text: str) -> None:
        with self._lock:
            for line in printable(fleet.hide_secrets(text)).split("\n"):
                self._unsent.append(line[: fleet.MAX_LINE_LENGTH])
                self._line_count += 1

    def note(self, text: str) -> None:
        """For the worker's own output as well."""
        self._worker.say(f"Job {self._job_id}: {text}")
        self.log(text)

    def advance(self, progress: RunProgress) -> None:
        self._progress = (progress.done, progress.total)
        if progress.case:
            self.log(f"[{progress.done + 1}/{progress.total}] {progress.stage} {progress.case}")

    def hand_in(self, document: bytes) -> bool:
        """The server stores it when the job ends. False if the run is cancelled first."""
        route = f"jobs/{self._job_id}/results/?claim={self._claim}"
        while not self.cancel.is_set():
            try:
                self._worker.client.request(route, document)
                return True
            except ServerError as error:
                if error.refused:
                    raise
                self.note(f"{error}. Trying again once the server answers.")
                self._heard.clear()
                while not (self.cancel.is_set() or self._heard.is_set()):
                    self._heard.wait(self._pause_s)
        return False

    def finish(self, ending: fleet.Ending, summary: str, doubt: str) -> None:
        """After leaving. Waits for a server that is down, unless the worker is stopping."""
        summary, doubt = (
            printable(fleet.hide_secrets(text))[: fleet.MAX_LINE_LENGTH]
            for text in (summary, doubt)
        )
        while not self.is_lost:
            if self._report("finish", ending=ending, summary=summary, doubt=doubt):
                self._worker.say(f"Job {self._job_id}: {ending}. {summary}")
                return
            if self._worker.stopping.wait(self._pause_s):
                return

    @property
    def _pause_s(self) -> float:
        return min(self._worker.lease_s / 6, _LONGEST_PAUSE_S)

    def _keep_beating(self) -> None:
        due = 0.0
        while not self.is_lost and not self._left.wait(0.1):
            if self._worker.stopping.is_set():
                self.cancel.set()
            if time.monotonic() >= due:
                self._report("heartbeat")
                due = time.monotonic() + self._pause_s

    def _report(self, route: str, **fields: Any) -> bool:
        """Whether the server took it."""
        with self._lock:
            lines, sent_count = list(self._unsent), self._line_count
        done, total = self._progress
        fields |= {"claim": self._claim, "cases_done": done, "cases_total": total}
        fields |= {"first_line": sent_count - len(lines), "lines": lines}
        try:
            self._worker.hasty_client.post(f"jobs/{self._job_id}/{route}/", fields)
        except ServerError as error:
            if not error.transient:
                self.is_lost = True
                self.cancel.set()
                self._worker.say(f"Dropping job {self._job_id}: {error}")
            return False
        with self._lock:
            while len(self._unsent) > self._line_count - sent_count:
                self._unsent.popleft()
        self._heard.set()
        return True
