"""The server's Celery application: `celery -A leaderboard.site.celery worker --beat`."""

from typing import Any

from celery.schedules import crontab

from leaderboard.scheduler.periodic import nightly_time
from leaderboard.scheduler.tasks import app, queue_nightly, run_chores
from zoo.errors import InputError


def nightly_schedule() -> dict[str, Any]:
    try:
        at = nightly_time()
    except InputError as error:
        # Celery would log any other exception from here, and go on without the schedule.
        raise SystemExit(f"error: {error}") from None
    if at is None:
        return {}
    return {"nightly": {"task": queue_nightly.name, "schedule": crontab(at.minute, at.hour)}}


app.conf.beat_schedule.update(chores={"task": run_chores.name, "schedule": 2}, **nightly_schedule())
