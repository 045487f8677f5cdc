"""The nightly runs. Celery beat sends the task, and the server's Celery worker queues the jobs."""

import logging
from datetime import time
from typing import Any

from celery.schedules import crontab
from django.conf import settings

from leaderboard.jobs.queueing import Order, enqueue
from leaderboard.site.celery import app
from leaderboard.tokens import LOCAL_ACCOUNT, account_named
from zoo.errors import InputError

_log = logging.getLogger(__name__)


@app.task(name="zoo.queue_nightly")
def queue_nightly() -> None:
    for kernel in settings.ZOO_NIGHTLY_KERNELS:
        try:
            enqueue(Order(kernel, stale=True), account_named(LOCAL_ACCOUNT))
        except InputError as error:
            _log.warning("No nightly run of %s: %s", kernel, error)


def nightly_schedule() -> dict[str, Any]:
    if not settings.ZOO_NIGHTLY_KERNELS:
        return {}
    try:
        at = time.fromisoformat(settings.ZOO_NIGHTLY_AT.zfill(5))
    except ValueError:
        # Celery would log any other exception from here, and go on without the schedule.
        raise SystemExit("error: ZOO_NIGHTLY_AT must be a time in UTC, such as 02:00") from None
    return {"nightly": {"task": queue_nightly.name, "schedule": crontab(at.minute, at.hour)}}


app.conf.beat_schedule.update(nightly_schedule())
