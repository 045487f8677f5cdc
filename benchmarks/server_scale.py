"""The server with thousands of entries, cases and kernel folders."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.server_data import CROWDED_CASES, CROWDED_KERNEL, candidate
from benchmarks.server_pages import time_ms
from benchmarks.server_report import Line
from tests.servers import Installation

_WARM_UP, _UPLOAD_EVERY_S = 4, 2.0
_WATCHED = ("Board page", "Badge", "Home page")


def fill(zoo: Installation, entries: int, cases: int) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "benchmarks.server_fill", "crowded", str(entries), str(cases)]
    return subprocess.Popen(command, env=zoo.env)


def _paths() -> dict[str, str]:
    kernel = urlencode({"kernel": CROWDED_KERNEL})
    return {
        "Home page": "/",
        "Board page": f"/leaderboard/?{kernel}",
        "Board page, filtered": f"/leaderboard/?{kernel}&case=case1*",
        "Badge": f"/badge.svg?{kernel}&implementation=impl7",
        "Workload page": f"/workload/?{kernel}",
        "Scaling page": f"/scaling/?{kernel}",
        "Cases page": f"/cases/?{kernel}",
        "Case page": f"/case/?{kernel}&case=case7",
        "Case page, all runs": f"/case/?{kernel}&case=case7&runs=all",
        "Implementation page": f"/implementation/?{kernel}&name=impl7",
        "Submissions page": "/submissions/",
        "Submission page": "/submissions/2/",
        "Compare page": "/compare/?base=e1&new=e2",
        "Alerts page": "/alerts/",
        "REST leaderboard": f"/api/v1/leaderboard/?{kernel}",
        "REST history": f"/api/v1/history/?{kernel}&case=case7",
        "REST kernel": f"/api/v1/kernels/{CROWDED_KERNEL}/",
        "REST submissions": "/api/v1/submissions/",
    }


def entry_growth(small: Installation, large: Installation, requests: int) -> Iterator[Line]:
    """The two servers take turns. The large board has ten times the entries of the small one."""
    for name, path in _paths().items():
        turns = [[time_ms(zoo, path) for zoo in (small, large)] for _ in range(_WARM_UP + requests)]
        small_ms, large_ms = map(statistics.median, zip(*turns[_WARM_UP:], strict=True))
        yield Line(f"{name} ({large_ms:,.0f} ms), over a tenth", large_ms / small_ms, "x", most=10)


def times_under_uploads(zoo: Installation, entries: int, requests: int) -> Iterator[Line]:
    paths = _paths()
    with _uploads_going_on(zoo, entries):
        turns = [[time_ms(zoo, paths[name]) for name in _WATCHED] for _ in range(requests)]
    for name, times in zip(_WATCHED, zip(*turns, strict=True), strict=True):
        yield Line(f"{name} during uploads, median", statistics.median(times), "ms", most=300)
        slow_ms = statistics.quantiles(times, n=20, method="inclusive")[-1]
        yield Line(f"{name} during uploads, 95th percentile", slow_ms, "ms", most=300)


def largest_page(zoo: Installation, what: str) -> Line:
    pages = {name: path for name, path in _paths().items() if not name.startswith("REST")}
    size, name = max((len(zoo.fetch(path)[1]), name) for name, path in pages.items())
    return Line(f"Largest page, {what}: {name}", size / 1e6, "MB", most=1)


@contextmanager
def _uploads_going_on(zoo: Installation, first_entry: int) -> Iterator[None]:
    stop, token, statuses = threading.Event(), zoo.token, []

    def keep_uploading() -> None:
        for entry in count(first_entry):
            statuses.append(zoo.upload(candidate(entry, CROWDED_CASES), token)[0])
            if stop.wait(_UPLOAD_EVERY_S):
                return

    thread = threading.Thread(target=keep_uploading)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if set(statuses) != {201}:
        raise RuntimeError(f"the uploads were answered {statuses}")


def write_folders(root: Path, folders: int) -> dict[str, list[str]]:
    """Returns what a worker with ten implementations of each would announce."""
    tensor = {"dtype": "float32", "shape": [1024]}
    inputs = {"x": {**tensor, "data": {"kind": "constant", "value": 1}}}
    cases = [{"name": "small", "inputs": inputs, "outputs": {"y": tensor}}]
    for number in range(folders):
        (folder := root / f"problem{number}").mkdir(parents=True)
        (folder / "kernel.toml").write_text(f'title = "Problem {number}"\n')
        (folder / "cases.json").write_text(json.dumps({"cases": cases}))
    return {f"problem{n}": [f"candidate{i}" for i in range(10)] for n in range(folders)}


def idle_load(zoo: Installation, kernels: dict[str, list[str]], seconds: float) -> Iterator[Line]:
    headers = {"Authorization": f"Bearer {zoo.token}", "Content-Type": "application/json"}
    announcement = {"name": "host", "device": "cpu", "kind": "cpu", "kernels": kernels}
    status, _ = zoo.request("/api/v1/workers/", json.dumps(announcement).encode(), headers)
    # The route checks the body first, and then finds that there is no broker.
    yield Line("A worker's announcement of them is refused", status not in (200, 409), "", most=0)
    # Until the process for periodic work has read each folder once.
    before = -1.0
    while (used := _cpu_s(zoo)) - before > 0.2:
        before = used
        time.sleep(2)
    time.sleep(seconds)
    share = (_cpu_s(zoo) - used) / seconds
    yield Line(f"Idle server with {len(kernels):,} kernel folders", 100 * share, "% of a core", 2)
    yield Line("Home page with them", len(zoo.fetch("/")[1]) / 1e6, "MB", most=1)


def _cpu_s(zoo: Installation) -> float:
    """Of all the server's processes."""
    pid = zoo.process.pid if zoo.process else 0
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    stats = [Path(f"/proc/{each}/stat").read_text() for each in (pid, *children)]
    ticks = sum(int(n) for stat in stats for n in stat.rpartition(")")[2].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")
