"""The queue's periodic work."""

import logging
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.utils import timezone

from leaderboard.jobs.attempts import expire_leases
from leaderboard.jobs.dispatch import send_owed
from leaderboard.jobs.models import OPEN, Job, PendingResult, Worker
from leaderboard.jobs.queueing import Order, enqueue
from leaderboard.models.tokens import LOCAL_ACCOUNT, account_named
from leaderboard.scheduler.periodic import NIGHTLY, chore, next_night
from zoo.errors import InputError

_KEPT_FOR = timedelta(days=30)
_SAME_NIGHT = timedelta(minutes=10)
_log = logging.getLogger(__name__)

chore(every_s=1)(expire_leases)
chore(every_s=1)(send_owed)


@chore(every_s=3600)
def forget_leftovers() -> None:
    long_ago = timezone.now() - _KEPT_FOR
    Worker.objects.filter(seen_at__lt=long_ago).only("pk").delete()
    Job.objects.filter(is_check=True, finished_at__lt=long_ago).only("pk").delete()
    PendingResult.objects.exclude(job__state__in=OPEN).delete()


@chore(every_s=NIGHTLY)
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
