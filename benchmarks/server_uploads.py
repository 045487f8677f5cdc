"""Uploads: their rate beside a bare store, and large ones."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.server_data import document
from benchmarks.server_refusals import FILES
from benchmarks.server_report import Line, peak_worker_mb, reset_peak_memory
from tests.servers import Installation

CASES, SAMPLES, ENTRIES, ROUNDS = 50, 100, 4, 3
_ALERT_PATIENCE_S = 60


def upload_rate(zoo: Installation, uploads: int, clients: int) -> Iterator[Line]:
    """The server and the bare store take turns, so that the machine's mood hits both."""
    kernel, runs = f"synthetic/rate{clients}", uploads // ENTRIES
    # The first entry slows down for its last ten runs, which must raise an alert.
    bodies = [
        document(
            kernel,
            cases=CASES,
            samples=SAMPLES,
            entry=entry,
            run=run,
            slowdown=1.5 if entry == 0 and run >= runs - 10 else 1.0,
        )
        for run in range(runs)
        for entry in range(ENTRIES)
    ]
    bare_s = served_s = 0.0
    step = -(-len(bodies) // ROUNDS)
    for start in range(0, len(bodies), step):
        bare_s += _store_bare(zoo.folder / "bare.sqlite3", bodies[start : start + step])
        served_s += _upload_all(zoo, bodies[start : start + step], clients)
    entries = zoo.get("leaderboard", kernel=kernel)["entries"]
    results, name = len(bodies) * CASES, f"{clients} at a time"
    yield Line(f"Bare json + sqlite3, beside {name}", results / bare_s, "results/s")
    yield Line(f"Uploads, {name}", results / served_s, "results/s")
    yield Line(f"Uploads' time over bare, {name}", served_s / bare_s, "x", most=5)
    is_current = [entry["implementation"] for entry in entries if entry["rank"]][-1:] == ["impl0"]
    yield Line(f"Boards out of date, {name}", not is_current, "", most=0)
    yield Line(f"Alerts lost, {name}", not _alert_comes(zoo, kernel), "", most=0)


def _store_bare(path: Path, bodies: Sequence[bytes]) -> float:
    """A row a result, with its samples, and a durable commit a document. Nothing is checked."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
            "CREATE TABLE IF NOT EXISTS run (id INTEGER PRIMARY KEY, kernel, ran_at);"
            "CREATE TABLE IF NOT EXISTS result (run, name, time_s, samples);"
        )
        started = time.perf_counter()
        for body in bodies:
            parsed = json.loads(body)
            with database:
                head = (parsed["kernel_id"], parsed["ran_at"])
                run = database.execute("INSERT INTO run VALUES (NULL, ?, ?)", head).lastrowid
                rows = [
                    (run, c["test_case_id"], c["metrics"][0]["value"], json.dumps(c["samples"]))
                    for c in parsed["cases"]
                ]
                database.executemany("INSERT INTO result VALUES (?, ?, ?, ?)", rows)
        return time.perf_counter() - started


def _upload_all(zoo: Installation, bodies: Sequence[bytes], clients: int) -> float:
    token, started = zoo.token, time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        for status, answer in pool.map(lambda body: zoo.upload(body, token), bodies):
            if status != 201:
                raise RuntimeError(f"an upload was answered {status}: {answer}")
    return time.perf_counter() - started


def _alert_comes(zoo: Installation, kernel: str) -> bool:
    deadline = time.monotonic() + _ALERT_PATIENCE_S
    while not (alerts := zoo.get("alerts", kernel=kernel)["results"]):
        if time.monotonic() > deadline:
            break
        time.sleep(0.5)
    return bool(alerts)


def large_uploads(zoo: Installation, sizes: Sequence[int]) -> Iterator[Line]:
    """Each makes a new kernel, which is the slowest kind. 20,000 cases come near 32 MiB."""
    seconds_a_case = []
    for cases in sizes:
        body = document(f"synthetic/large{cases}", cases=cases, samples=SAMPLES, digits=9)
        reset_peak_memory(zoo)
        seconds = _upload_all(zoo, [body], clients=1)
        seconds_a_case.append(seconds / cases)
        name = f"{cases:,} cases ({len(body) / 2**20:.0f} MiB)"
        yield Line(f"Upload of {name}", seconds, "s", most=15)
        yield Line(f"Worker's peak memory for {name}", peak_worker_mb(zoo), "MB", most=1000)
    growth = seconds_a_case[-1] / seconds_a_case[0]
    yield Line("Time a case, largest upload over smallest", growth, "x", most=1.5)


def large_imports(zoo: Installation, cases: int) -> Iterator[Line]:
    files = {
        "our own document": document("synthetic/imported", cases=cases, samples=SAMPLES, digits=9),
        "nvbench's JSON": FILES["nvbench's JSON"](range(cases)).encode(),
    }
    headers = {"Authorization": f"Bearer {zoo.token}", "Content-Type": "application/octet-stream"}
    reset_peak_memory(zoo)
    for name, body in files.items():
        started = time.perf_counter()
        status, answer = zoo.request("/api/v1/imports/", body, headers)
        if status != 201:
            raise RuntimeError(f"an import was answered {status}: {answer}")
        seconds = time.perf_counter() - started
        yield Line(f"Import of {cases:,} cases, {name}", seconds, "s", most=15)
    yield Line("Worker's peak memory for those", peak_worker_mb(zoo), "MB", most=1000)
