"""Short ways to write runs and kernel folders, and to read a board."""

import json

from leaderboard.models import Board, Kernel
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.selection import Selection
from tests.payloads import case_payload

FAILED = {"correctness": "failed", "accept": False, "error": "wrong at [3]"}
SKIPPED = {"correctness": "skipped", "accept": False, "accept_reason": "does not fit"}
UNCHECKED = {"correctness": "skipped"}


def run(name, day=1, version=None, **cases):
    """Overrides for `upload`. A case is its time in seconds, or its own overrides."""
    return {
        "implementation": {"name": name, **({"source_hash": version} if version else {})},
        "ran_at": f"2026-01-{day:02}T00:00:00Z",
        "cases": [
            case_payload(case, **(given if isinstance(given, dict) else {"time_s": given}))
            for case, given in cases.items()
        ],
    }


def metrics(**values):
    return {"metrics": [{"name": name, "value": value} for name, value in values.items()]}


def ranking(kernel="saxpy", device=None, branch=None, **selection):
    return rank(
        Board.objects.find(Kernel.objects.find(kernel), device), Selection(**selection), branch
    )


def ranks(**choice):
    return {entry.implementation: entry.rank for entry in ranking(**choice).entries}


def entry(name, **choice):
    [found] = [each for each in ranking(**choice).entries if each.implementation == name]
    return found


def write_kernel(root, **sizes):
    """The folder of a kernel `saxpy` whose cases each read and write so many floats."""
    folder = root / "saxpy"
    folder.mkdir(exist_ok=True)
    (folder / "kernel.toml").write_text('title = "SAXPY"\n[baselines]\ncuda = "library"\n')
    cases = [
        {
            "name": name,
            "preset": "smoke" if size < 2000 else "stress",
            "inputs": {
                "x": {"dtype": "float32", "shape": [size], "data": {"kind": "constant", "value": 1}}
            },
            "outputs": {"y": {"dtype": "float32", "shape": [size]}},
            "bench": {
                "metrics": [
                    {"type": "bandwidth", "value": f"8 * {size}"},
                    {"type": "gflops", "value": f"2 * {size}"},
                ]
            },
        }
        for name, size in sizes.items()
    ]
    (folder / "cases.json").write_text(json.dumps({"cases": cases}))
    return folder
