"""The gate on real measurements: the runner times a 50-case suite on the CPU."""

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from runner.console import say
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.measuring.sampling import StoppingCriterion
from runner.plan import Plan, RunOutcome
from runner.suite import run_plan
from zoo.catalog import KernelFolder, load_kernel
from zoo.compare.comparing import compare
from zoo.compare.model import Comparison, Outcome, Rule, Verdict
from zoo.compare.wording import headline
from zoo.results import RunResult

CASE_COUNT = 50
PASSES, SLOW_PASSES, MUCH_SLOWER_PASSES = 40, 42, 46
# A quarter of the runner's usual time for a case.
RULE = StoppingCriterion(budget_s=0.05)

_REFERENCE = """\
import numpy as np


def reference(case, inputs):
    return {"y": np.sin(inputs["x"].astype(np.float64))}


def random_inputs(case, inputs, rng):
    return {"x": rng.uniform(-1, 1, inputs["x"].shape).astype(np.float32)}
"""
_IMPLEMENTATION = """\
import numpy as np


def prepare(case):
    def run(inputs, outputs):
        for _ in range({passes}):
            np.sin(inputs["x"], out=outputs["y"])

    return run
"""


@dataclass(frozen=True)
class LiveRun:
    base: RunResult
    new: RunResult
    comparison: Comparison


@dataclass(frozen=True)
class Score:
    name: str
    # The comparisons of unchanged code, and of code that does more work.
    unchanged: Sequence[Comparison]
    slowed: Sequence[Comparison]

    def count(self, outcome: Outcome) -> int:
        return sum(comparison.outcome is outcome for comparison in self.unchanged)

    @property
    def found_share(self) -> float:
        found = sum(comparison.counts[Verdict.SLOWER] for comparison in self.slowed)
        return found / (CASE_COUNT * len(self.slowed))

    @property
    def measured_slowdown(self) -> float:
        return statistics.median(c.ratio or 1 for each in self.slowed for c in each.cases) - 1


def measure(folder: Path, unchanged_count: int, slowed_count: int) -> list[Score]:
    """The default rule's score, and that of oneDNN's on the very same measurements."""
    kernel = write_kernel(folder / "sines", CASE_COUNT)
    unchanged = list(_runs(kernel, "unchanged", PASSES, unchanged_count))
    slowed = list(_runs(kernel, "slowed", SLOW_PASSES, slowed_count))

    def by_onednn(runs: list[LiveRun]) -> list[Comparison]:
        return [compare([run.base], [run.new], Rule.ONEDNN) for run in runs]

    return [
        Score("default", *([run.comparison for run in runs] for runs in (unchanged, slowed))),
        Score("oneDNN's", by_onednn(unchanged), by_onednn(slowed)),
    ]


def measure_apart(folder: Path, count: int) -> list[Score]:
    """As when one build is run after the other: each run is held against the one before it."""
    kernel, [device] = write_kernel(folder / "apart", CASE_COUNT), find_devices("cpu")

    def run(passes: int) -> Sequence[RunResult]:
        say(f"A run of {passes} passes.")
        entrants = [write_entrant(kernel, "sines", passes)]
        plan = Plan(kernel=kernel, cases=kernel.cases, entrants=entrants, device=device, rule=RULE)
        return run_cleanly(plan).submissions

    unchanged = list(pairwise(run(PASSES) for _ in range(count + 1)))
    slowed = [(run(PASSES), run(MUCH_SLOWER_PASSES)) for _ in range(count // 2)]
    return [
        Score(name, *([compare(*pair, rule) for pair in pairs] for pairs in (unchanged, slowed)))
        for name, rule in (("default", Rule.DEFAULT), ("oneDNN's", Rule.ONEDNN))
    ]


def _runs(kernel: KernelFolder, name: str, passes: int, count: int) -> Iterator[LiveRun]:
    [device] = find_devices("cpu")
    baseline, entrant = (
        write_entrant(kernel, "baseline", PASSES),
        write_entrant(kernel, name, passes),
    )
    plan = Plan(
        kernel=kernel,
        cases=kernel.cases,
        entrants=[entrant],
        baseline=baseline,
        device=device,
        rule=RULE,
    )
    for number in range(1, count + 1):
        outcome = run_cleanly(plan)
        assert outcome.comparison
        say(f"{name} {number} of {count}: {headline(outcome.comparison)}")
        new, base = outcome.submissions
        yield LiveRun(base, new, outcome.comparison)


def run_cleanly(plan: Plan) -> RunOutcome:
    outcome = run_plan(plan)
    if outcome.cancelled:
        raise KeyboardInterrupt
    if outcome.failed or outcome.faults or outcome.unavailable:
        raise OSError(f"the suite did not run cleanly: {'; '.join(outcome.faults)}")
    return outcome


def write_entrant(kernel: KernelFolder, name: str, passes: int) -> Entrant:
    path = kernel.path / f"{name}.py"
    path.write_text(f"{_IMPLEMENTATION.format(passes=passes)}\n\nNAME = {name!r}\n")
    return Entrant(name, path, required=True)


def write_kernel(folder: Path, case_count: int) -> KernelFolder:
    folder.mkdir()
    cases = []
    for size in range(2048, 2048 + 64 * case_count, 64):
        tensor = {"dtype": "float32", "shape": [size]}
        data = {"kind": "linspace", "start": -1, "end": 1}
        inputs = {"x": {**tensor, "data": data}}
        cases.append({"name": f"n{size}", "inputs": inputs, "outputs": {"y": tensor}})
    (folder / "cases.json").write_text(json.dumps({"cases": cases}))
    (folder / "reference.py").write_text(_REFERENCE)
    (folder / "kernel.toml").write_text("[tolerances]\nfloat32 = { absolute = 1e-6 }\n")
    return load_kernel(folder)
