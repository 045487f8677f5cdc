"""Jobs and workers as the rows of tables."""

from collections.abc import Sequence
from datetime import datetime

from django.utils import timezone

from leaderboard.jobs.models import Job, JobState, Worker
from leaderboard.jobs.queueing import address
from leaderboard.web import formats
from leaderboard.web.tables.model import Cell, Column, Mark, Table, Tone, format_time

_TONES: dict[str, Tone] = {
    JobState.QUEUED: "plain",
    JobState.RUNNING: "info",
    JobState.DONE: "good",
    JobState.FAILED: "bad",
    JobState.CANCELLED: "warn",
}
_SPANS_S = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def state_mark(job: Job) -> Mark:
    return Mark(job.state, _TONES[job.state])


def extent(job: Job) -> str:
    """What the job is narrowed to, if anything."""
    parts = [", ".join(job.implementations), job.preset and f"preset {job.preset}"]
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
        Column("state", "State", lambda job: Cell(job.state, tone=_TONES[job.state])),
        Column("device", "Device", lambda job: job.device, css="name short"),
        Column("summary", "Outcome", lambda job: job.summary, css="prose"),
        Column("worker", "Worker", worker, css="name short minor"),
        Column("finished_at", "Ended (UTC)", lambda job: job.finished_at),
        Column("account", "Queued by", lambda job: job.account.username, only="export"),
        Column("created_at", "Queued (UTC)", lambda job: job.created_at, only="export"),
        Column("attempts", "Attempts", lambda job: job.attempts, only="export"),
        Column("cases_done", "Cases done", lambda job: job.cases_done, only="export"),
        Column("cases_total", "Cases", lambda job: job.cases_total, only="export"),
    ]
    return Table(name, title, columns, rows, empty=empty, sortable=False)


def workers_table(rows: Sequence[Worker], running: Sequence[Job]) -> Table[Worker]:
    job_of = {job.worker_id: job for job in running}

    def state(worker: Worker) -> Cell:
        if worker.stopped:
            return Cell("stopped", tone="plain")
        if not worker.is_online:
            return Cell("silent", tone="bad", hint="It has not been heard from for a whole lease")
        if job := job_of.get(worker.pk):
            return Cell("busy", f"on #{job.pk}", address(job.pk), tone="info")
        return Cell("idle", tone="good")

    def seen(worker: Worker) -> Cell:
        return Cell(worker.seen_at, ago(worker.seen_at), hint=f"{format_time(worker.seen_at)} UTC")

    def kernels(worker: Worker) -> Cell:
        return Cell(len(worker.kernels), hint=", ".join(worker.kernels)[:500])

    columns: list[Column[Worker]] = [
        Column("worker", "Worker", lambda worker: worker.name, css="name short"),
        Column("state", "State", state),
        Column("seen_at", "Last seen", seen),
        Column("device", "Device", lambda worker: worker.device, css="name"),
        Column("kernels", "Kernels", kernels, formats.count, css="minor"),
        Column("account", "Account", lambda w: w.account.username, css="name short minor"),
    ]
    return Table("workers", "Workers", columns, rows)
