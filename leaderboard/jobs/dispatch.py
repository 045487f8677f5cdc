"""Telling workers, through the broker, that a job waits."""

import logging
from collections.abc import Sequence

from django.conf import settings
from django.utils import timezone

from leaderboard.jobs.models import Job, JobState, Worker, lease
from zoo import fleet

_log = logging.getLogger(__name__)
_last_fault: str | None = None


def send(jobs: Sequence[Job]) -> str | None:
    """Returns what to tell the user if the broker did not take every message."""
    if not (jobs and settings.CELERY_BROKER_URL):
        return None
    # Only a process that sends has to load Celery.
    from leaderboard.scheduler.tasks import app

    owed = {job.pk for job in jobs}
    try:
        options = {**fleet.TRANSPORT_OPTIONS, "max_retries": 0}
        url = settings.CELERY_BROKER_URL
        with app.connection_for_write(url, transport_options=options) as connection:
            producer = app.amqp.Producer(connection)
            for job in jobs:
                queue = fleet.queue_of(job.device, code=bool(job.entry))
                app.send_task(fleet.RUN_JOB, [job.pk], queue=queue, producer=producer, retry=False)
                Job.objects.filter(pk=job.pk).update(sent_at=timezone.now())
                owed.discard(job.pk)
    # Kombu and its Redis client share no base class for their errors.
    except Exception as error:
        Job.objects.filter(pk__in=owed, sent_at__isnull=False).update(sent_at=None)
        cause = fleet.hide_secrets(str(error)).rstrip(".")
        return f"The broker cannot be reached ({cause}). Jobs are kept, and sent once it is back."
    return None


def send_owed() -> None:
    """Send the messages that were never sent, and again those that seem lost.

    A message seems lost when its job waits while a worker for it is idle. So none pile up in
    the broker while all workers are busy or away.
    """
    global _last_fault
    if not settings.CELERY_BROKER_URL:
        return
    now = timezone.now()
    online = Worker.objects.filter(stopped=False, seen_at__gt=now - lease())
    waiting = Job.objects.filter(state=JobState.QUEUED).order_by("pk")
    waiting = waiting.only("device", "entry", "kernel", "account")
    overdue = list(waiting.filter(sent_at__lt=now - lease() / 4))
    idle = online.exclude(jobs__state=JobState.RUNNING)
    lost = [job for job in overdue if any(worker.may_run(job) for worker in idle)]
    # The oldest of each queue is enough, or each gap between two jobs would double the queue.
    oldest = {(job.device, bool(job.entry)): job for job in reversed(lost)}
    fault = send([*oldest.values(), *waiting.filter(sent_at=None)])
    if fault and fault != _last_fault:
        _log.warning("%s", fault)
    _last_fault = fault
