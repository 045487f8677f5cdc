"""Synthetic documents and folders for the server's benchmark. No time in them was measured."""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

from tests.leaderboard.problem_sets import write_problem
from zoo.ceilings import Ceilings

KERNELS, DEVICES, ENTRIES = 20, 5, 30
# The kernel whose pages are timed. The others have fewer cases, so that 100,000 results are
# enough to fill every board.
TIMED_KERNEL, TIMED_DEVICE, LONG_ENTRY = "synthetic/k0", "Synthetic device 0", "impl0"
TIMED_CASES, OTHER_CASES = 50, 29
# The kernel to which agents send thousands of candidates.
CROWDED_KERNEL, CROWDED_CASES = "synthetic/crowded", 30
# A kernel with one entry.
LONE_KERNEL = "synthetic/lone"
_CEILINGS = Ceilings(1e12, 1e-6, {"float32": 1e13}).properties()
_START = datetime(2020, 1, 1, tzinfo=UTC)
_OPERATIONS = ("Softmax", "Matmul_with_transposed_A", "Conv3d_GroupNorm_Min_Clamp_Dropout", "GELU")
_ERROR = "wrong output: output[0, 3] is 0.0, expected 0.0172, in 4,096 of 4,096 elements"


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
            "device": {"name": f"Synthetic device {device}", "properties": _CEILINGS},
            "commit": {"id": commit_id(entry, run), "subject": f"Step {run} of impl{entry}"},
            "environment": {"data": "synthetic"},
            "cases": [
                _case(rng, index, 1e-5 * (1 + index) * (1 + entry / 20) * slowdown, samples, digits)
                for index in range(cases)
            ],
        },
        separators=(",", ":"),
    ).encode()


def commit_id(entry: int, run: int) -> str:
    """The same on every board."""
    return f"{random.Random(f'{entry} {run}').getrandbits(160):040x}"


def candidate(entry: int, cases: int) -> bytes:
    """One of many entries, whose cases are one sweep over a size."""
    content = json.loads(document(CROWDED_KERNEL, cases=cases, samples=10, entry=entry, run=entry))
    for index, case in enumerate(content["cases"], start=1):
        case["axes"] = {"n": 1024 * index}
    return json.dumps(content).encode()


def problem_names(count: int) -> list[str]:
    return [f"level{n // 100 + 1}_{n % 100 + 1}_{_OPERATIONS[n % 4]}" for n in range(count)]


def write_sets(root: Path, count: int) -> None:
    for name in problem_names(count):
        write_problem(root, name, f"Synthetic level {name[5]}")


def solutions(kernels: int, entries: int) -> Iterator[bytes]:
    """The baseline, and agents of which each is wrong on a fifth of the problems."""
    for entry, name in product(range(entries), problem_names(kernels)):
        rng = random.Random(f"{name} {entry}")
        slowdown = rng.lognormvariate(0.4 - entry % 7 / 8, 0.8) if entry else 1
        content = json.loads(document(name, cases=1, samples=10, run=entry, slowdown=slowdown))
        content["implementation"]["name"] = f"agent{entry}" if entry else "eager"
        content["implementation"]["source_hash"] = f"{name} {entry}"
        content["device"] = {"name": "Synthetic H100 80GB HBM3", "kind": "cuda"}
        content["cases"][0]["test_case_id"] = "published"
        if entry and rng.random() < 0.2:
            content["cases"][0] |= {"correctness": "failed", "accept": False, "error": _ERROR}
        yield json.dumps(content).encode()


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
