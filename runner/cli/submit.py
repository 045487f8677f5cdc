"""Send code to a server, where a worker checks it, times it and ranks it."""

import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.cli import tables
from runner.cli.command import FAILED, FAULT, FINE, INTERRUPTED
from runner.cli.progress import counter
from runner.console import printable, say
from runner.upload.client import Client, ServerError, server_url
from runner.upload.delivery import Destination
from zoo import submitted_code
from zoo.errors import InputError, some_of
from zoo.sources import included_files
from zoo.submitted_code import SubmittedCode
from zoo.text import decode, read_file
from zoo.units import format_duration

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
    add("--json", action="store_true", help="print the job as the REST API gives it")
    add("--server", metavar="URL", help="default: ZOO_SERVER, or else this installation")


def run(options: Namespace) -> int:
    code = read_code([Path(name) for name in options.files], options.name)
    order = {name: getattr(options, name) for name in ("kernel", "device", "preset", "check")}
    order |= vars(code)
    with _destination(options).connect() as (client, _):
        try:
            status, answer = client.request("jobs/", json.dumps(order).encode())
        except ServerError as error:
            if error.status not in (400, 409):
                raise
            raise InputError(str(error).partition(f"{error.status}: ")[2] or str(error)) from None
        [job] = answer["jobs"]
        verb = "Submitted" if status == 201 else "Already submitted"
        files = some_of(list(dict.fromkeys([code.entry, *code.source])))
        say(f"{verb} {files} as job {job['id']} on {job['device']}: {job['url']}")
        for warning in answer["warnings"]:
            say(f"warning: {warning}")
        try:
            job = _follow(client, job["id"]) if options.wait else client.get(f"jobs/{job['id']}/")
        except KeyboardInterrupt:
            say("Interrupted, but the job goes on. To follow it, run this command again.")
            say(f"To cancel it, go to {job['url']}")
            return INTERRUPTED
    if options.json:
        print(json.dumps(job, indent=2))
    elif job["finished_at"]:
        text, encoding = printable(render(job)), sys.stdout.encoding or "utf-8"
        print(f"\n{text}".encode(encoding, "replace").decode(encoding))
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


def render(job: Job) -> str:
    """The answer comes last, where the eye lands."""
    links = [f"Leaderboard: {job['board_url']}"] if job["board_url"] else []
    prefix = {"failed": "The job failed: "}.get(job["state"], "")
    parts = [_table(job), list(_failures(job)), list(_printed(job))]
    parts.append([prefix + job["summary"], *links, f"Job: {job['url']}"])
    return "\n\n".join("\n".join(part) for part in parts if part)


def _destination(options: Namespace) -> Destination:
    server = options.server or os.environ.get("ZOO_SERVER")
    return Destination(
        server=server_url(server) if server else None,
        token=os.environ.get("ZOO_TOKEN", "").strip() or None,
        local_server=getattr(options, "local_server", None),
    )


def _follow(client: Client, job_id: int) -> Job:
    started = heard_at = time.monotonic()
    told = ""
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
        if news != told:
            say(told := news)
        time.sleep(min(max((time.monotonic() - started) / 30, _FIRST_PAUSE_S), _LONGEST_PAUSE_S))


def _progress(job: Job) -> str:
    if job["state"] == "queued":
        return f"Waiting, number {job['place'] or 1} in line."
    count = f" {counter(job['cases_done'], job['cases_total'])}" * bool(job["cases_total"])
    return f"[{job['worker']}{count}] Running"


def _table(job: Job) -> list[str]:
    def shown(time_s: float | None) -> str:
        return format_duration(time_s) if time_s else ""

    def factor(over: float | None, under: float | None) -> str:
        return f"{over / under:.2f}x" if over and under else ""

    rows: list[Sequence[str]] = [("case", "status", "median", "speed-up", "vs leader")]
    for case in job["cases"]:
        time_s, status = case["time_s"], case["status"].replace("failed", "FAILED")
        against = factor(case["baseline_time_s"], time_s), factor(time_s, case["leader_time_s"])
        status += ", worker's time" * case.get("timed_by_worker", False)
        rows += tables.named_row(case["case"], (status, shown(time_s), *against))
    return tables.columns(rows, "<<>>>") if job["cases"] else []


def _failures(job: Job) -> Iterator[str]:
    errors = [
        tables.CaseError(case["case"], case["status"] == "failed", case["reason"], case["error"])
        for case in job["cases"]
        if case["error"]
    ]
    return tables.errors_of(job["name"], errors)


def _printed(job: Job) -> Iterator[str]:
    """Whoever prints in a kernel is debugging it."""
    mark = f"{job['name']} printed: "
    return iter(dict.fromkeys(line for line in job["log"].splitlines() if line.startswith(mark)))


def _exit_status(job: Job) -> int:
    if job["state"] != "done":
        return INTERRUPTED if job["state"] == "cancelled" else FAULT
    return FAILED if any(case["status"] == "failed" for case in job["cases"]) else FINE
