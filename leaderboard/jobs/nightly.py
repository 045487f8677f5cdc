"""The nightly runs of ZOO_NIGHTLY_KERNELS."""

import logging
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User

from leaderboard.jobs.models import Job
from leaderboard.jobs.queueing import Order, enqueue
from leaderboard.models.tokens import LOCAL_ACCOUNT, account_named
from leaderboard.scheduler.periodic import next_night
from zoo.errors import InputError

_SAME_NIGHT = timedelta(minutes=10)
_log = logging.getLogger(__name__)


def queue_nightly() -> None:
    account = account_named(LOCAL_ACCOUNT)
    done = _queued_tonight(account)
    for kernel in settings.ZOO_NIGHTLY_KERNELS:
        try:
            if kernel not in done:
                enqueue(Order(kernel, stale=True), account)
        except InputError as error:
            _log.warning("No nightly run of %s: %s", kernel, error)


def _queued_tonight(account: User) -> set[str]:
    """`serve` and Celery beat may both call at the hour. The second finds the first one's jobs."""
    if (night := next_night()) is None:
        return set()
    hour = night - timedelta(days=1)
    jobs = Job.objects.filter(account=account, created_at__range=(hour, hour + _SAME_NIGHT))
    return {job.kernel for job in jobs.filter(stale=True, preset="") if not job.implementations}
