"""The chores as Celery tasks."""

import os
from typing import Any

from celery import Celery, Task
from django.conf import settings

from leaderboard.scheduler import periodic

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


@app.task(name="zoo.queue_nightly")
def queue_nightly() -> None:
    periodic.run_nightly_chores()
