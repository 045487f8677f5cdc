"""What is running where, and what waits?"""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from leaderboard.jobs import queueing, tables
from leaderboard.jobs.models import OPEN, Job, JobState, Worker
from leaderboard.models import Submission
from leaderboard.web import links, query
from leaderboard.web.responses import page, respond
from zoo.catalog import kernel_paths
from zoo.errors import InputError

_ON_A_PAGE = 30
_IN_AN_EXPORT = 10_000


@page
def job_list(request: HttpRequest) -> HttpResponse:
    workers = list(Worker.objects.select_related("account").order_by("device", "name"))
    unfinished = list(queueing.listed().filter(state__in=OPEN).order_by("-state", "pk"))
    running = [job for job in unfinished if job.state == JobState.RUNNING]
    ended = queueing.listed().exclude(state__in=OPEN).order_by("-pk")
    if (before := query.integer(request, "before")) is not None:
        ended = ended.filter(pk__lt=before)
    limit = _IN_AN_EXPORT if "export" in request.GET else _ON_A_PAGE
    rows = list(ended[: limit + 1])
    online = [worker.device for worker in workers if worker.is_online]
    context = {
        "unavailable": queueing.why_unavailable(),
        "running_count": len(running),
        "queued_count": len(unfinished) - len(running),
        "online_count": len(online),
        "queue_rows": [_row(request, job, job.device in online) for job in unfinished],
        "queue": tables.jobs_table("queue", "Queue", unfinished, ""),
        "workers": tables.workers_table(workers, running),
        "ended": tables.jobs_table("ended", "Ended", rows[:limit], "None yet."),
        "older": len(rows) > limit and query.changed(request, {"before": str(rows[-2].pk)}),
        "newest": before is not None and query.changed(request, {"before": None}),
        "kernels": sorted({*kernel_paths(), *(name for w in workers for name in w.kernels)}),
        "devices": sorted({worker.device for worker in workers}),
        "start_worker": _worker_command(request),
    }
    return respond(request, "jobs/jobs.html", context)


@page
def job_detail(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queueing.find_job(job_id)
    is_served = any(worker.is_online for worker in Worker.objects.filter(device=job.device))
    stored = Submission.objects.filter(pk__in=job.submission_ids, withdrawn_at=None)
    context = _row(request, job, is_served) | {
        "most_attempts": settings.ZOO_JOB_ATTEMPTS,
        "submissions": stored.order_by("pk").values_list("pk", "entry__implementation"),
    }
    return respond(request, "jobs/job.html", context)


@require_POST
def queue(request: HttpRequest) -> HttpResponse:
    kernel, device = request.POST.get("kernel", ""), request.POST.get("device", "")
    if not isinstance(user := request.user, User):
        return redirect_to_login(links.page("jobs", kernel=kernel, device=device))
    try:
        queued = queueing.enqueue(
            queueing.Order(kernel, device, stale="stale" in request.POST), user
        )
    except InputError as error:
        # The page itself says what to set.
        if not queueing.why_unavailable():
            messages.error(request, f"Not queued: {error.problems[0].message.rstrip('.')}.")
        return redirect("jobs")
    for job, is_new in queued.jobs:
        messages.success(request, f"{'Queued' if is_new else 'Already queued'} #{job.pk}, {job}.")
    for warning in queued.warnings:
        messages.warning(request, warning)
    return redirect("jobs")


@require_POST
def cancel(request: HttpRequest, job_id: int) -> HttpResponse:
    if not isinstance(user := request.user, User):
        return redirect_to_login(queueing.address(job_id))
    if queueing.cancel(queueing.find_job(job_id), user):
        messages.success(request, f"Cancelled #{job_id}.")
    else:
        messages.warning(request, f"#{job_id} had already ended.")
    return redirect("jobs")


def _row(request: HttpRequest, job: Job, is_served: bool) -> dict[str, Any]:
    return {
        "job": job,
        "state": tables.state_mark(job),
        "extent": tables.extent(job),
        "is_served": is_served,
        "may_cancel": job.is_open and queueing.may_cancel(request.user, job),
    }


def _worker_command(request: HttpRequest) -> str:
    """With a stand-in for the broker's address, which may hold a password."""
    server = settings.ZOO_PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
    return f"CELERY_BROKER_URL=redis://... ZOO_SERVER={server} ZOO_TOKEN=... kernel-zoo run_worker"
