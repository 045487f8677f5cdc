"""A worker's hold on a job. Each step is one conditional UPDATE, and is safe to repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from leaderboard.jobs import queueing, results
from leaderboard.jobs.models import OPEN, Job, JobState, Worker, extended, lease, noted, own_line
from leaderboard.models import Token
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


def claim_next(worker: Worker, claim: str) -> Job | None:
    """A claim that is repeated, as after a lost answer, gets the same job."""
    running = Job.objects.filter(state=JobState.RUNNING, worker=worker, claim=claim)
    in_line = [*filter(worker.may_run, running), *queueing.next_for(worker)]
    return next((job for job in in_line if _claim(job, worker, claim)), None)


def _claim(job: Job, worker: Worker, claim: str) -> bool:
    """False if another worker was quicker."""
    now = timezone.now()
    row = Job.objects.filter(pk=job.pk)
    row.filter(state=JobState.QUEUED).update(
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
    return row.filter(state=JobState.RUNNING, worker=worker, claim=claim).exists()


def extend_lease(job: Job, by: User, report: Report) -> None:
    """A lease that ran out, as when the server was down, is taken up again if nobody else has."""
    changes = {"state": JobState.RUNNING, "lease_ends_at": timezone.now() + lease()}
    _apply(job, by, report, changes)


def hand_in(job: Job, by: User, claim: str, document: bytes) -> None:
    if not _held(job, by, claim).exists():
        raise _not_held(job)
    results.hand_in(job, claim, document)


def finish(job: Job, by: Token, report: Report, ending: Ending, summary: str, doubt: str) -> None:
    """End the attempt, and store what it has handed in."""
    with transaction.atomic():
        was_open = _held(job, by.account, report.claim).select_for_update().exists()
        end_attempt(job, by.account, report, ending, summary)
        if was_open and ending is not Ending.INTERRUPTED:
            job.refresh_from_db()
            results.store(job, by, doubt)


def end_attempt(job: Job, by: User, report: Report, ending: Ending, summary: str) -> None:
    changes: dict[str, Any]
    if ending is Ending.INTERRUPTED:
        changes = {"state": JobState.QUEUED, "attempts": F("attempts") - 1, "sent_at": None}
        changes["claim"] = ""
    elif _held(job, by, report.claim, [ending.value]).exists():
        return
    else:
        changes = {"state": ending.value, "summary": summary, "finished_at": timezone.now()}
    _apply(job, by, report, changes, own_line(f"{ending.capitalize()}. {summary}"))


def hand_back(own: QuerySet[Worker]) -> None:
    """For workers that have stopped with their server, and so could not say so."""
    own.update(stopped=True)
    for worker in own:
        for job in worker.jobs.filter(state=JobState.RUNNING):
            report, why = Report(claim=job.claim), "The server was stopped."
            end_attempt(job, worker.account, report, Ending.INTERRUPTED, why)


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


def _held(job: Job, by: User, claim: str, states: Sequence[str] = OPEN) -> QuerySet[Job]:
    # No join: after waiting for a row's lock, PostgreSQL checks only that row's columns again.
    workers = Worker.objects.filter(account=by)
    return Job.objects.filter(pk=job.pk, claim=claim, worker__in=workers, state__in=states)


def _apply(job: Job, by: User, report: Report, changes: dict[str, Any], *last: str) -> None:
    held = _held(job, by, report.claim)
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
    raise _not_held(job)


def _not_held(job: Job) -> NotHeld:
    job.refresh_from_db(fields=["state"])
    return NotHeld("The lease is lost." if job.is_open else f"The job's state is {job.state}.")
