"""Uploaded metrics as pages title and show them."""

from collections import Counter
from collections.abc import Iterable

from leaderboard.web.tables import Cell
from zoo.metrics import PEAK_BYTES, TIMED_BY_WORKER, WORKER_TIME, Metric, Quantity, quantity_of
from zoo.results import CaseResult
from zoo.units import Hint, short_flop_rate, short_value

_BASE_UNITS = {
    Hint.DURATION: "s",
    Hint.ITEM_RATE: "1/s",
    Hint.BYTES: "B",
    Hint.BYTE_RATE: "B/s",
    Hint.PERCENTAGE: "ratio",
    Hint.FREQUENCY: "Hz",
}
# How the time was taken, and what stands beside it. These say nothing of its cause.
_OF_TIMING = {
    "time_s": "Time",
    "noise": "Noise",
    PEAK_BYTES: "Memory",
    "sample_count": "Samples",
    "min_s": "Min",
    "max_s": "Max",
    "mean_s": "Mean",
    "floor_s": "Floor",
    "tick_s": "Clock tick",
    WORKER_TIME: "Worker's time",
    TIMED_BY_WORKER: "Timed by the worker",
    "measured_alone": "Measured alone",
    "bytes_per_s": "Bandwidth",
    "flops_per_s": "FLOP rate",
}
_TITLES = _OF_TIMING | {
    "warm_time_s": "Warm time",
    "throttled_count": "Throttled",
    "registers": "Registers",
    "spill_bytes": "Spills",
    "shared_bytes": "Shared memory",
    "dynamic_shared_bytes": "Dynamic shared memory",
    "occupancy": "Occupancy",
}
# In nvbench's names, what tells two metrics of one short name apart.
_QUALIFIERS = {"cpu": "CPU", "gpu": "GPU", "batch": "Batch"}


def titles(metrics: Iterable[Metric]) -> dict[str, str]:
    """By name, and no two alike: nvbench calls two metrics "Noise", and two "Samples"."""
    found = {m.name: _TITLES.get(m.name) or m.short_name or m.name for m in metrics}
    for retitle in (_qualified, lambda name, _: name):
        uses = Counter(found.values())
        found = {
            name: retitle(name, title) if uses[title] > 1 and name not in _TITLES else title
            for name, title in found.items()
        }
    return found


def of_cause(case: CaseResult) -> dict[str, Metric]:
    """By name, those that may say why it took its time."""
    return {m.name: m for m in case.metrics if m.name not in _OF_TIMING}


def _qualified(name: str, title: str) -> str:
    words = [_QUALIFIERS[part] for part in name.lower().split("/") if part in _QUALIFIERS]
    return " ".join([*words[:1], title.lower()]) if words else name


def export_key(metric: Metric) -> str:
    """Exports hold base units, so `latency_ms` must not head a column of seconds."""
    unit = quantity_of(Metric(metric.name, 1.0, metric.hint))
    if unit.value == 1 or unit.hint not in _BASE_UNITS:
        return metric.name
    return f"{metric.name} [{_BASE_UNITS[unit.hint]}]"


def show(quantity: Quantity) -> str:
    if quantity.counts_flops:
        return short_flop_rate(quantity.value)
    return short_value(quantity.value, quantity.hint)


def show_rate(rate: Quantity) -> str:
    """Where no heading says what is counted."""
    return show(rate) + "/s" * (rate.hint is Hint.ITEM_RATE and not rate.counts_flops)


def cell(metric: Metric | None) -> Cell:
    quantity = metric and quantity_of(metric)
    return Cell(quantity.value, show(quantity)) if quantity else Cell(None)
