"""What is running where, and what waits?"""

from collections.abc import Mapping, Sequence
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from leaderboard.jobs import queueing, tables, turns, workers
from leaderboard.jobs.models import OPEN, Job, JobState, Worker, lease
from leaderboard.jobs.results import prepare_for_reader
from leaderboard.jobs.submitting import clock_faults
from leaderboard.models import Submission
from leaderboard.pages.common import source
from leaderboard.web import links, query
from leaderboard.web.access import may_read_code
from leaderboard.web.responses import page, refusing, respond
from zoo.errors import InputError
from zoo.paths import program_name

_ON_A_PAGE = 30
_IN_THE_QUEUE = 100
_IN_AN_EXPORT = 10_000


@page
def job_list(request: HttpRequest) -> HttpResponse:
    all_workers = list(Worker.objects.select_related("account").order_by("device", "name"))
    unfinished = list(queueing.listed().filter(state__in=OPEN))
    running = [job for job in unfinished if job.state == JobState.RUNNING]
    places = turns.places(unfinished)
    shown = {job for job in unfinished if not job.is_check or job.account_id == request.user.pk}
    # A check's page is its author's alone, but it may hold up the queue.
    listed = [job for job in unfinished if job in shown or queueing.may_cancel(request.user, job)]
    listed.sort(key=lambda job: (places.get(job.pk, 0), job.pk))
    ended = queueing.listed().visible_to(request.user).exclude(state__in=OPEN).order_by("-pk")
    if (before := query.integer(request, "before")) is not None:
        ended = ended.filter(pk__lt=before)
    limit = _IN_AN_EXPORT if "export" in request.GET else _ON_A_PAGE
    rows = list(ended[: limit + 1])
    prepare_for_reader(request, rows)
    online = [worker for worker in all_workers if worker.is_online]
    context = {
        "unavailable": queueing.why_unavailable(),
        "running_count": len(running),
        "queued_count": len(unfinished) - len(running),
        "online_count": len(online),
        "clock_faults": sorted(clock_faults(workers.expected()).items()),
        "hidden_count": len(unfinished) - len(listed),
        "queue_rows": [_row(request, job, online, places) for job in listed[:_IN_THE_QUEUE]],
        "later_count": max(len(listed) - _IN_THE_QUEUE, 0),
        "queue": tables.jobs_table("queue", "Queue", listed, ""),
        "workers": tables.workers_table(all_workers, running, shown),
        "ended": tables.jobs_table("ended", "Ended", rows[:limit], "None yet."),
        "older": len(rows) > limit and query.changed(request, {"before": str(rows[-2].pk)}),
        "newest": before is not None and query.changed(request, {"before": None}),
        "kernels": workers.kernel_names(all_workers),
        "start_own_worker": f"{program_name()} serve --worker --accept-code",
        "start_worker": _worker_command(request),
    }
    return respond(request, "jobs/jobs.html", context)


@page
def job_detail(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queueing.find_job(job_id, request.user)
    prepare_for_reader(request, [job])
    online = [worker for worker in workers.expected() if worker.is_online]
    stored = Submission.objects.active().filter(pk__in=job.submission_ids)
    stored = stored.filter(received_at__lte=(job.finished_at or timezone.now()) + lease())
    is_own_code = bool(job.entry) and job.account_id == request.user.pk
    run = job.own_run() if job.entry else None
    shows_code = not job.is_open and (is_own_code or (run and not run.withdrawn_at))
    context = _row(request, job, online, turns.places([job])) | {
        "most_attempts": settings.ZOO_JOB_ATTEMPTS,
        "submissions": stored.order_by("pk").values_list("pk", "entry__implementation"),
        "board": job.standing.get("board")
        or links.board(job.kernel, job.device, preset=job.preset),
        "cases": tables.cases_table(job),
        "errors": tables.first_errors(job),
        "is_own_code": is_own_code,
        "hides_code": not may_read_code(request),
        "listings": source.listings(job.source) if shows_code else [],
    }
    return respond(request, "jobs/job.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@refusing
def queue(request: HttpRequest) -> HttpResponse:
    given = request.POST if request.method == "POST" else request.GET
    kernel, device, preset = (
        given.get(name, "").strip() for name in ("kernel", "device", "preset")
    )
    order = queueing.Order(
        kernel, device, given.getlist("implementation"), preset, "stale" in given
    )
    if not isinstance(user := request.user, User):
        return redirect_to_login(
            links.page("job-queue", kernel=kernel, device=device, preset=preset)
        )
    if request.method != "POST":
        return _queue_form(request, user, order) if kernel else redirect("jobs")
    try:
        queued = queueing.enqueue(order, user)
    except InputError as error:
        messages.error(request, f"Not queued: {error.problems[0].message.rstrip('.')}.")
        is_known = kernel in workers.kernel_names(workers.expected(user))
        again = {"kernel": kernel, "device": device, "preset": preset, "stale": "on" * order.stale}
        form = links.page("job-queue", **again, implementation=order.implementations)
        return redirect(form if is_known else "jobs")
    for job, is_new in queued.jobs:
        messages.success(request, f"{'Queued' if is_new else 'Already queued'} #{job.pk}, {job}.")
    for warning in queued.warnings:
        messages.warning(request, warning)
    return redirect("jobs")


def _queue_form(request: HttpRequest, user: User, order: queueing.Order) -> HttpResponse:
    known = workers.expected(user)
    queueing.check_order(queueing.Order(order.kernel), known)
    kinds = {worker.device: worker.kind for worker in known}
    # With no worker for it, the device may be of either kind.
    asked = workers.models_called(order.device, known) if order.device else kinds
    wanted = {kinds[model] for model in asked} or set(queueing.KINDS)
    context = {
        "order": order,
        "devices": sorted(kinds.items()),
        "presets": queueing.presets_of(queueing.folder_of(order.kernel)),
        "implementations": [
            (kind, queueing.KINDS[kind], names, kind in wanted)
            for kind, names in queueing.implementations_of(order.kernel, known).items()
        ],
    }
    return render(request, "jobs/queue.html", context)


@require_POST
def cancel(request: HttpRequest, job_id: int) -> HttpResponse:
    if not isinstance(user := request.user, User):
        return redirect_to_login(queueing.address(job_id))
    if queueing.cancel(queueing.find_to_cancel(job_id, user), user):
        messages.success(request, f"Cancelled #{job_id}.")
    else:
        messages.warning(request, f"#{job_id} had already ended.")
    return redirect(queueing.address(job_id) if "stay" in request.POST else "jobs")


def _row(
    request: HttpRequest, job: Job, online: Sequence[Worker], places: Mapping[int, int]
) -> dict[str, Any]:
    return {
        "job": job,
        "state": tables.state_mark(job),
        "extent": tables.extent(job),
        "is_served": any(worker.may_run(job) for worker in online),
        "awaits_broker": bool(settings.CELERY_BROKER_URL) and not job.sent_at,
        "has_page": not job.is_check or job.account_id == request.user.pk,
        "place": places.get(job.pk),
        "may_cancel": job.is_open and queueing.may_cancel(request.user, job),
    }


def _worker_command(request: HttpRequest) -> str:
    """With a stand-in for the broker's address, which may hold a password."""
    broker = "CELERY_BROKER_URL=redis://... " * bool(settings.CELERY_BROKER_URL)
    server = links.absolute_url(request, "")
    return f"{broker}ZOO_SERVER={server} ZOO_TOKEN=... {program_name()} run_worker"
