"""Jobs and workers as the rows of tables."""

from collections.abc import Collection, Sequence
from datetime import datetime
from operator import itemgetter

from django.utils import timezone

from leaderboard.jobs.models import Job, JobState, Worker
from leaderboard.jobs.queueing import address
from leaderboard.jobs.results import JobCase, is_wrong_code
from leaderboard.models.tokens import TokenRole
from leaderboard.rankings.arithmetic import ratio
from leaderboard.web import cells, formats
from leaderboard.web.tables import Cell, Column, Mark, Table, Tone, format_time
from zoo.units import short_duration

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


def state_mark(job: Job) -> Mark:
    return Mark(job.state, _tone(job))


def _tone(job: Job) -> Tone:
    return "bad" if is_wrong_code(job) else _TONES[job.state]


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
    rows: Sequence[Worker], running: Sequence[Job], visible: Collection[Job] | None = None
) -> Table[Worker]:
    job_of = {job.worker_id: job for job in running}

    def state(worker: Worker) -> Cell:
        if worker.stopped:
            return Cell("stopped", tone="plain")
        if not worker.is_online:
            return Cell("silent", tone="bad", hint="It has not been heard from for a whole lease")
        if job := job_of.get(worker.pk):
            if visible is not None and job not in visible:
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
