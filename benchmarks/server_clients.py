"""How long others wait while clients are idle or slow, and while `rebuild` runs."""

import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from urllib.parse import urlsplit

from benchmarks.server_data import CROWDED_CASES, CROWDED_KERNEL, candidate, document
from benchmarks.server_pages import time_ms
from benchmarks.server_report import Line
from tests.servers import MANAGE, Installation

_CONNECTIONS, _SLOW_BYTES_PER_S, _ROUNDS = 100, 64_000, 3


def slow_clients(zoo: Installation, requests: int) -> Iterator[Line]:
    """Rounds with and without those clients take turns."""
    small = document("synthetic/small", cases=20, samples=10)
    zoo.upload(small)
    # Past the size from which a worker takes one document at a time.
    large = small.ljust(2 * 2**20)
    probes: dict[str, Callable[[], float]] = {
        "/health/": lambda: time_ms(zoo, "/health/"),
        "Board page": lambda: time_ms(zoo, "/leaderboard/?kernel=synthetic/small"),
        "Upload of 2 MiB": lambda: _upload_ms(zoo, large),
    }
    alone: dict[str, list[float]] = {name: [] for name in probes}
    beside: dict[str, list[float]] = {name: [] for name in probes}
    for _ in range(_ROUNDS):
        for times, crowd in ((alone, ExitStack()), (beside, _crowd(zoo))):
            with crowd:
                for name, probe in probes.items():
                    times[name] += [probe() for _ in range(requests)]
    for name in probes:
        ratio = statistics.median(beside[name]) / statistics.median(alone[name])
        yield Line(f"{name} beside {_CONNECTIONS} bad clients, over alone", ratio, "x", most=2)


@contextmanager
def _crowd(zoo: Installation) -> Iterator[None]:
    """A third each: idle, with half a header, and uploading 30 MiB slowly, 1.5 MiB into it."""
    head = (
        "POST /api/v1/submissions/ HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {zoo.token}\r\nContent-Length: {30 * 2**20}\r\n\r\n"
    ).encode()
    beginnings = [b"", head[:40], head + b" " * (3 * 2**19)]
    address, stop = urlsplit(zoo.url), threading.Event()
    with ExitStack() as stack:
        sockets = []
        for number in range(_CONNECTIONS):
            sockets.append(socket.create_connection((address.hostname, address.port or 80)))
            stack.enter_context(sockets[-1]).sendall(beginnings[number % 3])

        def trickle() -> None:
            while not stop.wait(0.1):
                for each in sockets[2::3]:
                    each.sendall(b" " * (_SLOW_BYTES_PER_S // 10))

        thread = threading.Thread(target=trickle)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        time.sleep(0.5)
        yield


def during_rebuild(zoo: Installation, first_entry: int) -> Iterator[Line]:
    headers = {"Authorization": f"Bearer {zoo.token}"}
    reads, uploads, started = [], [], time.perf_counter()
    command = [*MANAGE, "rebuild", "--kernel", CROWDED_KERNEL]
    with subprocess.Popen(command, env=zoo.env, stdout=subprocess.DEVNULL) as rebuilding:
        for entry in count(first_entry):
            reads.append(time_ms(zoo, "/api/v1/submissions/?limit=10", headers))
            uploads.append(_upload_ms(zoo, candidate(entry, CROWDED_CASES)))
            time.sleep(1)
            if rebuilding.poll() is not None:
                break
    if rebuilding.returncode:
        raise RuntimeError("rebuild failed")
    yield Line("rebuild of that board", time.perf_counter() - started, "s")
    yield Line("Slowest read meanwhile", max(reads), "ms", most=1000)
    yield Line("Slowest upload meanwhile", max(uploads), "ms", most=5000)


def _upload_ms(zoo: Installation, body: bytes) -> float:
    started = time.perf_counter()
    status, answer = zoo.upload(body)
    if status not in (200, 201):
        raise RuntimeError(f"an upload was answered {status}: {answer}")
    return (time.perf_counter() - started) * 1e3
