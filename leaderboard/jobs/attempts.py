"""A worker's hold on a job. Each step is one conditional UPDATE, and is safe to repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import F, QuerySet
from django.utils import timezone

from leaderboard.jobs.log import extended, noted, own_line
from leaderboard.jobs.models import OPEN, Job, JobState, Worker, lease
from zoo.fleet import Ending


class NotHeld(Exception):
    """The job is not this worker's to run."""


@dataclass(frozen=True, kw_only=True)
class Report:
    claim: str
    cases_done: int = 0
    cases_total: int = 0
    # How many of the attempt's lines came before these.
    first_line: int = 0
    lines: Sequence[str] = ()


def claim_job(job: Job, worker: Worker, claim: str) -> None:
    now = timezone.now()
    waiting = Job.objects.filter(pk=job.pk, state=JobState.QUEUED, device=worker.device)
    waiting.update(
        state=JobState.RUNNING,
        attempts=F("attempts") + 1,
        worker=worker,
        claim=claim,
        started_at=now,
        lease_ends_at=now + lease(),
        cases_done=0,
        cases_total=0,
        lines_received=0,
        log=noted(f"Started by {worker.name}."),
    )
    job.refresh_from_db()
    if (job.state, job.worker_id, job.claim) != (JobState.RUNNING, worker.pk, claim):
        if job.device != worker.device:
            raise NotHeld("The job is for another device model.")
        raise NotHeld(f"The job's state is {job.state}.")


def extend_lease(job: Job, by: User, report: Report) -> None:
    """A lease that ran out, as when the server was down, is taken up again if nobody else has."""
    changes = {"state": JobState.RUNNING, "lease_ends_at": timezone.now() + lease()}
    _apply(job, by, report, changes)


def end_attempt(
    job: Job, by: User, report: Report, ending: Ending, summary: str, submissions: Sequence[int]
) -> None:
    changes: dict[str, Any]
    if ending is Ending.INTERRUPTED:
        changes = {"state": JobState.QUEUED, "attempts": F("attempts") - 1, "sent_at": None}
        changes["claim"] = ""
    elif job.state == ending and _own(job, by, report).exists():
        return
    else:
        changes = {"state": ending.value, "summary": summary, "submission_ids": list(submissions)}
        changes["finished_at"] = timezone.now()
    _apply(job, by, report, changes, own_line(f"{ending.capitalize()}. {summary}"))


def expire_leases() -> None:
    lapsed = Job.objects.filter(state=JobState.RUNNING, lease_ends_at__lt=timezone.now())
    for job_id, attempts in lapsed.values_list("pk", "attempts"):
        row = lapsed.filter(pk=job_id, attempts=attempts)
        silent = f"The worker went silent in attempt {attempts} of {settings.ZOO_JOB_ATTEMPTS}."
        if attempts < settings.ZOO_JOB_ATTEMPTS:
            row.update(state=JobState.QUEUED, sent_at=None, log=noted(f"{silent} Queued again."))
        else:
            ending = {"state": JobState.FAILED, "summary": silent, "finished_at": timezone.now()}
            row.update(**ending, claim="", log=noted(f"Failed. {silent}"))


def _own(job: Job, by: User, report: Report) -> QuerySet[Job]:
    # No join: after waiting for a row's lock, PostgreSQL checks only that row's columns again.
    workers = Worker.objects.filter(account=by)
    return Job.objects.filter(pk=job.pk, claim=report.claim, worker__in=workers)


def _apply(job: Job, by: User, report: Report, changes: dict[str, Any], *last: str) -> None:
    held = _own(job, by, report).filter(state__in=OPEN)
    # Again only if a repeat of this very report has got in between.
    while (received := held.values_list("lines_received", flat=True).first()) is not None:
        lines = report.lines[max(received - report.first_line, 0) :]
        if held.filter(lines_received=received).update(
            **changes,
            cases_done=min(report.cases_done, report.cases_total),
            cases_total=report.cases_total,
            lines_received=max(received, report.first_line + len(report.lines)),
            log=extended([*lines, *last]),
        ):
            return
    job.refresh_from_db()
    raise NotHeld("The lease is lost." if job.is_open else f"The job's state is {job.state}.")
