"""The gate on real measurements: the runner times a 50-case suite against a baseline on the CPU."""

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.console import say
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.measuring.sampling import StoppingCriterion
from runner.plan import Plan
from runner.suite import run_plan
from zoo.catalog import KernelFolder, load_kernel
from zoo.compare.comparing import compare
from zoo.compare.model import Comparison, Outcome, Rule, Verdict
from zoo.compare.wording import headline
from zoo.results import RunResult

CASE_COUNT = 50
PASSES, SLOW_PASSES = 40, 42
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
    # The comparisons of unchanged code, and of code that does 5% more work.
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
    """The default rule's score first. The other rules judge the very same measurements."""
    kernel = _write_kernel(folder / "sines")
    unchanged = list(_runs(kernel, "unchanged", PASSES, unchanged_count))
    slowed = list(_runs(kernel, "slowed", SLOW_PASSES, slowed_count))

    def together(runs: list[LiveRun]) -> list[Comparison]:
        return [compare([run.base], [run.new], Rule.ONEDNN) for run in runs]

    def apart(runs: list[LiveRun], rule: Rule) -> list[Comparison]:
        """Each against the baseline of its neighbour, as when one build is run after the other."""
        return [compare([runs[i - 1 if i else 1].base], [r.new], rule) for i, r in enumerate(runs)]

    live = [[run.comparison for run in runs] for runs in (unchanged, slowed)]
    return [
        Score("default, taking turns", *live),
        Score("oneDNN's, taking turns", together(unchanged), together(slowed)),
        *(
            Score(f"{name}, one after the other", apart(unchanged, rule), apart(slowed, rule))
            for name, rule in (("default", Rule.DEFAULT), ("oneDNN's", Rule.ONEDNN))
        ),
    ]


def _runs(kernel: KernelFolder, name: str, passes: int, count: int) -> Iterator[LiveRun]:
    [device] = find_devices("cpu")
    baseline, entrant = _entrant(kernel, "baseline", PASSES), _entrant(kernel, name, passes)
    plan = Plan(
        kernel=kernel,
        cases=kernel.cases,
        entrants=[entrant],
        baseline=baseline,
        device=device,
        rule=RULE,
    )
    for number in range(1, count + 1):
        outcome = run_plan(plan)
        if outcome.cancelled:
            raise KeyboardInterrupt
        if outcome.comparison is None or outcome.failed or outcome.faults:
            raise OSError(f"the suite did not run cleanly: {'; '.join(outcome.faults)}")
        say(f"{name} {number} of {count}: {headline(outcome.comparison)}")
        new, base = outcome.submissions
        yield LiveRun(base, new, outcome.comparison)


def _entrant(kernel: KernelFolder, name: str, passes: int) -> Entrant:
    path = kernel.path / f"{name}.py"
    path.write_text(_IMPLEMENTATION.format(passes=passes))
    return Entrant(name, path, required=True)


def _write_kernel(folder: Path) -> KernelFolder:
    folder.mkdir()
    cases = []
    for size in range(2048, 2048 + 64 * CASE_COUNT, 64):
        tensor = {"dtype": "float32", "shape": [size]}
        data = {"kind": "linspace", "start": -1, "end": 1}
        inputs = {"x": {**tensor, "data": data}}
        cases.append({"name": f"n{size}", "inputs": inputs, "outputs": {"y": tensor}})
    (folder / "cases.json").write_text(json.dumps({"cases": cases}))
    (folder / "reference.py").write_text(_REFERENCE)
    (folder / "kernel.toml").write_text("[tolerances]\nfloat32 = { absolute = 1e-6 }\n")
    return load_kernel(folder)
