"""One run of a kernel folder's own program: what it printed, and how it ended."""

import os
import signal
import sys
import tempfile
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from runner.devices.base import DeviceInfo
from runner.isolation import Child
from runner.measuring.process import Entrant
from runner.reasons import CaseFailure
from zoo.catalog import MANIFEST, load_kernel
from zoo.text import MAX_INPUT_BYTES


@dataclass(frozen=True)
class Ended:
    stdout: bytes
    # Its last lines.
    stderr: str
    # What went wrong, to follow the program's name. Empty if it exited with 0.
    trouble: str
    # It exited with a status of its own choosing, as opposed to being killed or stopped.
    has_exited: bool


def run_program(
    entrant: Entrant, device: DeviceInfo, limit_s: float, cancel: threading.Event
) -> Ended:
    """The entrant's file is a Python script, or a kernel.toml that names a command."""
    command, status = command_of(entrant.path), None
    with tempfile.NamedTemporaryFile(prefix="kernel-zoo-stdout-") as stdout:
        with closing(Child(cancel, _environment(entrant, device))) as child:
            try:
                answer = child.ask(
                    "program.run",
                    limit_s,
                    command=command,
                    folder=str(entrant.path.parent),
                    output=stdout.name,
                    most_bytes=MAX_INPUT_BYTES,
                )
                status = answer.get("status")
                trouble = answer["error"] if status is None else _trouble(status)
            except TimeoutError:
                trouble = (
                    f"did not end within {limit_s:g} s, and was stopped. To allow it longer, "
                    f"give --timeout or set timeout in {MANIFEST}"
                )
            except CaseFailure as failure:
                trouble = f"was cut off: {failure.detail}"
            stderr = child.take_printed()
        return Ended(stdout.read(MAX_INPUT_BYTES), stderr, trouble, (status or -1) > 0)


def command_of(path: Path) -> list[str]:
    if path.name != MANIFEST:
        return [sys.executable, path.name]
    kernel = load_kernel(path.parent)
    if kernel.program and kernel.program.command:
        return list(kernel.program.command)
    return command_of(kernel.file("benchmark.py"))


def _trouble(status: int) -> str:
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else ""


def _environment(entrant: Entrant, device: DeviceInfo) -> dict[str, str]:
    environment = {
        "ZOO_DEVICE": device.kind,
        "ZOO_CASES": " ".join(sorted(entrant.only or ["*"])),
        # What it printed before a crash or the deadline is then not lost in a buffer.
        "PYTHONUNBUFFERED": "1",
    }
    if device.kind == "cuda":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        own = visible.split(",")[device.index] if visible else str(device.index)
        environment["CUDA_VISIBLE_DEVICES"] = own
    return environment | (entrant.checkout.environment if entrant.checkout else {})
