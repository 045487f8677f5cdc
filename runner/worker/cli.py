"""Take jobs from the queue, one a device at a time, and upload their results."""

import os
import socket
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.util import find_spec

from runner.cli.command import FINE
from runner.cli.progress import device_label
from runner.console import say
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.upload.client import Client, server_url
from runner.upload.outbox import why_unwritable
from runner.worker.device_worker import DeviceWorker
from runner.worker.supervisor import supervise
from zoo import fleet
from zoo.errors import InputError
from zoo.paths import data_dir


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--device",
        metavar="auto|cpu|cuda|cuda:N",
        action="append",
        help="repeatable (default: auto, which is every GPU, or else the CPU)",
    )
    add("--server", metavar="URL", help="the server that holds the jobs (default: ZOO_SERVER)")
    add("--name", help="what the Jobs page calls this host (default: its host name)")


def run(options: Namespace) -> int:
    client = _client(options.server)
    if fault := why_unwritable(data_dir()):
        raise InputError(f"the data folder cannot be used: {fault}; name another in ZOO_DATA_DIR")
    host = options.name or socket.gethostname()
    devices = _devices(options.device or ["auto"])
    if len(devices) > 1:
        command = [sys.executable, "-P", "-m", "runner.worker", "--server", client.url]
        return supervise({d: [*command, f"--name={host}", "--device", d] for d in devices})
    # Late, so that a host without Celery is told so.
    from runner.worker.consumer import consume

    [(label, device)] = devices.items()
    consume(DeviceWorker(client, f"{host}/{label}", device), os.environ["CELERY_BROKER_URL"])
    return FINE


def _client(given: str | None) -> Client:
    """Tells all that is missing at once."""
    server, token = given or os.environ.get("ZOO_SERVER"), os.environ.get("ZOO_TOKEN", "").strip()
    missing = []
    try:
        fleet.check_broker(os.environ.get("CELERY_BROKER_URL", ""))
    except InputError as error:
        missing.append(str(error))
    if not server:
        missing.append("Set ZOO_SERVER to the server's address, such as http://zoo-host:8000.")
    if not token:
        missing.append("Set ZOO_TOKEN to a token, which create_token makes on the server.")
    if not (find_spec("celery") and find_spec("redis")):
        missing.append('A worker needs Celery: pip install "celery[redis]"')
    if missing or not server:
        raise InputError(*missing)
    return Client(server_url(server), token)


def _devices(choices: Sequence[str]) -> dict[str, DeviceInfo]:
    found = []
    for choice in choices:
        if choice == "emulated":
            raise InputError("the emulated device takes no times, so it has nothing to upload")
        devices = find_devices(choice, say)
        is_first_of_gpus = choice == "auto" and devices[0].kind == "cuda"
        found += find_devices("cuda") if is_first_of_gpus else devices
    return {device_label(device): device for device in found}
