"""The pages of imported problem sets, with many agents' solutions. No time in them was measured."""

import json
import random
import statistics
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.server_data import document
from benchmarks.server_pages import time_ms
from benchmarks.server_report import Line
from tests.leaderboard.problem_sets import write_problem
from tests.servers import Installation

_OPERATIONS = ("Softmax", "Matmul_with_transposed_A", "Conv3d_GroupNorm_Min_Clamp_Dropout", "GELU")
_ERROR = "wrong output: output[0, 3] is 0.0, expected 0.0172, in 4,096 of 4,096 elements"
_PATHS = {
    "Standings of all": "/standings/?kernel=level*",
    "Standings of one set": "/standings/?set=Synthetic+level+1",
    "REST standings of all": "/api/v1/standings/?kernel=level*",
    "Home page": "/",
    "Home page, one set": "/?set=Synthetic+level+1",
    "Problem page": "/problem/?kernel=level1_1_Softmax",
}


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


def fill(zoo: Installation, kernels: int, entries: int) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "benchmarks.server_fill", "sets", str(kernels), str(entries)]
    return subprocess.Popen(command, env=zoo.env)


def set_pages(zoo: Installation, requests: int) -> Iterator[Line]:
    for name, path in _PATHS.items():
        times = [time_ms(zoo, path) for _ in range(2 + requests)]
        yield Line(f"{name}, median", statistics.median(times[2:]), "ms", most=1000)
        yield Line(f"{name}, size", len(zoo.fetch(path)[1]) / 1e6, "MB", most=1)
