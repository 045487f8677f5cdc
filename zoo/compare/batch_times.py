"""nvbench's batch time, which decides no verdict but may change while the cold time does not."""

import statistics
from collections.abc import Iterator, Sequence

from zoo.errors import some_of
from zoo.results import RunResult

_BATCH_TIME = "warm_time_s"
# nvbench gives no noise for it, so only a large change is told.
_LEAST_RATIO = 1.25


def batch_time_warnings(base: Sequence[RunResult], new: Sequence[RunResult]) -> Iterator[str]:
    before, after = _batch_times(base), _batch_times(new)
    ratios = {name: after[name] / time_s for name, time_s in before.items() if name in after}
    slower = sorted(
        (name for name in ratios if ratios[name] >= _LEAST_RATIO), key=ratios.__getitem__
    )
    if slower:
        cases = some_of([f"{name} ({ratios[name]:.2f}x)" for name in reversed(slower)])
        yield f"The batch time, which decides no verdict, is longer in {cases}."


def _batch_times(runs: Sequence[RunResult]) -> dict[str, float]:
    times: dict[str, list[float]] = {}
    for case in (case for run in runs if run.runner_id == "nvbench" for case in run.cases):
        for metric in case.metrics:
            if metric.name == _BATCH_TIME and metric.value > 0:
                times.setdefault(case.label or case.id, []).append(metric.value)
    return {name: statistics.median(values) for name, values in times.items()}
