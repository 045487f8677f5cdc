"""What nvbench's JSON and CSV share: summaries, known by their tags."""

from collections.abc import Mapping

from zoo.importers.names import CaseName
from zoo.importers.runs import Row
from zoo.metrics import Metric
from zoo.units import Hint

TOOL = "nvbench"

GPU_TIME = "nv/cold/time/gpu/mean"
GPU_NOISE = "nv/cold/time/gpu/stdev/relative"
CPU_TIME = "nv/cold/time/cpu/mean"
CPU_NOISE = "nv/cold/time/cpu/stdev/relative"
SAMPLES = "nv/cold/sample_size"
BATCH_TIME = "nv/batch/time/gpu/mean"
BATCH_SAMPLES = "nv/batch/sample_size"
ITEM_RATE = "nv/cold/bw/item_rate"
BYTE_RATE = "nv/cold/bw/global/bytes_per_second"
UTILIZATION = "nv/cold/bw/global/utilization"

# A case's time is the first of these measurements that it has.
_MEASUREMENTS = (
    ("nv/cold", "gpu"),
    ("nv/cpu_only", "cpu"),
    ("nv/cold", "cpu"),
    ("nv/batch", "gpu"),
)


def row(name: CaseName, summaries: Mapping[str, Metric]) -> Row:
    """A state that was not skipped. Summaries that we have no name for keep their tags."""
    for group, clock in _MEASUREMENTS:
        if f"{group}/time/{clock}/mean" in summaries:
            return _timed(name, dict(summaries), group, f"{group}/time/{clock}")
    return Row(name, skipped="nvbench recorded no time, as when throttling discards every sample")


def _timed(name: CaseName, rest: dict[str, Metric], group: str, time: str) -> Row:
    mean = rest.pop(f"{time}/mean")
    count = rest.pop(f"{group}/sample_size", None)
    noise = rest.pop(f"{time}/stdev/relative", None)
    if not 0 <= mean.value < float("inf"):
        return Row(name, skipped=f"nvbench recorded the time {mean.value}")
    ours = {
        f"{time}/min": "min_s",
        f"{time}/max": "max_s",
        f"{group}/bw/item_rate": "items_per_s",
        f"{group}/bw/global/bytes_per_second": "bytes_per_s",
        BATCH_TIME: "warm_time_s",
    }
    return Row(
        name,
        time_s=mean.value,
        sample_count=int(count.value) if count and 0 <= count.value < 2**63 else 1,
        noise=noise.value if noise else None,
        metrics=[
            _mended(metric._replace(name=ours.get(tag, tag)))
            for tag, metric in rest.items()
            # With under five samples every spread is written as infinite.
            if metric.value < float("inf") or not tag.startswith("nv/")
        ],
    )


def _mended(metric: Metric) -> Metric:
    """For a year the absolute deviation was labelled as a percentage, though it is in seconds."""
    if metric.name.startswith("nv/") and metric.name.endswith("/stdev/absolute"):
        return Metric(metric.name, metric.value, Hint.DURATION)
    return metric
