"""The periodic work as Celery tasks, and beat's schedule for them."""

import os
from typing import Any

from celery import Celery, Task
from celery.schedules import crontab
from django.conf import settings

from leaderboard.scheduler import periodic
from zoo.errors import InputError

BEAT_S = 2.0

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "leaderboard.site.settings")
app = Celery("kernel-zoo")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


class UnlessOneWaits(Task):  # type: ignore[type-arg]
    """Is not sent while a message waits, so none pile up when no worker takes them."""

    def apply_async(self, *args: Any, **options: Any) -> Any:
        with self.app.connection_for_write() as connection:
            channel: Any = connection.channel()
            waiting = channel.queue_declare(settings.CELERY_TASK_DEFAULT_QUEUE).message_count
        return None if waiting else super().apply_async(*args, **options)


@app.task(name="zoo.run_chores", base=UnlessOneWaits)
def run_chores() -> None:
    periodic.run_due_chores()


@app.task(name="zoo.run_upload_chores", base=UnlessOneWaits)
def run_upload_chores() -> None:
    periodic.run_chores(after_upload_only=True)


@app.task(name="zoo.queue_nightly")
def queue_nightly() -> None:
    periodic.NIGHTLY.run()


def nightly_schedule() -> dict[str, Any]:
    try:
        at = periodic.nightly_time()
    except InputError as error:
        # Celery would log any other exception from here, and go on without the schedule.
        raise SystemExit(f"error: {error}") from None
    if at is None:
        return {}
    return {"nightly": {"task": "zoo.queue_nightly", "schedule": crontab(at.minute, at.hour)}}


def beat_schedule() -> dict[str, Any]:
    return {"chores": {"task": "zoo.run_chores", "schedule": BEAT_S}, **nightly_schedule()}
