"""The order of the queue: accounts take turns, and each account's jobs go oldest first."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from django.db.models import Max

from leaderboard.jobs.models import Job, JobState, Worker
from zoo.fleet import EMULATED


def next_for(worker: Worker) -> list[Job]:
    """The waiting jobs that it may run, the first in line first."""
    devices = (worker.device, EMULATED)
    return _in_turns([job for job in _waiting(devices) if worker.may_run(job)], devices)


def places(jobs: Iterable[Job]) -> dict[int, int]:
    """By id, for those that wait: 1 for the next on its device model."""
    by_device = defaultdict(list)
    for job in _waiting({job.device for job in jobs if job.state == JobState.QUEUED}):
        by_device[job.device].append(job)
    return {
        job.pk: place
        for device, waiting in by_device.items()
        for place, job in enumerate(_in_turns(waiting, [device]), start=1)
    }


def _waiting(devices: Collection[str]) -> list[Job]:
    waiting = Job.objects.filter(state=JobState.QUEUED, device__in=devices)
    return list(waiting.only("account", "device", "kernel", "entry").order_by("pk"))


def _in_turns(waiting: list[Job], devices: Collection[str]) -> list[Job]:
    """In each round, the account that was served longest ago goes first."""
    accounts = {job.account_id for job in waiting}
    if len(accounts) < 2:
        return waiting
    served = Job.objects.filter(account__in=accounts, device__in=devices, started_at__isnull=False)
    latest = served.values_list("account").annotate(Max("started_at"))
    served_at = {account: moment.timestamp() for account, moment in latest}
    rounds: Counter[int] = Counter()
    keys = {}
    for job in waiting:
        rounds[job.account_id] += 1
        keys[job.pk] = (rounds[job.account_id], served_at.get(job.account_id, 0), job.pk)
    return sorted(waiting, key=lambda job: keys[job.pk])
