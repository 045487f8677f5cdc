"""The queue: putting jobs in, their order, finding them, and taking them out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db.models import Max
from django.http import Http404
from django.utils import timezone

from leaderboard.jobs import dispatch, workers
from leaderboard.jobs.models import OPEN, Job, JobQuerySet, JobState, Worker, noted
from leaderboard.models import key_of
from leaderboard.web import links
from zoo import fleet
from zoo.catalog import KernelFolder, kernel_path, load_kernel
from zoo.errors import InputError, Problem, excerpt, some_of
from zoo.fleet import EMULATED

MAX_OPEN_JOBS = 1000
MAX_DEVICE_LENGTH = 200
KINDS = {"cpu": "a CPU", "cuda": "a GPU"}


class QueueUnavailable(InputError):
    """The request is sound, but the installation cannot take it."""


@dataclass(frozen=True)
class Order:
    kernel: str
    # Empty for every model that has a worker.
    device: str = ""
    implementations: Sequence[str] = ()
    preset: str = ""
    stale: bool = False


@dataclass(frozen=True)
class Queued:
    # Each with whether it is new. An account's equal job that still waits is not queued twice.
    jobs: list[tuple[Job, bool]]
    warnings: list[str]


def why_unavailable() -> str | None:
    return fleet.broker_fault(settings.CELERY_BROKER_URL)


def enqueue(order: Order, account: User) -> Queued:
    known = workers.expected(account)
    check_order(order, known)
    able = [worker for worker in known if _can_run(worker, order)]
    models = _choose_models(order, known, able)
    if Job.objects.filter(state__in=OPEN, entry="").count() >= MAX_OPEN_JOBS:
        raise QueueUnavailable(f"The queue holds {MAX_OPEN_JOBS:,} jobs; wait, or cancel some.")
    jobs = [_add(order, model, account) for model in models]
    warnings = [_doubt(order, model, known) for model in models]
    warnings.append(dispatch.send([job for job, is_new in jobs if is_new]))
    return Queued(jobs, list(filter(None, warnings)))


def check_order(order: Order, known: Sequence[Worker]) -> None:
    if reason := why_unavailable():
        raise QueueUnavailable(reason)
    _check_names(order)
    _check_known(order, known)


def folder_of(kernel: str) -> KernelFolder | None:
    """The server's own."""
    return load_kernel(path) if (path := kernel_path(kernel)) else None


def presets_of(folder: KernelFolder | None) -> list[str]:
    return sorted({name for case in folder.cases for name in case.presets}) if folder else []


def implementations_of(kernel: str, known: Sequence[Worker]) -> dict[str, list[str]]:
    """By kind of device."""
    folder = folder_of(kernel)
    offered: dict[str, set[str]] = {
        kind: set(folder.implementations(kind) if folder else ()) for kind in ("cpu", "cuda")
    }
    for worker in known:
        offered[worker.kind].update(worker.kernels.get(kernel, ()))
    return {kind: sorted(names) for kind, names in offered.items()}


def listed() -> JobQuerySet:
    jobs = Job.objects.select_related("account", "worker")
    return jobs.defer("log", "cases", "source", "worker__kernels")


def find_job(job_id: int, user: User | AnonymousUser | None = None) -> Job:
    """With a user, another account's check is not found."""
    jobs = listed() if user is None else listed().visible_to(user)
    if job := jobs.defer(None).filter(pk=job_id).first():
        return job
    raise Http404("There is no such job, or it is a check, which only its author sees.")


def address(job_id: int) -> str:
    return f"{links.page('jobs')}{job_id}/"


def may_cancel(user: User | AnonymousUser, job: Job) -> bool:
    owners = (job.account_id, job.worker and job.worker.account_id)
    return user.is_authenticated and (user.pk in owners or user.has_perm("jobs.change_job"))


def find_to_cancel(job_id: int, user: User) -> Job:
    """Another account's check is found while this user could cancel it."""
    job = find_job(job_id)
    return job if job.is_open and may_cancel(user, job) else find_job(job_id, user)


def cancel(job: Job, by: User) -> bool:
    """False if it had already ended. A worker learns of it with its next heartbeat."""
    if not may_cancel(by, job):
        raise PermissionDenied(
            "Only who queued a job, its worker's owner and admins may cancel it."
        )
    summary = f"Cancelled by {by.get_username()}."
    ending = {"state": JobState.CANCELLED, "summary": summary, "finished_at": timezone.now()}
    return bool(Job.objects.filter(pk=job.pk, state__in=OPEN).update(**ending, log=noted(summary)))


def _check_names(order: Order) -> None:
    names = [("kernel", order.kernel), *(("implementations", n) for n in order.implementations)]
    for path, name in [*names, *([("preset", order.preset)] if order.preset else [])]:
        if not fleet.NAME.match(name):
            raise InputError(
                Problem(path, f'"{excerpt(name)}" is not a name; a job holds no path and no code')
            )
    if len(order.device) > MAX_DEVICE_LENGTH or not order.device.isprintable():
        raise InputError(Problem("device", f"is one line of up to {MAX_DEVICE_LENGTH} characters"))


def _check_known(order: Order, known: Sequence[Worker]) -> None:
    """A kernel may be on the server, on a worker, or on both in different versions."""
    kernels = workers.kernel_names(known)
    if order.kernel not in kernels:
        message = f'neither this server nor a worker has a folder for "{excerpt(order.kernel)}"'
        close = get_close_matches(order.kernel.lower(), kernels, n=1)
        close = [name for name in kernels if name.endswith(f"_{order.kernel}")] or close
        advice = f"did you mean {close[0]}?" if close else f"there are {some_of(sorted(kernels))}"
        raise InputError(Problem("kernel", f"{message}; {advice}"))
    folder = folder_of(order.kernel)
    if folder and order.preset and order.preset not in presets_of(folder):
        presets = ", ".join(presets_of(folder)) or "none"
        message = f'no case of {order.kernel} has "{order.preset}"; its presets: {presets}'
        raise InputError(Problem("preset", message))
    offered = {name for names in implementations_of(order.kernel, known).values() for name in names}
    if unknown := sorted(set(order.implementations) - offered):
        message = f'{order.kernel} has no "{unknown[0]}"; it has {", ".join(sorted(offered))}'
        raise InputError(Problem("implementations", message))


def _can_run(worker: Worker, order: Order) -> bool:
    offered = worker.kernels.get(order.kernel)
    return bool(offered) and set(order.implementations) <= set(offered)


def _choose_models(order: Order, known: Sequence[Worker], able: Sequence[Worker]) -> list[str]:
    if order.device:
        for pool in (able, known):
            if called := workers.models_called(order.device, pool):
                return called
        if order.device not in KINDS:
            return [order.device]
    elif able:
        return sorted({worker.device for worker in able})
    # A worker that has just been given the folder may not have said so yet.
    elif online := [w for w in known if w.is_online and order.kernel not in w.kernels]:
        return sorted({worker.device for worker in online})
    elif online := [worker for worker in known if worker.is_online]:
        wanted = some_of(order.implementations) or "an implementation"
        has = (f"{w.device} has {some_of(w.kernels[order.kernel]) or 'none'}" for w in online)
        message = f"no worker has {wanted} of {order.kernel}; {'; '.join(sorted(set(has)))}"
        raise InputError(Problem("implementations", message))
    where = f" on {order.device}" if order.device else ""
    raise InputError(
        Problem(
            "device",
            f"no worker has offered to run {order.kernel}{where} within a day; start one with "
            "`run_worker` or `serve --worker`, or name a device model to queue the job for later",
        )
    )


def _doubt(order: Order, model: str, known: Sequence[Worker]) -> str | None:
    online = [worker for worker in known if worker.is_online]
    if not (own := [worker for worker in online if worker.device == model]):
        models = sorted({worker.device for worker in online})
        others = f" There are workers for {some_of(models)}." if models else ""
        return f'No worker for "{model}" is online, so its job waits.{others}'
    if unable := [worker.name for worker in own if not _can_run(worker, order)]:
        return f"What the job names is missing on {some_of(unable)}, so it would fail there."
    return None


def _add(order: Order, model: str, account: User) -> tuple[Job, bool]:
    names = sorted(set(order.implementations))
    return Job.objects.get_or_create(
        key=key_of(str(account.pk), order.kernel, model, order.preset, str(order.stale), *names),
        state=JobState.QUEUED,
        started_at=None,
        defaults={
            "kernel": order.kernel,
            "device": model,
            "implementations": names,
            "preset": order.preset,
            "stale": order.stale,
            "account": account,
            # Ahead of time, so that the chore does not send a second message meanwhile.
            "sent_at": timezone.now(),
        },
    )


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
    """Accounts take turns, the one served longest ago first. Each one's jobs go oldest first."""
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
