"""A whole model's speed-up, from its traced cases' shares of its time. By Amdahl's law."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from zoo.errors import excerpt, some_of
from zoo.stats.ties import Speedup

# Of the shares in a case file.
_ROUNDING = 0.001


class TracedCase(NamedTuple):
    model: str
    device: str
    share: float
    # By entry, of those that pass it.
    speedups: Mapping[Hashable, Speedup]


class ModelEstimate(NamedTuple):
    name: str = ""
    # The part of its time that these cases take.
    share: float | None = None
    # With the best entry of each case; and by entry, for those that gain on any.
    best_speedup: float | None = None
    speedups: Mapping[Hashable, float] = {}
    why_not: str = ""


def estimate_model(cases: Sequence[TracedCase], device: str) -> ModelEstimate:
    """Where an entry is not faster beyond noise, the model keeps its own code."""
    if len(models := sorted({case.model for case in cases})) != 1:
        why = f"These kernels are of several models, {some_of(models)}; choose one for an estimate."
        return ModelEstimate(why_not=why * bool(models))
    [name], share = models, sum(case.share for case in cases)
    lead = f"There is no estimate for the whole of {excerpt(name)}, as"
    if elsewhere := sorted({case.device for case in cases} - {device}):
        why = f"{lead} it was traced on {some_of(elsewhere)}. Trace it on this device."
        return ModelEstimate(name, why_not=why)
    if share > 1 + _ROUNDING:
        why = f"{lead} its shares add up to {share:.0%}. Trace it into a set of its own."
        return ModelEstimate(name, why_not=why)
    saved: dict[Hashable, float] = defaultdict(float)
    most_saved = 0.0
    for case in cases:
        gains = {e: case.share * (1 - 1 / s.ratio) for e, s in case.speedups.items() if s.sure > 1}
        most_saved += max(gains.values(), default=0)
        for entry, gain in gains.items():
            saved[entry] += gain
    speedups = {entry: _speedup(part) for entry, part in saved.items()}
    return ModelEstimate(name, share, _speedup(most_saved), speedups)


def _speedup(saved: float) -> float:
    return 1 / max(1 - saved, _ROUNDING)
