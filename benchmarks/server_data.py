"""Synthetic documents for the server's benchmark. No time in them was measured.

Run as a script with a number of results, it fills the installation that the environment names.
"""

import json
import os
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice, product

KERNELS, DEVICES, ENTRIES = 20, 5, 30
# The kernel whose pages are timed. The others have fewer cases, so that 100,000 results are
# enough to fill every board.
TIMED_KERNEL, TIMED_DEVICE, LONG_ENTRY = "synthetic/k0", "Synthetic device 0", "impl0"
TIMED_CASES, OTHER_CASES = 50, 29
RESULTS_PER_LONG_RUN = 500
_START = datetime(2020, 1, 1, tzinfo=UTC)


def document(
    kernel: str,
    *,
    cases: int,
    samples: int,
    device: int = 0,
    entry: int = 0,
    run: int = 0,
    slowdown: float = 1.0,
    digits: int = 17,
) -> bytes:
    """As our runner writes it: five metrics a case, a source hash and a commit."""
    rng = random.Random(f"{kernel} {device} {entry} {run}")
    return json.dumps(
        {
            "schema_version": "1",
            "kernel_id": kernel,
            "ran_at": (_START + timedelta(hours=run)).isoformat(),
            "runner_id": "synthetic",
            "arch": "synthetic",
            "overall": {"accept": True, "accept_reason": "ok", "build_ok": True},
            "implementation": {"name": f"impl{entry}", "source_hash": f"{entry}-{run // 10}"},
            "device": {"name": f"Synthetic device {device}"},
            "commit": {"id": f"{rng.getrandbits(160):040x}"},
            "environment": {"data": "synthetic"},
            "cases": [
                _case(rng, index, 1e-5 * (1 + index) * (1 + entry / 20) * slowdown, samples, digits)
                for index in range(cases)
            ],
        },
        separators=(",", ":"),
    ).encode()


def _case(rng: random.Random, index: int, typical_s: float, samples: int, digits: int) -> object:
    time_s = typical_s * rng.gauss(1, 0.005)
    times = [time_s * (0.98 + 0.04 * rng.random()) for _ in range(samples)]
    if digits < 17:
        times = [float(f"{sample:.{digits}g}") for sample in times]
    metrics = {"time_s": time_s, "min_s": min(times), "max_s": max(times), "sample_count": samples}
    return {
        "test_case_id": f"case{index}",
        "correctness": "passed",
        "accept": True,
        "accept_reason": "ok",
        "error": None,
        "metrics": [
            *({"name": name, "value": value} for name, value in metrics.items()),
            {"name": "noise", "value": 0.015, "hint": "percentage"},
        ],
        "samples": times,
    }


def _history(results: int) -> Iterator[bytes]:
    """Every entry in turn, again and again, with the long series' runs spread among them."""
    long_runs, made, made_long = results // RESULTS_PER_LONG_RUN, 0, 0
    for run in count():
        for entry, kernel, device in product(range(ENTRIES), range(KERNELS), range(DEVICES)):
            while made_long < long_runs and made_long * RESULTS_PER_LONG_RUN <= made + 1000:
                yield document(TIMED_KERNEL, cases=TIMED_CASES, samples=5, run=made_long)
                made, made_long = made + TIMED_CASES, made_long + 1
            if made >= results:
                return
            if entry or kernel or device:
                cases = OTHER_CASES if kernel else TIMED_CASES
                name = f"synthetic/k{kernel}"
                yield document(name, cases=cases, samples=5, device=device, entry=entry, run=run)
                made += cases


def fill(results: int) -> None:
    """Through the server's own ingest, without HTTP and with many uploads to a commit."""
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.site.settings"
    django.setup()
    from django.db import transaction
    from django.db.models import F

    from leaderboard.background import run_chores
    from leaderboard.ingest.upload import ingest
    from leaderboard.models import Entry
    from leaderboard.site.database import prepare_database
    from leaderboard.tokens import account_named

    prepare_database()
    account, history = account_named("synthetic"), _history(results)
    while batch := list(islice(history, 50)):
        with transaction.atomic():
            for body in batch:
                ingest(body, account)
    # The other kernels are only weight, so the search of their history for alerts is left out.
    Entry.objects.exclude(board__kernel__name=TIMED_KERNEL).update(analysed_revision=F("revision"))
    run_chores()


if __name__ == "__main__":
    fill(int(sys.argv[1]))
