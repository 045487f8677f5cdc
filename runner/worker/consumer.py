"""The Celery worker for one device."""

import logging
import os
import threading

from celery import Celery
from celery.worker import state

from runner.worker.attempt import attempt
from runner.worker.device_worker import DeviceWorker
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
        task_queues={name: {"exchange": name, "routing_key": name} for name in _queues(worker)},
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


def take_messages(worker: DeviceWorker, broker_url: str) -> None:
    """Until the worker is stopping."""
    logging.basicConfig(handlers=[_Saying(worker)], level=logging.WARNING)
    app = _make_app(worker, broker_url)
    # The pool's thread looks its tasks up there.
    app.set_default()
    controller = app.WorkController(
        hostname=f"{os.getpid()}@{worker.name}",
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
        ready_callback=lambda _: worker.say_ready(),
    )
    threading.Thread(target=_stop_celery_with, args=[worker], daemon=True).start()
    controller.start()
    if not worker.stopping.is_set():
        raise OSError("the Celery worker stopped, for the reason above")


def _queues(worker: DeviceWorker) -> list[str]:
    model = worker.device.model.name
    for_code = [fleet.queue_of(device, code=True) for device in (model, fleet.EMULATED)]
    return [fleet.queue_of(model), *(for_code if worker.limits else ())]


def _stop_celery_with(worker: DeviceWorker) -> None:
    worker.stopping.wait()
    # What Celery's own signal handlers do. Its loops look at it between events.
    state.should_stop = 0  # type: ignore[assignment]


class _Saying(logging.Handler):
    """Celery's warnings as lines of ours: with no traceback, and no password."""

    def __init__(self, worker: DeviceWorker) -> None:
        super().__init__()
        self._worker = worker

    def emit(self, record: logging.LogRecord) -> None:
        self._worker.say(f"warning: {' '.join(record.getMessage().split())}")
