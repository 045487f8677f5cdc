"""One device of this host, as the server knows it."""

import fcntl
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from runner.cli.progress import device_label
from runner.console import say
from runner.devices.base import DeviceInfo
from runner.upload.client import Client, ServerError
from zoo import fleet
from zoo.catalog import kernel_paths, load_kernel
from zoo.errors import InputError
from zoo.paths import data_dir

_RETRY_S = 1.0


class DeviceWorker:
    def __init__(self, client: Client, name: str, device: DeviceInfo) -> None:
        self.client, self.name, self.device = client, name, device
        # For calls that are made again soon anyway.
        self.hasty_client = replace(client, backoff_s=(), timeout_s=10)
        self.stopping = threading.Event()
        # The server's answers to the last announcement.
        self.id, self.lease_s = 0, 60.0
        self._is_heard = True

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
        }
        try:
            answer = self.hasty_client.post("workers/", facts)
            self.id, self.lease_s = int(answer["id"]), float(answer["lease_s"])
        except (LookupError, TypeError, ValueError):
            raise ServerError(f"{self.client.url} did not answer as a Kernel Zoo does") from None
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
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "") if self.device.kind == "cuda" else ""
        name = re.sub(r"\W", "_", f"{device_label(self.device)}{visible and '-'}{visible}")[:200]
        data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        with (data_dir() / f"worker-{name}.lock").open("a") as lock:
            while not self.stopping.is_set():
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                self.stopping.wait(_RETRY_S)
            yield

    def _kernels(self) -> dict[str, list[str]]:
        """Read each time, so that a folder that was added needs no restart."""
        offered = {}
        for name, path in kernel_paths().items():
            # A job for a broken folder fails with the reason.
            with suppress(InputError):
                names = load_kernel(path).implementations(self.device.kind)
                offered[name] = list(filter(fleet.NAME.match, names))
        return {name: found for name, found in offered.items() if found and fleet.NAME.match(name)}
