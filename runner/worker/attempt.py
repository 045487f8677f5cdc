"""One attempt at a job: claim it, run it, upload, and say how it went."""

import secrets
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from runner import stale, tuning
from runner.cli.progress import device_label
from runner.console import say
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.plan import Plan, RunOutcome, Watcher
from runner.problem_sets.following import follow
from runner.report import terminal
from runner.report.model import reports_of
from runner.suite import run_plan
from runner.upload.client import ServerError
from runner.upload.delivery import Destination, deliver
from runner.worker.device_worker import DeviceWorker
from runner.worker.lease import Lease
from runner.worker.submitted import run_submitted
from zoo import documents, fleet
from zoo.cases import select
from zoo.catalog import KernelFolder, find_kernel
from zoo.errors import InputError, excerpt
from zoo.fleet import Ending
from zoo.results import Status


@dataclass(frozen=True)
class _Result:
    ending: Ending
    summary: str
    # Why its times are not to be called verified.
    doubt: str = ""


_INTERRUPTED = _Result(Ending.INTERRUPTED, "The worker was stopped.")


def attempt(worker: DeviceWorker, job_id: int | None = None) -> bool:
    """Run the job that the server says is next, if there is one.

    `job_id` is that of the message that woke the worker. One that leads to no claim may be
    dropped: the server sends another if need be.
    """
    claim = secrets.token_hex(16)
    with worker.alone_on_device():
        if worker.stopping.is_set():
            return False
        try:
            job = worker.client.post("jobs/claim/", {"worker": worker.id, "claim": claim})
            why_not = "no job waits for this worker"
        except ServerError as error:
            job, why_not = None, str(error)
        if not job:
            if job_id is not None:
                worker.say(f"Passing over a message for job {job_id}: {why_not}")
            return False
        with Lease(worker, job["id"], claim) as lease:
            result = _try(worker, lease, job)
    lease.finish(result.ending, result.summary, result.doubt)
    return True


def plan_for(job: Mapping[str, Any], device: DeviceInfo) -> Plan:
    """Names are looked up among this host's kernel folders, and never taken for files."""
    preset = job["preset"] or None
    kernel = _kernel_for(job, device)
    offered = kernel.implementations(device.kind)
    if unknown := [name for name in job["implementations"] if name not in offered]:
        raise InputError(f'this worker\'s {kernel.name} has no "{unknown[0]}" for {device.kind}')
    if not offered:
        raise InputError(f"this worker's {kernel.name} has no implementation for {device.kind}")
    named = [Entrant(name, offered[name], required=True) for name in job["implementations"]]
    return Plan(
        kernel=kernel,
        cases=select(kernel.cases, preset=preset),
        entrants=named or [Entrant(name, path) for name, path in offered.items()],
        device=device,
        # A job asks for a place on the board, however its worker was installed.
        branch="",
        ceilings=True,
        resources=True,
    )


def _kernel_for(job: Mapping[str, Any], device: DeviceInfo) -> KernelFolder:
    for name in (job["kernel"], *job["implementations"], *filter(None, [job["preset"]])):
        if not (isinstance(name, str) and fleet.NAME.match(name)):
            raise InputError(f'"{excerpt(str(name))}" is not a name')
    if job["device"] != device.model.name and device.kind != fleet.EMULATED:
        raise InputError(f"this worker's device is now {device.model.name}")
    return follow(find_kernel(job["kernel"]), say, may_write=False)


def _try(worker: DeviceWorker, lease: Lease, job: Mapping[str, Any]) -> _Result:
    try:
        return _run(worker, lease, job)
    except (InputError, OSError) as error:
        return _Result(Ending.FAILED, str(error))
    # A kernel's reference runs in this process, and may raise anything.
    except (Exception, SystemExit) as error:
        lease.note(traceback.format_exc())
        return _Result(Ending.FAILED, f"{type(error).__name__}: {error}")


def _run(worker: DeviceWorker, lease: Lease, job: Mapping[str, Any]) -> _Result:
    # Found afresh, for its clocks and whether something else is using it.
    is_emulated = job["device"] == fleet.EMULATED
    [device] = find_devices(fleet.EMULATED if is_emulated else device_label(worker.device))
    watcher = Watcher(on_progress=lease.advance, on_note=lease.note, cancel=lease.cancel)
    if device.busy:
        lease.note(f"warning: the device is busy ({device.busy}), so its results are marked")
    if job["entry"]:
        if worker.limits is None:
            raise InputError("this worker takes no submitted code")
        kernel = _kernel_for(job, device)
        lease.note(f"{kernel.name}: {job['name']}, in the sandbox")
        outcome = run_submitted(
            job,
            kernel,
            device,
            worker.limits,
            worker.code_folder,
            watcher,
            worker.build_timeout_s,
            worker.clock_fault,
            worker.warm,
        )
    else:
        plan = replace(plan_for(job, device), build_timeout_s=worker.build_timeout_s)
        plan = tuning.with_tuned_values(plan, lambda: worker.client, watcher)
        if job["stale"]:
            lacking = stale.what_board_lacks(plan, worker.client, watcher, verified=worker.trusted)
            if not lacking:
                return _Result(Ending.DONE, "The board is up to date.")
            plan = lacking
        kernel = plan.kernel
        lease.note(f"{kernel.name}: {', '.join(entrant.name for entrant in plan.entrants)}")
        outcome = run_plan(replace(plan, warm=worker.warm), watcher)
    # Either nobody wants the part that was measured, or another attempt measures it again.
    if outcome.cancelled:
        return _INTERRUPTED
    if outcome.submissions and not job["check"]:
        reports, rest = reports_of(kernel, outcome), "Each submission's page has all."
        lease.log(f"\n{terminal.one_kernel(reports, terminal.MOST_CASES, rest)}\n")
    for submission in outcome.submissions:
        documents.validate(submission)
        if not lease.hand_in(documents.dumps(submission).encode()):
            return _INTERRUPTED
    # Whatever waits in this data folder's outbox.
    deliver([], Destination(server=worker.client.url, token=worker.client.token, preset=None))
    doubt = next(iter(outcome.doubts), "")
    if outcome.faults:
        return _Result(Ending.FAILED, outcome.faults[0], doubt)
    return _Result(Ending.DONE, _summary(outcome, job["check"]), doubt)


def _summary(outcome: RunOutcome, is_check: bool) -> str:
    if not outcome.submissions:
        return "The board is up to date, but for implementations that are unavailable here."
    statuses = [case.status for submission in outcome.submissions for case in submission.cases]
    count = len(outcome.submissions)
    counts = [f"{statuses.count(s)} {s.replace('_', ' ')}" for s in Status if s in statuses]
    lead = "Checked" if is_check else f"Uploaded {count} submission{'s' * (count != 1)}"
    return f"{lead}. Results: {', '.join(counts)}."
