"""One device of this host, and telling the server that it is there and what it has."""

import fcntl
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from runner.cli.progress import device_label, stopping_on_signals
from runner.console import printable, say
from runner.devices.base import DeviceInfo
from runner.measuring.process import DEFAULT_BUILD_TIMEOUT_S
from runner.measuring.torch_reference import lacks_pytorch
from runner.measuring.warm import WarmPool
from runner.sandbox.limits import Limits
from runner.upload.client import Client, ServerError
from runner.worker.self_test import clock_fault, sandbox_fault
from zoo import fleet
from zoo.catalog import kernel_paths, load_kernel
from zoo.errors import InputError
from zoo.paths import data_dir
from zoo.supervisor import is_orphan

_RETRY_S = 1.0
_TICK_S = 0.25
# Looking for new kernel folders takes no more than this share of a core.
_SHARE_OF_CORE = 0.01


class DeviceWorker:
    def __init__(
        self,
        client: Client,
        name: str,
        device: DeviceInfo,
        build_timeout_s: float = DEFAULT_BUILD_TIMEOUT_S,
    ) -> None:
        self.build_timeout_s = build_timeout_s
        self.client, self.name, self.device = client, name, device
        # For calls that are made again soon anyway.
        self.hasty_client = replace(client, backoff_s=(), timeout_s=10)
        self.stopping = threading.Event()
        # The server's answers to the last announcement.
        self.id, self.lease_s = 0, 60.0
        self.trusted = self.server_has_broker = False
        self._is_heard = True
        # With limits it takes submitted code. The fault is why it does not, though asked to.
        self.limits: Limits | None = None
        self.sandbox_fault = ""
        # Why it cannot confirm the times of submitted code.
        self.clock_fault = ""
        self.warm = WarmPool()
        self._folders_seen: object = None

    @property
    def code_folder(self) -> Path:
        """For whoever is alone on the device."""
        return data_dir() / "submitted" / self._device_key

    def accept_code(self, limits: Limits) -> None:
        """Unless the sandbox fails its test."""
        with self.alone_on_device():
            self.sandbox_fault = sandbox_fault(self.device, limits) or ""
            self.clock_fault = "" if self.sandbox_fault else clock_fault(self.device, limits)
        if self.sandbox_fault:
            self.say(f"warning: this worker takes no submitted code: {self.sandbox_fault}")
        else:
            self.limits = limits
        if self.clock_fault:
            self.say(f"warning: submitted code will be self-reported: {self.clock_fault}")

    def say_ready(self) -> None:
        code = " It takes submitted code." * bool(self.limits)
        self.say(f"Ready for jobs on {self.device.model.name}.{code}")

    def has_news(self) -> bool:
        """Whether a kernel or an implementation has come or gone since this was last asked."""
        shared = [path / "implementations" for path in kernel_paths().values()]
        folders = [*shared, *(folder / self.device.kind for folder in shared)]
        before, self._folders_seen = self._folders_seen, {f: _changed_at(f) for f in folders}
        return before != self._folders_seen

    def say(self, text: str) -> None:
        say(fleet.hide_secrets(f"[{self.name}] {text}"))

    def register(self) -> None:
        """Waits for a server that is down. A refusal is raised, as waiting would not mend it."""
        while not (self.stopping.is_set() or self.announce()):
            time.sleep(_RETRY_S)

    def announce(self) -> bool:
        """False if the server is down."""
        facts = {
            "name": self.name,
            "device": self.device.model.name,
            "kind": self.device.kind,
            "kernels": self._kernels(),
            "stopped": self.stopping.is_set(),
            "accepts_code": self.limits is not None,
            "sandbox_fault": printable(self.sandbox_fault)[: fleet.MAX_LINE_LENGTH],
            "clock_fault": printable(self.clock_fault)[: fleet.MAX_LINE_LENGTH],
        }
        try:
            answer = self.hasty_client.post("workers/", facts)
            self.id, self.lease_s = int(answer["id"]), float(answer["lease_s"])
            self.trusted, self.server_has_broker = answer["trusted"], answer["has_broker"]
        except (LookupError, TypeError, ValueError):
            why = "did not answer as a Kernel Zoo does, or is older than this worker"
            raise ServerError(f"{self.client.url} {why}") from None
        except ServerError as error:
            if not error.transient:
                raise
            if self._is_heard:
                self.say(f"warning: {error}; waiting for it")
            self._is_heard = False
        else:
            if not self._is_heard:
                self.say(f"{self.client.url} answers again.")
            self._is_heard = True
        return self._is_heard

    @contextmanager
    def alone_on_device(self) -> Iterator[None]:
        """Waits for any other worker of this data folder that is using the same device."""
        data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        with (data_dir() / f"worker-{self._device_key}.lock").open("a") as lock:
            while not self.stopping.is_set():
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                self.stopping.wait(_RETRY_S)
            yield

    @property
    def _device_key(self) -> str:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "") if self.device.traits.is_gpu else ""
        return re.sub(r"\W", "_", f"{device_label(self.device)}{visible and '-'}{visible}")[:200]

    def _kernels(self) -> dict[str, list[str]]:
        """Read each time, so that a folder that was added needs no restart."""
        offered = {}
        for name, path in kernel_paths().items():
            # A job for a broken folder fails with the reason.
            with suppress(InputError):
                if not lacks_pytorch(kernel := load_kernel(path)):
                    names = kernel.implementations(self.device.kind)
                    offered[name] = list(filter(fleet.NAME.match, names))
        # Submitted code needs no implementation to be there.
        return {
            name: found
            for name, found in offered.items()
            if (found or self.limits) and fleet.NAME.match(name)
        }


def _changed_at(folder: Path) -> int | None:
    with suppress(OSError):
        return folder.stat().st_mtime_ns
    return None


@contextmanager
def present(worker: DeviceWorker) -> Iterator[None]:
    """Sets `worker.stopping` when a signal comes, or the server refuses the token."""
    refusals: list[ServerError] = []
    with stopping_on_signals() as worker.stopping:
        worker.register()
        thread = threading.Thread(target=_stay_present, args=[worker, refusals], daemon=True)
        thread.start()
        try:
            yield
        finally:
            worker.stopping.set()
            thread.join()
            with suppress(ServerError):
                worker.announce()
    if refusals:
        raise refusals[0]


def _stay_present(worker: DeviceWorker, refusals: list[ServerError]) -> None:
    due, next_look = time.monotonic() + worker.lease_s / 4, 0.0
    while not worker.stopping.wait(_TICK_S) and not is_orphan():
        if time.monotonic() >= next_look:
            started = time.thread_time()
            due = 0.0 if worker.has_news() else due
            next_look = time.monotonic() + (time.thread_time() - started) / _SHARE_OF_CORE
        if time.monotonic() >= due:
            try:
                worker.announce()
            except ServerError as error:
                if error.status == 401:
                    refusals.append(error)
                    break
                worker.say(f"warning: {error}")
            due = time.monotonic() + worker.lease_s / 4
    worker.stopping.set()
