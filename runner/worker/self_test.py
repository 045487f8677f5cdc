"""Trying the sandbox, before a worker takes any code."""

import socket
import sys
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from runner.devices.base import DeviceInfo
from runner.isolation import Child
from runner.reasons import CaseFailure
from runner.sandbox.box import Sandbox, hidden_folders
from runner.sandbox.limits import SCRATCH_FOLDERS, Limits, can_watch
from zoo.errors import InputError

_LIMIT_S = 180.0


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
    except TimeoutError:
        return f"the sandbox does not start within {_LIMIT_S:g} s"
    return f"code in the sandbox {', and '.join(holes)}" if holes else None


def _holes(device: DeviceInfo, limits: Limits) -> list[str]:
    with ExitStack() as stack:
        planted = []
        for folder in (*hidden_folders(), *map(Path, SCRATCH_FOLDERS)):
            with suppress(OSError):
                file = stack.enter_context(tempfile.NamedTemporaryFile(dir=folder, prefix=".zoo-"))
                planted.append(file.name)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        sandbox = Sandbox(limits=limits, with_gpus=device.kind == "cuda")
        child = stack.enter_context(closing(Child(threading.Event(), sandbox=sandbox)))
        child.ask("open", _LIMIT_S, kind=device.kind, index=device.index, timed=False)
        answer = child.ask(
            "probe.holes",
            _LIMIT_S,
            planted=planted,
            port=listener.getsockname()[1],
            namespace=str(Path("/proc/self/ns/pid").readlink()),
        )
        return list(answer["holes"])
