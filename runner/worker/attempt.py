"""One attempt at a job: claim it, run it, upload, and say how it went."""

import secrets
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from runner import stale
from runner.cli import tables
from runner.cli.progress import device_label
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.plan import Plan, RunOutcome, Watcher
from runner.suite import run_plan
from runner.upload.client import ServerError
from runner.upload.delivery import DeliveryReport, Destination, deliver
from runner.worker.device_worker import DeviceWorker
from runner.worker.lease import Lease
from zoo import fleet
from zoo.cases import select
from zoo.catalog import find_kernel
from zoo.errors import InputError, excerpt
from zoo.fleet import Ending
from zoo.results import Status


@dataclass(frozen=True)
class _Result:
    ending: Ending
    summary: str
    submission_ids: list[int] = field(default_factory=list)


_INTERRUPTED = _Result(Ending.INTERRUPTED, "The worker was stopped.")


def attempt(worker: DeviceWorker, job_id: int) -> None:
    """A message that leads to no claim may be dropped: the server sends another if need be."""
    claim = secrets.token_hex(16)
    with worker.alone_on_device():
        if worker.stopping.is_set():
            return
        try:
            job = worker.client.post(f"jobs/{job_id}/claim/", {"worker": worker.id, "claim": claim})
        except ServerError as error:
            worker.say(f"Passing over a message for job {job_id}: {error}")
            return
        with Lease(worker, job_id, claim) as lease:
            result = _try(worker, lease, job)
    lease.finish(result.ending, result.summary, result.submission_ids)


def plan_for(job: Mapping[str, Any], device: DeviceInfo) -> Plan:
    """Names are looked up among this host's kernel folders, and never taken for files."""
    preset = job["preset"] or None
    for name in (job["kernel"], *job["implementations"], *filter(None, [preset])):
        if not (isinstance(name, str) and fleet.NAME.match(name)):
            raise InputError(f'"{excerpt(str(name))}" is not a name')
    if job["device"] != device.model.name:
        raise InputError(f"this worker's device is now {device.model.name}")
    kernel = find_kernel(job["kernel"])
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
    )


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
    [device] = find_devices(device_label(worker.device))
    plan = plan_for(job, device)
    watcher = Watcher(on_progress=lease.advance, on_note=lease.note, cancel=lease.cancel)
    if job["stale"]:
        if not (lacking := stale.what_board_lacks(plan, worker.client, watcher)):
            return _Result(Ending.DONE, "The board is up to date.")
        plan = lacking
    lease.note(f"{plan.kernel.name}: {', '.join(entrant.name for entrant in plan.entrants)}")
    if device.busy:
        lease.note(f"warning: the device is busy ({device.busy}), so its results are marked")
    outcome = run_plan(plan, watcher)
    # Either nobody wants the part that was measured, or another attempt measures it again.
    if outcome.cancelled:
        return _INTERRUPTED
    if outcome.submissions:
        lease.log(f"\n{tables.render(outcome, plan.kernel.baselines.get(device.kind))}\n")
    delivery = _upload(worker, lease, outcome)
    if not delivery.ok and lease.cancel.is_set():
        return _INTERRUPTED
    ids = [int(receipt.id) for receipt in delivery.receipts]
    if faults := [*outcome.faults, *delivery.faults]:
        return _Result(Ending.FAILED, faults[0], ids)
    return _Result(Ending.DONE, _summary(outcome), ids)


def _upload(worker: DeviceWorker, lease: Lease, outcome: RunOutcome) -> DeliveryReport:
    to = Destination(server=worker.client.url, token=worker.client.token)
    delivery = deliver(outcome.submissions, to)
    if not delivery.ok:
        lease.log(f"{delivery.faults[0]}\nTrying again once the server answers.")
        if lease.wait_for_server():
            delivery = deliver(outcome.submissions, to)
    for receipt in delivery.receipts:
        lease.log("\n  warning: ".join([f"Uploaded {receipt.url}", *receipt.warnings]))
    return delivery


def _summary(outcome: RunOutcome) -> str:
    if not outcome.submissions:
        return "The board is up to date, but for implementations that are unavailable here."
    statuses = [case.status for submission in outcome.submissions for case in submission.cases]
    count = len(outcome.submissions)
    counts = [f"{statuses.count(s)} {s.replace('_', ' ')}" for s in Status if s in statuses]
    return f"Uploaded {count} submission{'s' * (count != 1)}. Results: {', '.join(counts)}."
