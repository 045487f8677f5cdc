"""Telling the server, for as long as a worker runs, that it is there and what it has."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from runner.cli.progress import stopping_on_signals
from runner.upload.client import ServerError
from runner.worker.device_worker import DeviceWorker
from zoo.supervisor import is_orphan

_TICK_S = 0.25
# Looking for new kernel folders takes no more than this share of a core.
_SHARE_OF_CORE = 0.01


@contextmanager
def present(worker: DeviceWorker) -> Iterator[None]:
    """Sets `worker.stopping` when a signal comes, or the server refuses the token."""
    refusals: list[ServerError] = []
    with stopping_on_signals() as worker.stopping:
        worker.register()
        thread = threading.Thread(target=_stay_present, args=[worker, refusals], daemon=True)
        thread.start()
        try:
            yield
        finally:
            worker.stopping.set()
            thread.join()
            with suppress(ServerError):
                worker.announce()
    if refusals:
        raise refusals[0]


def _stay_present(worker: DeviceWorker, refusals: list[ServerError]) -> None:
    due, next_look = time.monotonic() + worker.lease_s / 4, 0.0
    while not worker.stopping.wait(_TICK_S) and not is_orphan():
        if time.monotonic() >= next_look:
            started = time.thread_time()
            due = 0.0 if worker.has_news() else due
            next_look = time.monotonic() + (time.thread_time() - started) / _SHARE_OF_CORE
        if time.monotonic() >= due:
            try:
                worker.announce()
            except ServerError as error:
                if error.status == 401:
                    refusals.append(error)
                    break
                worker.say(f"warning: {error}")
            due = time.monotonic() + worker.lease_s / 4
    worker.stopping.set()
