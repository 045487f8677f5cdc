"""Trying the sandbox and the clock, before a worker takes any code."""

import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from runner.devices.base import DeviceInfo
from runner.isolation import Child
from runner.measuring.process import Entrant
from runner.measuring.sampling import CHECK_ONLY
from runner.plan import Plan
from runner.reasons import CaseFailure, Timeout
from runner.sandbox.box import Sandbox, hidden_folders
from runner.sandbox.limits import SCRATCH_FOLDERS, Limits, can_watch
from runner.suite import run_plan
from runner.worker.submitted import gpu_of
from zoo.catalog import load_kernel
from zoo.errors import InputError
from zoo.units import short_duration

_FROZEN_S = 0.3
_CLOCK_TEST = Path(__file__).with_name("clock_test")


def sandbox_fault(device: DeviceInfo, limits: Limits) -> str | None:
    """Why submitted code cannot be run safely on this device, if it cannot."""
    if sys.platform != "linux" or not can_watch():
        return "the sandbox needs Linux, with /proc/PID/task/TID/children"
    try:
        holes = _holes(device, limits)
    except InputError as error:
        return str(error)
    except CaseFailure as failure:
        return f"the sandbox does not start: {' '.join(failure.detail.split())[-400:]}"
    return f"code in the sandbox {', and '.join(holes)}" if holes else None


def clock_fault(device: DeviceInfo, limits: Limits) -> str:
    """Why the times of submitted code cannot be confirmed on this device, if they cannot."""
    if not device.traits.confirms_times:
        return "a worker cannot yet time code on a GPU from outside"
    kernel, liar = load_kernel(_CLOCK_TEST), _CLOCK_TEST / "liar.py"
    sandbox = Sandbox(limits=limits, source={liar.name: liar.read_text()}, folder=_CLOCK_TEST)
    plan = Plan(
        kernel=kernel,
        cases=kernel.cases,
        entrants=[Entrant("liar", liar, sandbox=sandbox)],
        device=device,
        rule=CHECK_ONLY,
        confirms_times=True,
    )
    if not _freezes(sandbox):
        return "the worker cannot freeze the sandbox"
    outcome = run_plan(plan)
    if outcome.faults or not outcome.submissions:
        return f"the worker's clock could not be tested: {' '.join(outcome.faults)}"
    [case] = outcome.submissions[0].cases
    if case.error or not case.time_s:
        return f"the worker's clock failed its test: {' '.join((case.error or '').split())}"
    known_s = kernel.cases[0].signature.attrs["call_s"]
    if case.time_s < known_s:
        times = f"a call of {short_duration(known_s)} for one of {short_duration(case.time_s)}"
        return f"the worker's clock failed its test: it took {times}"
    return ""


def _freezes(sandbox: Sandbox) -> bool:
    """A child that is frozen after one answer gives no second."""
    with Child("probe", sandbox=sandbox) as child:
        child.ask("ping")
        child.post("ping")
        try:
            child.receive(_FROZEN_S)
        except Timeout:
            return True
        return False


def _holes(device: DeviceInfo, limits: Limits) -> list[str]:
    with ExitStack() as stack:
        planted = []
        for folder in (*hidden_folders(), *map(Path, SCRATCH_FOLDERS)):
            with suppress(OSError):
                file = stack.enter_context(tempfile.NamedTemporaryFile(dir=folder, prefix=".zoo-"))
                planted.append(file.name)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        sandbox = Sandbox(limits=limits, gpu=gpu_of(device))
        child = stack.enter_context(Child("probe", sandbox=sandbox))
        child.ask("open_device", kind=device.kind, index=0 if sandbox.gpu else device.index)
        answer = child.ask(
            "holes",
            planted=planted,
            port=listener.getsockname()[1],
            namespace=str(Path("/proc/self/ns/pid").readlink()),
        )
        return list(answer["holes"])
