"""The server's speed against its targets, under `serve` with 2 workers, on synthetic data.

    python benchmarks/server.py [--quick] [--only uploads|limits|pages|scale|folders|sets|clients]

It uses scratch databases: SQLite, or PostgreSQL if DATABASE_URL names a server that lets it
create some. Exit status 1 means that a target was missed. docs/performance.md has the method.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import server_scale, server_sets
from benchmarks.server_clients import during_rebuild, slow_clients
from benchmarks.server_data import CROWDED_CASES, KERNELS
from benchmarks.server_pages import page_times
from benchmarks.server_refusals import refusals
from benchmarks.server_report import Line
from benchmarks.server_uploads import large_imports, large_uploads, upload_rate
from tests.servers import installation

WORKERS = 2


def uploads(folder: Path, quick: bool) -> Iterator[Line]:
    with installation(folder / "uploads", CELERY_BROKER_URL="") as zoo:
        zoo.start(WORKERS)
        for clients in (4, 1):
            yield from upload_rate(zoo, 120 if quick else 600, clients)
        yield from large_uploads(zoo, (1250, 2500) if quick else (2500, 5000, 10_000, 20_000))
        yield from large_imports(zoo, 2500 if quick else 20_000)


def limits(folder: Path, quick: bool) -> Iterator[Line]:
    with installation(folder / "limits", CELERY_BROKER_URL="") as zoo:
        yield from refusals(zoo.start(WORKERS))


def pages(folder: Path, quick: bool) -> Iterator[Line]:
    with (
        installation(folder / "small", CELERY_BROKER_URL="") as small,
        installation(folder / "large", CELERY_BROKER_URL="") as large,
    ):
        kernels = "1" if quick else str(KERNELS)
        started = time.perf_counter()
        fillers = [
            subprocess.Popen([sys.executable, "-m", "benchmarks.server_fill", *sizes], env=zoo.env)
            for zoo, sizes in ((small, (kernels, "1")), (large, (kernels, "10")))
        ]
        _wait_for(fillers)
        yield Line("Filling both databases", time.perf_counter() - started, "s")
        yield from page_times(small.start(WORKERS), large.start(WORKERS), 20 if quick else 100)


def scale(folder: Path, quick: bool) -> Iterator[Line]:
    entries, cases = (300, 500) if quick else (3000, 5000)
    with (
        installation(folder / "few", CELERY_BROKER_URL="") as few,
        installation(folder / "many", CELERY_BROKER_URL="") as many,
        installation(folder / "wide", CELERY_BROKER_URL="") as wide,
    ):
        sizes = {
            few: (entries // 10, CROWDED_CASES),
            many: (entries, CROWDED_CASES),
            wide: (30, cases),
        }
        _wait_for([server_scale.fill(zoo, *size) for zoo, size in sizes.items()])
        yield server_scale.largest_page(wide.start(WORKERS), f"{cases:,} cases")
        wide.kill()
        yield server_scale.largest_page(many.start(WORKERS), f"{entries:,} entries")
        yield from server_scale.entry_growth(few.start(WORKERS), many, 5 if quick else 15)
        few.kill()
        yield from server_scale.times_under_uploads(many, entries, 10 if quick else 60)
        yield from during_rebuild(many, 2 * entries)


def folders(folder: Path, quick: bool) -> Iterator[Line]:
    kernels = server_scale.write_folders(folder / "kernels", 200 if quick else 2000)
    settings = {"CELERY_BROKER_URL": "", "ZOO_KERNEL_PATH": str(folder / "kernels")}
    with installation(folder / "folders", sqlite=False, **settings) as zoo:
        yield from server_scale.idle_load(zoo.start(WORKERS), kernels, 10 if quick else 40)


def sets(folder: Path, quick: bool) -> Iterator[Line]:
    kernels, entries = (30, 5) if quick else (250, 30)
    server_sets.write_sets(folder / "problems", kernels)
    settings = {"CELERY_BROKER_URL": "", "ZOO_KERNEL_PATH": str(folder / "problems")}
    with installation(folder / "sets", sqlite=False, **settings) as zoo:
        _wait_for([server_sets.fill(zoo, kernels, entries)])
        yield from server_sets.set_pages(zoo.start(WORKERS), 5 if quick else 15)


def clients(folder: Path, quick: bool) -> Iterator[Line]:
    with installation(folder / "clients", CELERY_BROKER_URL="") as zoo:
        yield from slow_clients(zoo.start(WORKERS), 10 if quick else 40)


def _wait_for(fillers: "list[subprocess.Popen[bytes]]") -> None:
    if any([filler.wait() for filler in fillers]):  # noqa: C419 - wait for all
        raise RuntimeError("the databases could not be filled")


def main() -> int:
    parts = {
        part.__name__: part for part in (uploads, limits, pages, scale, folders, sets, clients)
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    database = "PostgreSQL" if os.environ.get("DATABASE_URL") else "SQLite"
    size = ", small sizes" if options.quick else ""
    print(f"Synthetic data on {database}, {os.cpu_count()} cores, {WORKERS} workers{size}\n")
    print("| What | Measured | Target |\n|---|--:|---|")
    missed = 0
    with tempfile.TemporaryDirectory(prefix="zoo-benchmark-") as folder:
        for name in [options.only] if options.only else parts:
            for line in parts[name](Path(folder), options.quick):
                print(line, flush=True)
                missed += line.is_missed
    print(f"\nTargets missed: {missed}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
