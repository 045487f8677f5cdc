"""The gate on real measurements: the runner times a 50-case suite on the CPU."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from runner.console import say
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.measuring.sampling import StoppingCriterion
from runner.plan import Plan, RunOutcome
from runner.suite import run_plan
from zoo import markdown
from zoo.catalog import KernelFolder, load_kernel
from zoo.compare.comparing import compare
from zoo.compare.model import Comparison, Outcome, Rule, Verdict
from zoo.compare.wording import headline
from zoo.results import RunResult

CASE_COUNT = 50
PASSES, SLOW_PASSES, MUCH_SLOWER_PASSES = 40, 42, 46
# A quarter of the runner's usual time for a case.
RULE = StoppingCriterion(budget_s=0.05)
_RULES = {"default": Rule.DEFAULT, "oneDNN's": Rule.ONEDNN}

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


def in_turns(folder: Path, quick: bool) -> Iterator[tuple[str, bool]]:
    """The default rule, and oneDNN's on the very same measurements."""
    kernel, count = write_kernel(folder / "sines", CASE_COUNT), 2 if quick else 20
    unchanged = _comparisons(kernel, "unchanged", PASSES, count)
    slowed = _comparisons(kernel, "slowed", SLOW_PASSES, 2)
    ends = {rule: Counter(each.outcome for each in unchanged[rule]) for rule in _RULES}
    total = CASE_COUNT * len(slowed["default"])
    found = {rule: sum(c.counts[Verdict.SLOWER] for c in slowed[rule]) / total for rule in _RULES}
    titles = ["Rule", "Unchanged code failed", "Inconclusive", "5% slowdown found"]
    rows = [
        [
            rule,
            f"{ends[rule][Outcome.REGRESSION]} of {count} runs",
            str(ends[rule][Outcome.INCONCLUSIVE]),
            f"{found[rule]:.1%} of {total} cases",
        ]
        for rule in _RULES
    ]
    print(markdown.table(titles, [False, True, True, True], rows))
    ratio = statistics.median(case.ratio or 1 for each in slowed["default"] for case in each.cases)
    print(f"Doing 5% more work made the median case {ratio - 1:.2%} slower.\n")
    # An inconclusive run stops a pull request too.
    stopped = count - ends["default"][Outcome.PASS]
    yield "unchanged code fails at most 1 of 20 runs", 20 * stopped <= count
    yield "a 5% slowdown is found in at least 90% of cases", found["default"] >= 0.9


def apart(folder: Path, quick: bool) -> Iterator[tuple[str, bool]]:
    """As when one build is run after the other: each run is held against the one before it."""
    kernel, [device] = write_kernel(folder / "apart", CASE_COUNT), find_devices("cpu")

    def run(passes: int) -> Sequence[RunResult]:
        say(f"A run of {passes} passes.")
        entrants = [write_entrant(kernel, "sines", passes)]
        plan = Plan(kernel=kernel, cases=kernel.cases, entrants=entrants, device=device, rule=RULE)
        return run_cleanly(plan).submissions

    count = 2 if quick else 20
    pairs = {
        "unchanged": list(pairwise(run(PASSES) for _ in range(count + 1))),
        "15% more work": [(run(PASSES), run(MUCH_SLOWER_PASSES)) for _ in range(count // 2)],
    }
    ends = {
        (name, code): Counter(compare(*pair, rule).outcome for pair in pairs[code])
        for name, rule in _RULES.items()
        for code in pairs
    }
    titles = ["Rule", "Code", *(outcome.capitalize() for outcome in Outcome)]
    rows = [[*names, *(str(counts[end]) for end in Outcome)] for names, counts in ends.items()]
    print(markdown.table(titles, [False, False, True, True, True], rows))
    is_calm = 10 * ends["default", "unchanged"][Outcome.REGRESSION] <= count
    yield "with one run a side, at most 2 of 20 unchanged are a regression", is_calm


def _comparisons(
    kernel: KernelFolder, name: str, passes: int, count: int
) -> dict[str, list[Comparison]]:
    """By rule, one for each run."""
    [device] = find_devices("cpu")
    plan = Plan(
        kernel=kernel,
        cases=kernel.cases,
        entrants=[write_entrant(kernel, name, passes)],
        baseline=write_entrant(kernel, "baseline", PASSES),
        device=device,
        rule=RULE,
    )
    ours, onednn = [], []
    for number in range(1, count + 1):
        outcome = run_cleanly(plan)
        assert outcome.comparison
        say(f"{name} {number} of {count}: {headline(outcome.comparison)}")
        new, base = outcome.submissions
        ours.append(outcome.comparison)
        onednn.append(compare([base], [new], Rule.ONEDNN))
    return {"default": ours, "oneDNN's": onednn}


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
