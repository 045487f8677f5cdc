"""The child that finds devices, and tries what submitted code must not be able to do."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from runner.child.requests import Answer
from runner.devices.base import backend
from runner.sandbox.box import numbered_nodes
from zoo.errors import InputError
from zoo.results import DeviceKind


def discover(kind: DeviceKind) -> Answer:
    try:
        return {"devices": [asdict(info) for info in backend(kind).discover()]}
    except InputError as error:
        return {"devices": [], "why_not": str(error)}


def open_device(kind: DeviceKind, index: int) -> None:
    backend(kind).open_device(index, timed=False)


def holes(planted: Sequence[str], port: int, namespace: str) -> Answer:
    """`planted` are files that exist outside, and `port` is one that is listened on there."""
    return {"holes": list(_holes(planted, port, namespace))}


def _holes(planted: Sequence[str], port: int, namespace: str) -> Iterator[str]:
    for file in map(Path, planted):
        with suppress(OSError):
            file.stat()
            yield f"sees the files in {file.parent}"
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=2):
        yield "reaches the host's network"
    if str(Path("/proc/self/ns/pid").readlink()) == namespace:
        yield "sees the host's processes"
    if os.access(Path(__file__).parent, os.W_OK):
        yield "can change the runner's code"
    if len(numbered_nodes()) > 1:
        yield "can open several GPUs"
