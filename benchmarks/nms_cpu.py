"""NMS in C++ against onnxruntime, on one core and in one run: python -m benchmarks.nms_cpu

Exit status: 0 all targets are met, 1 one is missed, 2 the run broke.
"""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence

from benchmarks.gpu_targets import Verdict, nms_speed, passed, table
from runner.cli.command import FAILED, FINE, status_of
from runner.console import columns
from runner.devices.discovery import find_devices
from runner.plan import Plan, choose_entrants
from runner.suite import run_plan
from zoo.cases import select
from zoo.catalog import BUNDLED, load_kernel
from zoo.units import format_duration

OURS, BASELINE = "vector", "onnxruntime"
SPEED_UP, SUPPRESSING_SPEED_UP = 4, 3


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the smoke cases alone")
    options = parser.parse_args(arguments)
    return status_of(lambda: _run(options.quick))


def _run(is_quick: bool) -> int:
    kernel = load_kernel(BUNDLED / "nms")
    cases = select(kernel.cases, preset="smoke" if is_quick else None)
    entrants = [e for e in choose_entrants(kernel, "cpu") if e.name in (OURS, BASELINE)]
    [device] = find_devices("cpu")
    outcome = run_plan(Plan(kernel=kernel, cases=cases, entrants=entrants, device=device))
    runs = {run.implementation.name: run for run in outcome.submissions}
    ours, theirs = passed(runs.get(OURS)), passed(runs.get(BASELINE))
    rows = [("Case", OURS, BASELINE, "Speed-up")]
    for name in (name for name in ours if name in theirs):
        fast, slow = ours[name].time_s or 0.0, theirs[name].time_s or 0.0
        rows.append((name, format_duration(fast), format_duration(slow), f"{slow / fast:.1f}x"))
    print(*columns(rows, "<>>>"), sep="\n")
    entries = [runs[OURS]] if OURS in runs else []
    goals = (BASELINE, SPEED_UP, SUPPRESSING_SPEED_UP)
    targets = nms_speed(entries, runs.get(BASELINE), cases, *goals)
    print(table(device, targets))
    return FINE if all(target.verdict is Verdict.MET for target in targets) else FAILED


if __name__ == "__main__":
    sys.exit(main())
