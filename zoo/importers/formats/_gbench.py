"""What Google Benchmark's JSON and CSV share: repetitions, aggregates and names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from zoo.errors import InputError, excerpt
from zoo.importers.names import CaseName, axis_value, case_id
from zoo.importers.runs import Row, relative_spread, seconds
from zoo.metrics import Metric
from zoo.results import Scalar
from zoo.units import Hint

TOOL = "google-benchmark"

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
_STANDARD_AGGREGATES = ("mean", "median", "stddev", "cv")
_MOST_ARGUMENTS = 64
_SETTINGS = re.compile(
    r"(min_time|min_warmup_time|iterations|repeats):.*|(real|manual|process)_time"
)
_COUNTERS = {
    "bytes_per_second": ("bytes_per_s", Hint.BYTE_RATE),
    "items_per_second": ("items_per_s", Hint.ITEM_RATE),
    "max_bytes_used": ("max_bytes_used", Hint.BYTES),
    "total_allocated_bytes": ("total_allocated_bytes", Hint.BYTES),
}


@dataclass(frozen=True, kw_only=True, slots=True)
class GbenchLine:
    """A repetition, or an aggregate of the repetitions of the benchmark `name`."""

    place: str
    name: str
    # Empty for a repetition; None where the file does not say, and the name's suffix must.
    aggregate: str | None = None
    iterations: int = 0
    repetitions: int = 0
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: str = ""
    counters: Mapping[str, float] = field(default_factory=dict)
    skipped: str | None = None
    failed: str | None = None


def is_complexity(name: str, iterations: int) -> bool:
    return name.lower().endswith(("_bigo", "_rms")) and not iterations


def rows(written: Iterable[GbenchLine]) -> Iterator[Row]:
    """The repetitions; and the aggregates of those benchmarks that have no repetitions listed."""
    lines = _with_aggregates_marked(list(written))
    repeated = {line.name for line in lines if not line.aggregate}
    aggregates: dict[str, dict[str, list[GbenchLine]]] = {}
    for line in lines:
        if not line.aggregate:
            yield _row(line)
        elif line.name not in repeated:
            aggregates.setdefault(line.name, {}).setdefault(line.aggregate, []).append(line)
    for by_kind in aggregates.values():
        yield from _aggregate_rows(by_kind)


def _with_aggregates_marked(lines: Sequence[GbenchLine]) -> list[GbenchLine]:
    """A suffix alone proves nothing, as a benchmark may be called BM_running_mean.

    Aggregates come in a set, and all state the same number of iterations.
    """
    seen = Counter((line.name, line.iterations) for line in lines if line.aggregate is None)
    names = Counter(line.name for line in lines)

    def marked(line: GbenchLine) -> GbenchLine:
        base, _, suffix = line.name.rpartition("_")
        standard = [seen[f"{base}_{kind}", line.iterations] for kind in _STANDARD_AGGREGATES]
        in_set = sum(map(bool, standard)) > 1 and seen[line.name, line.iterations] <= max(standard)
        if in_set or (suffix in _STANDARD_AGGREGATES and names[base] > names[line.name]):
            # Only files new enough to have a cv put the number of repetitions there.
            repetitions = line.iterations if standard[-1] else 0
            return replace(line, name=base, aggregate=suffix, repetitions=repetitions)
        return line

    return [marked(line) if line.aggregate is None and line.iterations else line for line in lines]


def _aggregate_rows(by_kind: dict[str, list[GbenchLine]]) -> Iterator[Row]:
    centres = by_kind.get("median") or by_kind.get("mean")
    if not centres:
        line = next(iter(by_kind.values()))[0]
        message = f"{excerpt(line.name)} has only aggregates, and no median or mean among them"
        raise InputError(message).within(line.place)
    mean, deviation = (
        _time_s(by_kind[kind][0]) if kind in by_kind else None for kind in ("mean", "stddev")
    )
    for centre in centres:
        row = _row(centre)
        yield replace(
            row,
            sample_count=centre.repetitions or 1,
            noise=relative_spread(deviation, mean),
            metrics=[*row.metrics, *([seconds("mean_s", mean)] if mean else [])],
        )


def case_name(name: str) -> CaseName:
    return CaseName(case_id(name), name, _axes(name))


def _row(line: GbenchLine) -> Row:
    name = case_name(line.name)
    if line.failed or line.skipped:
        return Row(name, failed=line.failed, skipped=line.skipped)
    time_s = _time_s(line)
    if not 0 <= time_s < float("inf"):
        raise InputError(f"real_time {line.real_time} is not a time").within(line.place)
    metrics = []
    if line.cpu_time is not None and line.cpu_time >= 0:
        metrics.append(seconds("cpu_time_s", line.cpu_time * _SECONDS[line.time_unit]))
    if line.iterations and not line.aggregate:
        metrics.append(Metric("iterations", float(line.iterations), Hint.SAMPLE_SIZE))
    for counter, value in line.counters.items():
        renamed, hint = _COUNTERS.get(counter.lower(), (counter, None))
        metrics.append(Metric(renamed, value, hint))
    return Row(name, time_s=time_s, metrics=metrics)


def _time_s(line: GbenchLine) -> float:
    if line.real_time is None:
        raise InputError("real_time is missing").within(line.place)
    if line.time_unit not in _SECONDS:
        message = f'time_unit "{excerpt(line.time_unit)}" is not ns, us, ms or s'
        raise InputError(message).within(line.place)
    return line.real_time * _SECONDS[line.time_unit]


def _axes(name: str) -> dict[str, Scalar]:
    """BM_copy/64/rows:8 has the axes benchmark, arg0 and rows."""
    family, axes = [], {}
    positions = count()
    for part in name.split("/", _MOST_ARGUMENTS):
        if _SETTINGS.fullmatch(part):
            continue
        if argument := re.fullmatch(r"(?:([^:]+):)?(-?[0-9]+)", part):
            axes[argument[1] or f"arg{next(positions)}"] = axis_value(argument[2])
        else:
            family.append(part)
    return {"benchmark": "/".join(family), **axes} if axes else {}
