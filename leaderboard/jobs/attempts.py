"""A worker's hold on a job. Each step is one conditional UPDATE, and is safe to repeat."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F, QuerySet, Value
from django.db.models.functions import Concat
from django.utils import timezone

from leaderboard.jobs import results, turns
from leaderboard.jobs.log import extended, noted, own_line
from leaderboard.jobs.models import OPEN, Job, JobState, Worker, lease
from leaderboard.models import Token
from zoo.fleet import EMULATED, Ending

_UPLOADED_ANYWAY = " Its worker had uploaded the results by then."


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
    running = Job.objects.filter(state=JobState.RUNNING, worker=worker, claim=claim)
    for job in [*running, *turns.next_for(worker)]:
        with suppress(NotHeld):  # Another worker was quicker.
            claim_job(job, worker, claim)
            return job
    return None


def claim_job(job: Job, worker: Worker, claim: str) -> None:
    if job.device not in (worker.device, EMULATED):
        raise NotHeld("The job is for another device model.")
    if job.entry and not worker.may_run(job):
        raise NotHeld("Submitted code needs a trusted worker that accepts code and has the kernel.")
    if not worker.may_run(job):
        raise NotHeld(
            "This token may work only its own account's jobs. One that create_token makes on the "
            "server may work anyone's."
        )
    now = timezone.now()
    waiting = Job.objects.filter(pk=job.pk, state=JobState.QUEUED)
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
    job.refresh_from_db(fields=["state", "worker", "claim"])
    if (job.state, job.worker_id, job.claim) != (JobState.RUNNING, worker.pk, claim):
        raise NotHeld(f"The job's state is {job.state}.")


def extend_lease(job: Job, by: User, report: Report) -> None:
    """A lease that ran out, as when the server was down, is taken up again if nobody else has."""
    changes = {"state": JobState.RUNNING, "lease_ends_at": timezone.now() + lease()}
    _apply(job, by, report, changes)


def hand_in(job: Job, by: User, claim: str, document: bytes) -> None:
    if not _own(job, by, Report(claim=claim)).filter(state__in=OPEN).exists():
        raise _not_held(job)
    results.hand_in(job, claim, document)


def finish(
    job: Job,
    by: Token,
    report: Report,
    ending: Ending,
    summary: str,
    submissions: Sequence[int],
    doubt: str,
) -> None:
    """End the attempt, and store what it has handed in."""
    own = _own(job, by.account, report)
    if own.exists():
        results.check_uploads(job, by, submissions)
    if submissions and own.filter(state=JobState.CANCELLED, submission_ids=[]).update(
        submission_ids=list(submissions), summary=Concat("summary", Value(_UPLOADED_ANYWAY))
    ):
        raise _not_held(job)
    with transaction.atomic():
        was_open = own.filter(state__in=OPEN).select_for_update().exists()
        job.refresh_from_db(fields=["state"])
        end_attempt(job, by.account, report, ending, summary, submissions)
        if was_open and ending is not Ending.INTERRUPTED:
            job.refresh_from_db()
            results.store(job, by, doubt)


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


def hand_back(own: QuerySet[Worker]) -> None:
    """For workers that have stopped with their server, and so could not say so."""
    own.update(stopped=True)
    for worker in own:
        for job in worker.jobs.filter(state=JobState.RUNNING):
            report, why = Report(claim=job.claim), "The server was stopped."
            end_attempt(job, worker.account, report, Ending.INTERRUPTED, why, [])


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
    raise _not_held(job)


def _not_held(job: Job) -> NotHeld:
    job.refresh_from_db(fields=["state"])
    return NotHeld("The lease is lost." if job.is_open else f"The job's state is {job.state}.")
