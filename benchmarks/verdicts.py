"""Are wrong solutions refused, and right ones passed, on a whole problem set?

    kernel-zoo import_kernels KernelBench/level1 KernelBench/level2 --into kernels
    ZOO_KERNEL_PATH=kernels python -m benchmarks.verdicts 'level*' --preset smoke

Each file of verdicts_solutions/ suits any problem with a `Model`, or skips it.
"""

import sys
from argparse import ArgumentParser
from collections import Counter, defaultdict
from pathlib import Path

from runner.cli.selection import kernels
from runner.console import columns
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.measuring.sampling import CHECK_ONLY
from runner.plan import Plan
from runner.suite import run_plan
from zoo.cases import select
from zoo.results import CANNOT_TELL, CaseResult, Status

SOLUTIONS = Path(__file__).with_name("verdicts_solutions")
_VERDICTS = ("passed", "failed", "set aside", "skipped")


def verdict_of(case: CaseResult) -> str:
    return "set aside" if case.accept_reason == CANNOT_TELL else case.correctness


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("glob")
    parser.add_argument("--preset")
    parser.add_argument("--solutions", default="[!_]*", help="a glob of their names")
    options = parser.parse_args()
    entrants = [Entrant(f.stem, f) for f in sorted(SOLUTIONS.glob(f"{options.solutions}.py"))]
    [device] = find_devices("auto")
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    set_aside, mistakes = {}, 0
    for kernel in kernels(options.glob):
        cases = select(kernel.cases, preset=options.preset)
        plan = Plan(kernel=kernel, cases=cases, entrants=entrants, device=device, rule=CHECK_ONLY)
        outcome = run_plan(plan)
        for fault in outcome.faults:
            print(f"{kernel.name}: {fault}", flush=True)
        for run in outcome.submissions:
            name = run.implementation.name
            for case in run.cases:
                counts[name][verdict_of(case)] += 1
                if case.accept_reason == CANNOT_TELL:
                    set_aside[kernel.name] = case.error
                if case.status is (Status.FAILED if name.startswith("right") else Status.PASSED):
                    mistakes += 1
                    print(f"{kernel.name}: {name}: {case.error or 'passed'}", flush=True)
    rows = [(name, *(str(own[each]) for each in _VERDICTS)) for name, own in counts.items()]
    print("\n".join(columns([("solution", *_VERDICTS), *rows], "<>>>>")))
    print("\n".join(f"{name}: {why}" for name, why in set_aside.items()))
    return 1 if mistakes else 0


if __name__ == "__main__":
    sys.exit(main())
