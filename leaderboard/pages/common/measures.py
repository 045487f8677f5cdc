"""What a kernel is ranked by, as pages name and show it."""

from collections.abc import Callable
from dataclasses import dataclass

from leaderboard.models import Device, Kernel, RanksBy, Submission
from leaderboard.rankings.arithmetic import ratio
from leaderboard.web import formats
from zoo.units import short_duration, short_flop_rate


@dataclass(frozen=True)
class Measure:
    # The column's name in CSV and JSON.
    key: str
    title: str
    show: Callable[[float], str]
    higher_is_better: bool = True

    @property
    def direction(self) -> str:
        return "higher is better" if self.higher_is_better else "lower is better"

    def gap(self, value: float | None, best: float | None) -> float | None:
        """How many times slower than `best`, for times and rates alike."""
        return ratio(best, value) if self.higher_is_better else ratio(value, best)

    def cost(self, value: float) -> float:
        """A sort key that puts the best first."""
        return -value if self.higher_is_better else value


TIME = Measure("time_s", "Time", short_duration, higher_is_better=False)
BANDWIDTH = Measure("bytes_per_s", "Bandwidth", formats.byte_rate)
FLOPS = Measure("flops_per_s", "FLOP rate", short_flop_rate)
ITEMS = Measure("items_per_s", "Item rate", lambda rate: f"{formats.items(rate)}/s")

_BY_RANKING: dict[str, Measure] = {
    RanksBy.BYTES: BANDWIDTH,
    RanksBy.FLOPS: FLOPS,
    RanksBy.ITEMS: ITEMS,
}


def peak_of(device: Device, measure: Measure) -> float | None:
    return {BANDWIDTH: device.peak_bytes_per_s, FLOPS: device.peak_flops_per_s}.get(measure)


def measure_of(kernel: Kernel) -> Measure:
    return _BY_RANKING.get(kernel.ranks_by, TIME)


def measure_of_run(run: Submission) -> Measure:
    """A withdrawn run keeps its values as they were, whatever its kernel has ranked by since."""
    if not (run.withdrawn_at and (result := run.results.filter(value__gt=0).first())):
        return measure_of(run.kernel)
    return next(
        (m for m in (TIME, BANDWIDTH, FLOPS) if getattr(result, m.key) == result.value), ITEMS
    )
