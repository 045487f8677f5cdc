"""The Celery worker for one device."""

import logging
import os
import threading
import time
from contextlib import suppress

from celery import Celery
from celery.worker import state

from runner.cli.progress import stopping_on_signals
from runner.upload.client import ServerError
from runner.worker.attempt import attempt
from runner.worker.device_worker import DeviceWorker
from runner.worker.supervisor import is_orphan
from zoo import fleet


def _make_app(worker: DeviceWorker, broker_url: str) -> Celery:
    # Celery's one fix-up is for Django, and would reach for the database.
    app = Celery("kernel-zoo-worker", broker=broker_url, fixups=[])
    app.conf.update(
        accept_content=["json"],
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options=fleet.TRANSPORT_OPTIONS,
        # Acknowledged late, a job longer than Redis's visibility time-out is delivered again.
        task_acks_late=False,
        task_default_queue=fleet.queue_of(worker.device.model.name),
        task_ignore_result=True,
        worker_concurrency=1,
        # A busy worker must not hold a message that an idle one could take.
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        # Nothing forks, and CUDA is only in the runner's children. Unlike the solo pool, this
        # one leaves the main thread free to acknowledge and to reconnect.
        worker_pool="threads",
        worker_prefetch_multiplier=1,
    )

    @app.task(name=fleet.RUN_JOB, shared=False)
    def run_job(*arguments: object, **named: object) -> None:
        match arguments:
            case [int(job_id)] if not named:
                attempt(worker, job_id)
            case _:
                worker.say("warning: refusing a message that holds more than a job's id")

    return app


def consume(worker: DeviceWorker, broker_url: str) -> None:
    """Until a signal comes, or the server refuses the token. A running job is handed back."""
    logging.basicConfig(handlers=[_Saying(worker)], level=logging.WARNING)
    app = _make_app(worker, broker_url)
    # The pool's thread looks its tasks up there.
    app.set_default()
    controller = app.WorkController(
        hostname=f"{os.getpid()}@{worker.name}",
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
        ready_callback=lambda _: worker.say(f"Ready for jobs on {worker.device.model.name}."),
    )
    refusals: list[ServerError] = []
    with stopping_on_signals() as worker.stopping:
        worker.register()
        presence = threading.Thread(target=_stay_present, args=[worker, refusals], daemon=True)
        presence.start()
        try:
            controller.start()
        finally:
            was_asked_to_stop = worker.stopping.is_set()
            worker.stopping.set()
            presence.join()
            with suppress(ServerError):
                worker.announce()
    if refusals:
        raise refusals[0]
    if not was_asked_to_stop:
        raise OSError("the Celery worker stopped, for the reason above")


def _stay_present(worker: DeviceWorker, refusals: list[ServerError]) -> None:
    due = time.monotonic() + worker.lease_s / 4
    while not worker.stopping.wait(0.5) and not is_orphan():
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
    # What Celery's own signal handlers do. Its loops look at it between events.
    state.should_stop = 0  # type: ignore[assignment]


class _Saying(logging.Handler):
    """Celery's warnings as lines of ours: with no traceback, and no password."""

    def __init__(self, worker: DeviceWorker) -> None:
        super().__init__()
        self._worker = worker

    def emit(self, record: logging.LogRecord) -> None:
        self._worker.say(f"warning: {' '.join(record.getMessage().split())}")
