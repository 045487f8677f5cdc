"""Sweeping the values that an implementation declares for its tunables."""

import hashlib
import itertools
import json
import math
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runner.measuring.process import ImplementationProcess, Tunables
from runner.measuring.trial import Trial
from runner.measuring.workload import Inputs, Workload
from runner.plan import Plan, TuningSweep
from runner.reasons import SKIPS
from zoo.paths import data_dir
from zoo.results import Implementation
from zoo.stats import central_time

MAX_CHOICES = 1000

_SAMPLES = 15
_FEWEST_SAMPLES = 3
_BUDGET_S = 0.1
# Choices are timed one after another, so the machine's drift may favour one. Those that come
# this close to the best are timed again, several times and in alternation.
_CLOSE = 1.25
_FINALISTS = 4
_FINAL_ROUNDS = 3


def choice_count(process: ImplementationProcess) -> int:
    declared = process.declared_tunables
    return math.prod(len(set(values)) for values in declared.values()) if declared else 0


def sweep(
    process: ImplementationProcess, workload: Workload, fresh: Sequence[Inputs]
) -> TuningSweep:
    """Check and time every choice. The caller measures the best afresh, so luck is not recorded."""
    choices = _choices(process)
    times_s: dict[int, list[float]] = {index: [] for index in range(len(choices))}
    failed: list[tuple[Tunables, str]] = []

    def measure(index: int) -> None:
        trial = _try(process, workload, choices[index], fresh)
        if trial.failure is None:
            times_s[index].append(central_time(trial.samples or [math.nan], process.tick_s))
            return
        del times_s[index]
        if trial.failure.reason not in SKIPS:
            failed.append((choices[index], str(trial.failure)))

    for index in list(times_s):
        measure(index)
    name, case = process.entrant.name, workload.case.name
    if not (process.is_timed and times_s):
        return TuningSweep(name, case, None, len(choices), None, failed)
    ranked = sorted(times_s, key=lambda index: times_s[index][0])
    best_s, worst_s = times_s[ranked[0]][0], times_s[ranked[-1]][0]
    finalists = [index for index in ranked[:_FINALISTS] if times_s[index][0] <= _CLOSE * best_s]
    for index in finalists * _FINAL_ROUNDS if len(finalists) > 1 else ():
        if index in times_s:
            measure(index)
    best = min(
        times_s, key=lambda i: (i not in finalists, statistics.median(times_s[i])), default=None
    )
    chosen = None if best is None else choices[best]
    return TuningSweep(name, case, chosen, len(choices), worst_s / best_s, failed)


def remember(plan: Plan, source: Implementation, tuned: Mapping[str, Tunables]) -> None:
    """For later runs on this machine, which may have no server to ask."""
    with suppress(OSError):
        (path := _file(plan, source)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(tuned), "utf-8")


def remembered(plan: Plan, source: Implementation) -> dict[str, Tunables]:
    with suppress(OSError, ValueError, AttributeError):
        by_case = json.loads(_file(plan, source).read_bytes())
        return {case: dict(values.items()) for case, values in by_case.items()}
    return {}


def _file(plan: Plan, source: Implementation) -> Path:
    key = json.dumps([plan.kernel.name, plan.device.model.name, source.source_hash])
    return data_dir() / "tuned" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"


def _choices(process: ImplementationProcess) -> list[Tunables]:
    declared = {name: list(dict.fromkeys(v)) for name, v in process.declared_tunables.items()}
    return [dict(zip(declared, row, strict=True)) for row in itertools.product(*declared.values())]


def _try(
    process: ImplementationProcess, workload: Workload, choice: Tunables, fresh: Sequence[Inputs]
) -> Trial:
    trial = Trial(process, workload, choice)
    trial.begin(warm_ups=1)
    for turn in range(_SAMPLES if process.is_timed else 0):
        if trial.failure or (turn >= _FEWEST_SAMPLES and trial.elapsed_s > _BUDGET_S):
            break
        trial.take_turn()
    for contents in fresh:
        if trial.failure is None:
            trial.check_fresh(contents)
    if trial.failure is None:
        trial.finish()
    return trial
