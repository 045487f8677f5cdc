"""What is running where, and what waits?"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from leaderboard.jobs import queueing, workers
from leaderboard.jobs.models import OPEN, Job, JobState, Worker, lease
from leaderboard.jobs.queueing import address
from leaderboard.jobs.results import JobCase, prepare_for_reader
from leaderboard.jobs.submitting import clock_faults
from leaderboard.models import Submission
from leaderboard.models.tokens import TokenRole
from leaderboard.pages.common import source
from leaderboard.rankings.arithmetic import ratio
from leaderboard.web import cells, formats, links
from leaderboard.web.access import may_read_code
from leaderboard.web.responses import newest_first, page, refusing, respond
from leaderboard.web.tables import Cell, Column, Mark, Table, Tone, format_time
from zoo.errors import InputError
from zoo.paths import program_name
from zoo.units import short_bytes, short_duration

_ON_A_PAGE = 30
_IN_THE_QUEUE = 100
_TONES: dict[str, Tone] = {
    JobState.QUEUED: "plain",
    JobState.RUNNING: "info",
    JobState.DONE: "good",
    JobState.FAILED: "bad",
    JobState.CANCELLED: "warn",
}
_CASE_TONES: dict[str, Tone] = {"passed": "good", "failed": "bad", "skipped": "plain"}
_ERRORS_SHOWN = 5
_SPANS_S = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


@page
def job_list(request: HttpRequest) -> HttpResponse:
    all_workers = list(Worker.objects.select_related("account").order_by("device", "name"))
    unfinished = list(queueing.listed().filter(state__in=OPEN))
    running = [job for job in unfinished if job.state == JobState.RUNNING]
    places = queueing.places(unfinished)
    shown = {job for job in unfinished if not job.is_check or job.account_id == request.user.pk}
    # A check's page is its author's alone, but it may hold up the queue.
    listed = [job for job in unfinished if job in shown or queueing.may_cancel(request.user, job)]
    listed.sort(key=lambda job: (places.get(job.pk, 0), job.pk))
    past = queueing.listed().visible_to(request.user).exclude(state__in=OPEN)
    ended, paging = newest_first(request, past, _ON_A_PAGE)
    prepare_for_reader(request, ended)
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
        "queue": jobs_table("queue", "Queue", listed, ""),
        "workers": workers_table(all_workers, running, shown),
        "ended": jobs_table("ended", "Ended", ended, "None yet."),
        **paging,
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
    context = _row(request, job, online, queueing.places([job])) | {
        "most_attempts": settings.ZOO_JOB_ATTEMPTS,
        "submissions": stored.order_by("pk").values_list("pk", "entry__implementation"),
        "board": job.placement.get("board")
        or links.board(job.kernel, job.device, preset=job.preset),
        "cases": cases_table(job),
        "errors": first_errors(job),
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
        return redirect_to_login(address(job_id))
    if queueing.cancel(queueing.find_to_cancel(job_id, user), user):
        messages.success(request, f"Cancelled #{job_id}.")
    else:
        messages.warning(request, f"#{job_id} had already ended.")
    return redirect(address(job_id) if "stay" in request.POST else "jobs")


def _row(
    request: HttpRequest, job: Job, online: Sequence[Worker], places: Mapping[int, int]
) -> dict[str, Any]:
    return {
        "job": job,
        "state": Mark(job.state, _tone(job)),
        "extent": extent(job),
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


def _tone(job: Job) -> Tone:
    is_wrong_code = job.entry and job.state == JobState.DONE and job.failed_count
    return "bad" if is_wrong_code else _TONES[job.state]


def extent(job: Job) -> str:
    """What the job is narrowed to, if anything."""
    code = job.entry and f"{'a check of ' * job.is_check}{job.name}"
    parts = [code, ", ".join(job.implementations), job.preset and f"preset {job.preset}"]
    return "; ".join(filter(None, [*parts, "only what the board lacks" * job.stale]))


def ago(moment: datetime) -> str:
    passed_s = (timezone.now() - moment).total_seconds()
    for unit, span_s in _SPANS_S.items():
        if passed_s >= span_s:
            return f"{formats.counted(int(passed_s // span_s), unit)} ago"
    return "just now"


def jobs_table(name: str, title: str, rows: Sequence[Job], empty: str) -> Table[Job]:
    def what(job: Job) -> Cell:
        return Cell(job.pk, f"#{job.pk} {job.kernel}", address(job.pk), note=extent(job))

    def worker(job: Job) -> str | None:
        return job.worker.name if job.worker else None

    columns: list[Column[Job]] = [
        Column("job", "Job", what, css="name"),
        Column("kernel", "Kernel", lambda job: job.kernel, only="export"),
        Column("state", "State", lambda job: Cell(job.state, tone=_tone(job))),
        Column("device", "Device", lambda job: job.device, css="name short minor"),
        Column("summary", "Outcome", lambda job: job.summary, css="prose"),
        Column("worker", "Worker", worker, css="name short minor"),
        Column("finished_at", "Ended (UTC)", lambda job: job.finished_at, css="minor"),
        Column("account", "Queued by", lambda job: job.account.username, only="export"),
        Column("created_at", "Queued (UTC)", lambda job: job.created_at, only="export"),
        Column("attempts", "Attempts", lambda job: job.attempts, only="export"),
        Column("cases_done", "Cases done", lambda job: job.cases_done, only="export"),
        Column("cases_total", "Cases", lambda job: job.cases_total, only="export"),
    ]
    return Table(name, title, columns, rows, empty=empty, sortable=False)


def cases_table(job: Job) -> Table[JobCase]:
    def status(case: JobCase) -> Cell:
        tone = _CASE_TONES.get(case["status"], "warn")
        return Cell(case["status"], case["status"].replace("_", " "), tone=tone)

    def reason(case: JobCase) -> str | None:
        return None if case["reason"] == "ok" else str(case["reason"])

    def median(case: JobCase) -> Cell:
        hint = "The code's own time was too far below the worker's"
        marks = [Mark("worker's time", "warn", hint)] if case.get("timed_by_worker") else []
        return Cell(case["time_s"], marks=marks)

    columns: list[Column[JobCase]] = [
        Column("case", "Case", itemgetter("case"), css="name"),
        Column(
            "implementation",
            "Implementation",
            itemgetter("implementation"),
            css="name short",
            only="export" if job.entry else None,
        ),
        Column("status", "Status", status),
        Column("time_s", "Median", median, short_duration),
        Column("peak_bytes", "Memory", lambda case: case.get("peak_bytes"), short_bytes),
        Column(
            "speedup",
            "Speed-up",
            lambda case: ratio(case["baseline_time_s"], case["time_s"]),
            formats.factor,
            hint="Over the baseline, which took turns with it",
        ),
        Column(
            "gap",
            "Gap",
            lambda case: ratio(case["time_s"], case["leader_time_s"]),
            formats.factor,
            hint="Its time over the leader's, when the job ended",
        ),
        Column("reason", "Reason", reason, css="prose"),
    ]
    return Table("cases", "Cases", cells.hide_empty(columns, job.cases), job.cases)


def first_errors(job: Job) -> list[JobCase]:
    """One for each reason, since one bug often fails sixty cases."""
    first = {(c["implementation"], c["reason"]): c for c in reversed(job.cases) if c["error"]}
    return list(reversed(first.values()))[:_ERRORS_SHOWN]


def workers_table(
    rows: Sequence[Worker], running: Sequence[Job], visible: Collection[Job]
) -> Table[Worker]:
    job_of = {job.worker_id: job for job in running}

    def state(worker: Worker) -> Cell:
        if worker.stopped:
            return Cell("stopped", tone="plain")
        if not worker.is_online:
            return Cell("silent", tone="bad", hint="It has not been heard from for a whole lease")
        if job := job_of.get(worker.pk):
            if job not in visible:
                return Cell("busy", tone="info")
            return Cell("busy", f"on #{job.pk}", address(job.pk), tone="info")
        return Cell("idle", tone="good")

    def seen(worker: Worker) -> Cell:
        return Cell(worker.seen_at, ago(worker.seen_at), hint=f"{format_time(worker.seen_at)} UTC")

    def kernels(worker: Worker) -> Cell:
        return Cell(len(worker.kernels), hint=", ".join(worker.kernels)[:500])

    def takes(worker: Worker) -> Cell:
        if worker.sandbox_fault:
            return Cell("named jobs", note=f"No code: {worker.sandbox_fault}")
        if worker.role == TokenRole.OWN:
            return Cell("its account's jobs")
        marks = [Mark("trusted", "good", "Its runs of a kernel's own code are verified")] * (
            worker.role == TokenRole.TRUSTED
        )
        return Cell("named jobs and code" if worker.accepts_code else "named jobs", marks=marks)

    columns: list[Column[Worker]] = [
        Column("worker", "Worker", lambda worker: worker.name, css="name short"),
        Column("state", "State", state),
        Column("seen_at", "Last seen", seen),
        Column("device", "Device", lambda worker: worker.device, css="name"),
        Column("takes", "Takes", takes, css="prose"),
        Column("kernels", "Kernels", kernels, formats.count, css="minor"),
        Column("account", "Account", lambda w: w.account.username, css="name short minor"),
    ]
    return Table("workers", "Workers", columns, rows)
