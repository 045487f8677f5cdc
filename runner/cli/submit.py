"""Send code to a server, where a worker checks it, times it and ranks it."""

import json
import os
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from threading import Event
from typing import Any

from runner.cli.command import FAILED, FAULT, FINE, INTERRUPTED, add_verbose
from runner.cli.progress import counter
from runner.console import say, show
from runner.reasons import Cancelled
from runner.report import terminal
from runner.report.model import CaseReport, Report
from runner.upload import delivery
from runner.upload.client import Client, ServerError
from zoo import submitted_code
from zoo.compare.evidence import Estimate
from zoo.errors import InputError, some_of
from zoo.results import LibraryUse, Status
from zoo.sources import included_files
from zoo.submitted_code import SubmittedCode
from zoo.text import decode, read_file

Job = Mapping[str, Any]

_FIRST_PAUSE_S = 0.2
_LONGEST_PAUSE_S = 2.0
# How long a server may be away, as during a restart, before the wait is given up.
_PATIENCE_S = 120.0


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files", metavar="FILE", nargs="+", help="a .cu, .cpp, .py or .json file, then any it needs"
    )
    add("--kernel", metavar="K", required=True)
    add("--name", default="", help="of its entry on the board (default: the first file's)")
    add("--device", metavar="MODEL", default="", help="or cpu or cuda (default: one that suits it)")
    add("--preset", metavar="P", default="", help="only the cases in this preset")
    add("--check", action="store_true", help="only check the smoke cases; no time and no board")
    add("--wait", action="store_true", help="follow the job, and exit as run_benchmarks would")
    add("--json", action="store_true", help="print the REST API's job, with its report")
    add_verbose(parser)
    delivery.add_server(parser, "default: ZOO_SERVER, or else this installation")


def run(options: Namespace) -> int:
    code = read_code([Path(name) for name in options.files], options.name)
    order = {name: getattr(options, name) for name in ("kernel", "device", "preset", "check")}
    order |= vars(code)
    with delivery.named_server(options).connect() as (client, _):
        job, _ = place(client, order, say)
        try:
            if options.wait:
                job = follow(client, job["id"], lambda done, total, news: say(news), Event())
            else:
                job = client.get(f"jobs/{job['id']}/")
        except KeyboardInterrupt:
            say("Interrupted, but the job goes on. To follow it, run this command again.")
            say(f"To cancel it, go to {job['url']}")
            return INTERRUPTED
    if options.json:
        report = report_of(job).to_document() if job["finished_at"] else None
        print(json.dumps({**job, "report": report}, indent=2))
    elif job["finished_at"]:
        show("\n" + _render(job, None if options.verbose else terminal.MOST_CASES))
    return _exit_status(job) if options.wait else FINE


def read_code(paths: Sequence[Path], name: str) -> SubmittedCode:
    """With the code that the files import or include. They keep their places beside one another."""
    for path in paths:
        if not path.is_file():
            why = "is a folder; name its files" if path.is_dir() else "does not exist"
            raise InputError(f"{path} {why}")
    # An absolute #include would mean the worker's file, so this machine's is not sent.
    needed = [file for path in paths for file in included_files(Path(os.path.relpath(path)))]
    wanted = [*paths, *(file for file in needed if not file.is_absolute())]
    files = list(dict.fromkeys(Path(os.path.normpath(file.absolute())) for file in wanted))
    root = Path(os.path.commonpath([file.parent for file in files]))
    source = {}
    for file in files:
        relative = file.relative_to(root).as_posix()
        try:
            source[relative] = decode(read_file(file, submitted_code.MAX_SOURCE_BYTES))
        except InputError as error:
            raise error.within(relative) from None
    return submitted_code.accept(source, next(iter(source)), name)


def _render(job: Job, most_cases: int | None) -> str:
    report, summary = (
        report_of(job),
        "The job failed: " * (job["state"] == "failed") + job["summary"],
    )
    links = [f"Leaderboard: {job['board_url']}"] if job["board_url"] else []
    details = terminal.details([report], most_cases, "The job's page and --verbose show all.")
    return terminal.paragraphs(*details, printed(job), [summary, *links, f"Job: {job['url']}"])


def place(
    client: Client, order: Mapping[str, Any], note: Callable[[str], None]
) -> tuple[Job, bool]:
    """The job, and whether it is new."""
    try:
        status, answer = client.request("jobs/", json.dumps(order).encode())
    except ServerError as error:
        if error.status not in (400, 409):
            raise
        raise InputError(str(error).partition(f"{error.status}: ")[2] or str(error)) from None
    [job] = answer["jobs"]
    verb = "Submitted" if status == 201 else "Already submitted"
    files = some_of(list(dict.fromkeys([order["entry"], *order["source"]])))
    note(f"{verb} {files} as job {job['id']} on {job['device']}: {job['url']}")
    for warning in answer["warnings"]:
        note(f"warning: {warning}")
    return job, status == 201


def follow(
    client: Client, job_id: int, on_news: Callable[[int, int, str], None], cancel: Event
) -> Job:
    """Until it ends. `on_news` gets the cases done, their total and a line."""
    started = heard_at = time.monotonic()
    told, counts = "", (0, 0)
    while True:
        try:
            job: Job = client.get(f"jobs/{job_id}/")
        except ServerError as error:
            if not error.transient or time.monotonic() - heard_at > _PATIENCE_S:
                raise
            news = f"warning: {error}; waiting for it"
        else:
            if job["finished_at"]:
                return job
            heard_at, news = time.monotonic(), _progress(job)
            counts = job["cases_done"], job["cases_total"]
        if news != told:
            on_news(*counts, told := news)
        pause_s = min(max((time.monotonic() - started) / 30, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        if cancel.wait(pause_s):
            raise Cancelled


def _progress(job: Job) -> str:
    if job["state"] == "queued":
        return f"Waiting, number {job['place'] or 1} in line."
    count = f" {counter(job['cases_done'], job['cases_total'])}" * bool(job["cases_total"])
    return f"[{job['worker']}{count}] Running"


def report_of(job: Job) -> Report:
    """Of a job that has ended."""
    shared = ["case", "reason", "error", "time_s", "baseline_time_s", "leader_time_s"]
    shared += ["noise", "baseline_noise", "calls", "peak_bytes"]
    cases = [
        CaseReport(
            status=Status(case["status"]),
            timed_by_worker=case.get("timed_by_worker", False),
            estimate=Estimate(**case["estimate"]) if case.get("estimate") else None,
            **{name: case.get(name) for name in shared},
        )
        for case in job["cases"]
    ]
    is_library_only = any(case.get("library_only") for case in job["cases"])
    return Report(
        library=LibraryUse(operations=(), only=True) if is_library_only else None,
        kernel=job["kernel"],
        implementation=job["name"],
        device=job["device"],
        cases=cases,
        failure=job["summary"] * any(case.status is Status.FAILED for case in cases),
        gap=(job["summary"] or job["state"]) * (job["state"] != "done"),
        not_run=max(job["cases_total"] - len(cases), 0),
        remark=f"Rank {job['rank']} of {job['ranked_count']}." if job["rank"] else "",
    )


def printed(job: Job) -> Iterator[str]:
    """Whoever prints in a kernel is debugging it."""
    mark = f"{job['name']} printed: "
    return iter(dict.fromkeys(line for line in job["log"].splitlines() if line.startswith(mark)))


def _exit_status(job: Job) -> int:
    if job["state"] != "done":
        return INTERRUPTED if job["state"] == "cancelled" else FAULT
    return FAILED if any(case["status"] == "failed" for case in job["cases"]) else FINE
