"""What comes of a job: its documents, each case's outcome, and the rank of submitted code.

A worker hands its documents in, and they are stored in the transaction that ends the job. So a
job that is cancelled stores nothing, and one whose worker dies at any moment is stored once.
"""

import hashlib
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from django.db import transaction
from django.http import HttpRequest

from leaderboard.ingest.upload import Receipt, ingest
from leaderboard.jobs.models import Job, JobState, extended
from leaderboard.models import Case, Submission, Token
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.selection import Selection
from leaderboard.rankings.types import Ranking
from leaderboard.web import formats, links
from leaderboard.web.access import may_read_code
from zoo import documents
from zoo.compare.default_rule import estimates
from zoo.errors import InputError, excerpt, first_line, some_of
from zoo.fleet import EMULATED
from zoo.metrics import TIMED_BY_WORKER, WORKER_TIME
from zoo.results import LIBRARY_ONLY, CaseResult, RunResult, Status
from zoo.units import short_duration

# An item of Job.cases.
JobCase = dict[str, Any]

_ENDS_THE_JOB = ("exceeds a limit of the sandbox", "timed out")


def hand_in(job: Job, claim: str, body: bytes) -> None:
    digest = hashlib.sha256(body).hexdigest()
    job.pending.get_or_create(claim=claim, digest=digest, defaults={"body": body})


def store(job: Job, by: Token, doubt: str) -> None:
    """In the transaction in which the job has just ended."""
    bodies = job.pending.filter(claim=job.claim).order_by("pk").values_list("body", flat=True)
    try:
        with transaction.atomic():
            changes = _store(job, [bytes(body) for body in bodies], by, doubt)
    except InputError as error:
        summary = f"Its results were refused: {excerpt(str(error), 900)}"
        changes = {"state": JobState.FAILED, "summary": summary, "log": extended([summary])}
    Job.objects.filter(pk=job.pk).update(**changes)
    job.pending.all().delete()


def prepare_for_reader(request: HttpRequest, jobs: Sequence[Job]) -> None:
    """Changes the objects alone, which must not be saved afterwards."""
    _drop_lost_ranks(jobs)
    if not may_read_code(request):
        for job in jobs:
            _withhold_code(job)


def _withhold_code(job: Job) -> None:
    job.log, job.source = "", {}
    # A worker's own words may quote a program's command and its output.
    job.summary = "Log in to see why." if job.state == JobState.FAILED else first_line(job.summary)
    cases = [] if "cases" in job.get_deferred_fields() else job.cases
    job.cases = [case | {"error": case["error"] and first_line(case["error"])} for case in cases]


def _drop_lost_ranks(jobs: Iterable[Job]) -> None:
    """The rank that was stated when the job ended goes if its run stops counting."""
    ranked = {pk: job for job in jobs if job.placement.get("rank") for pk in job.submission_ids}
    runs = Submission.objects.filter(pk__in=ranked).exclude(entry_file="")
    for run in runs.only("withdrawn_at", "mismatch", "held_count"):
        if why := _why_rank_is_lost(run):
            job = ranked[run.pk]
            job.placement = {name: job.placement.get(name, "") for name in ("board", "doubt")}
            job.summary = f"No rank any more: {why}."


def _why_rank_is_lost(run: Submission) -> str:
    if run.withdrawn_at:
        return "its run was withdrawn"
    if run.mismatch:
        return (
            "the kernel's reference, generators or tolerances have been edited since it passed. "
            "Submit it again"
        )
    return "a time of its run is too short to be true" if run.held_count else ""


def _store(job: Job, bodies: Sequence[bytes], by: Token, doubt: str) -> dict[str, Any]:
    runs = [(_read(job, body), body) for body in bodies]
    own = next((run for run, _ in runs if job.entry and run.implementation.name == job.name), None)
    cases = [_case(job, run, case) for run, _ in runs if run is (own or run) for case in run.cases]
    bases = {case.id: case for run, _ in runs if run is not own for case in run.cases}
    defined = Case.objects.filter(kernel__name=job.kernel, in_catalogue=True)
    calls = dict(defined.values_list("name", "calls"))
    base = next((run for run, _ in runs if run is not own and run.accept), None)
    shown = estimates(base, own) if base and own else {}
    for case in cases if own else ():
        if theirs := bases.get(case["case"]):
            case |= {"baseline_time_s": theirs.time_s, "baseline_noise": theirs.noise}
        case["calls"] = calls.get(case["case"])
        case["estimate"] = asdict(shown[case["case"]]) if case["case"] in shown else None
    failed_count = sum(case["status"] == Status.FAILED for case in cases)
    changes: dict[str, Any] = {"cases": cases, "failed_count": failed_count}
    is_answered = own is not None and job.state == JobState.DONE
    if job.is_check or not runs:
        return changes | ({"summary": _correctness(job, cases)} if is_answered else {})
    # The folder's own code needs no second clock, so a fault of that clock is no doubt of it.
    verified = by.is_trusted and doubt in ("", job.clock_fault)
    if own:
        doubt = doubt or _why_unconfirmed(job, by, cases)
    receipts: dict[int, Receipt] = {}
    # The baseline first: of several entries with its name, the oldest counts.
    for run, body in sorted(runs, key=lambda pair: pair[0] is own):
        if run is own:
            verified = not doubt
            receipts[id(run)] = ingest(body, job.account, verified=verified, code=job.code)
        else:
            receipts[id(run)] = ingest(body, by.account, verified=verified)
    in_order = [receipts[id(run)] for run, _ in runs]
    changes |= {
        "verified": verified and bool(own or not job.entry),
        "submission_ids": [each.submission_id for each in in_order],
        "log": extended([f"warning: {text}" for each in in_order for text in each.warnings]),
    }
    if own:
        placement = _placement(job, receipts[id(own)].submission_id, cases)
        changes["placement"] = placement | {"doubt": doubt}
        if is_answered:
            changes["summary"] = _answer(job, cases, changes["placement"])
    return changes


def _why_unconfirmed(job: Job, by: Token, cases: Sequence[JobCase]) -> str:
    if not by.is_trusted:
        return "the worker's token is not trusted"
    lacking = [c["case"] for c in cases if c["time_s"] is not None and not c["worker_time_s"]]
    if not lacking:
        return ""
    return job.clock_fault or f"the worker's own clock confirmed no time on {some_of(lacking)}"


def _read(job: Job, body: bytes) -> RunResult:
    run = documents.read(body)
    device = EMULATED if run.device.kind == EMULATED else run.device.name
    # A folder's own program may call its device what it likes.
    if run.kernel_id != job.kernel or (job.entry and device != job.device):
        raise InputError(f"a document is of {run.kernel_id} on {device}, and not of this job")
    return run


def _case(job: Job, run: RunResult, case: CaseResult) -> JobCase:
    is_timed = (job.is_timed_check or not job.is_check) and case.status is not Status.FAILED
    stated = {metric.name: metric.value for metric in case.metrics} if is_timed else {}
    return {
        "case": case.id,
        "implementation": run.implementation.name,
        "status": case.status.value,
        "reason": case.accept_reason,
        "error": case.error,
        "time_s": case.time_s if is_timed else None,
        "noise": case.noise if is_timed else None,
        "peak_bytes": case.peak_bytes,
        "worker_time_s": stated.get(WORKER_TIME),
        "timed_by_worker": bool(stated.get(TIMED_BY_WORKER)),
        "library_only": bool(run.library and run.library.only),
        "baseline_time_s": None,
        "leader_time_s": None,
    }


def _placement(job: Job, submission_id: int, cases: Sequence[JobCase]) -> dict[str, Any]:
    """Also gives each case the leader's time."""
    run = Submission.objects.select_related("entry__board").get(pk=submission_id)
    entry, board = run.entry, run.entry.board
    page = partial(
        links.board, board.kernel.name, board.device.name, board.timing, preset=job.preset
    )
    if run.mismatch:
        why = "the worker's copy of the kernel's folder differs from the server's"
        return {"board": page(), "why_unranked": f"{why}. Submit it again once they are the same"}
    selection = Selection(preset=job.preset or None)
    try:
        ranking = rank(board, selection)
    except InputError as error:  # Only the worker knows the preset.
        return {"board": page(), "why_unranked": str(error)}
    if dtype := _dtype_to_rank_on(ranking, cases):
        ranking = rank(board, replace(selection, dtype=dtype))
    placement: dict[str, Any] = {
        "board": page(dtype=dtype),
        "dtype": dtype,
        "ranked_count": len(ranking.ranked),
    }
    shown = next((each for each in ranking.entries if each.entry_id == entry.pk), None)
    if not shown or shown.submission_id != submission_id:
        return placement | {
            "why_unranked": "The board shows another run of this name.",
            "keeps_earlier": bool(shown and shown.failed_submission_id == submission_id),
        }
    if shown.rank is None or ranking.higher_is_better:
        return placement | {"rank": shown.rank, "why_unranked": shown.reason}
    leader = ranking.ranked[0]
    times_s = dict(zip((case.name for case in ranking.cases), leader.values, strict=True))
    for case in cases:
        case["leader_time_s"] = times_s.get(case["case"])
    return placement | {
        "rank": shown.rank,
        "tied": shown.tied,
        "score": shown.score,
        "leader": leader.implementation,
        "gap": shown.gap,
        "speedup": shown.speedup,
    }


def _dtype_to_rank_on(ranking: Ranking, cases: Sequence[JobCase]) -> str | None:
    """For code that skips some dtypes and fails nothing: the commonest that it ran in full."""
    skipped = {case["case"] for case in cases if case["status"] == Status.SKIPPED}
    lacking = {case.dtype for case in ranking.cases if case.name in skipped}
    if not lacking or any(case["status"] == Status.FAILED for case in cases):
        return None
    whole = [case.dtype for case in ranking.cases if case.dtype and case.dtype not in lacking]
    return statistics.mode(whole) if whole else None


def _correctness(job: Job, cases: Sequence[JobCase]) -> str:
    total = formats.counted(max(job.cases_total, len(cases)), "case")
    rest = " The job ended there, before the rest." * (job.cases_total > len(cases))
    if failed := [case for case in cases if case["status"] == Status.FAILED]:
        return f"Failed {len(failed)} of {total}: {_reasons(failed)}.{rest}"
    if skipped := [case for case in cases if case["status"] == Status.SKIPPED]:
        passed = len(cases) - len(skipped)
        lead = f"Passed {passed} and skipped" if passed else "Skipped"
        return f"{lead} {len(skipped)} of {total}: {_reasons(skipped)}.{rest}"
    library = f" {LIBRARY_ONLY}" * any(case["library_only"] for case in cases)
    return f"Passed {formats.counted(len(cases), 'case')}.{rest}{library}"


def _reasons(cases: Sequence[JobCase]) -> str:
    # These end the whole job, so the summary says which limit it was.
    whys = (c["error"] if c["reason"] in _ENDS_THE_JOB else c["reason"] for c in cases)
    return ", ".join(dict.fromkeys(whys))[:500]


def _answer(job: Job, cases: Sequence[JobCase], placement: dict[str, Any]) -> str:
    parts = [_correctness(job, cases)]
    if placement.get("rank"):
        place = f"{'Shares rank' if placement.get('tied') else 'Rank'} {placement['rank']}"
        facts = [f"{place} of {placement['ranked_count']}"]
        if over := [each for each in (job.preset, placement.get("dtype")) if each]:
            facts[0] += f" on {' and '.join(over)}"
        if score := placement.get("score"):
            facts[0] += f" at {short_duration(score)}"
        if placement["rank"] > 1 and placement.get("gap"):
            facts.append(f"{formats.factor(placement['gap'])} the time of {placement['leader']}")
        if speedup := placement.get("speedup"):
            facts.append(f"{formats.factor(speedup)} the speed of the baseline")
        parts.append(f"{', '.join(facts)}.")
    elif not any(case["status"] == Status.FAILED for case in cases):
        is_whole = all(case["status"] != Status.SKIPPED for case in cases)
        why = placement["why_unranked"] if is_whole else "a rank needs every case"
        parts.append(f"No rank: {why.rstrip('.')}.")
    elif placement.get("keeps_earlier"):
        parts.append("The board keeps the latest code of this name that passed.")
    if replaced := [case["case"] for case in cases if case["timed_by_worker"]]:
        parts.append(
            f"The worker's time is stored in place of the code's own on {some_of(replaced)}."
        )
    if (doubt := placement["doubt"]) and doubt not in parts[0]:
        parts.append(f"Not verified: {doubt.rstrip('.')}.")
    elif placement.get("rank") and not doubt:
        parts.append("Verified.")
    return " ".join(parts)
