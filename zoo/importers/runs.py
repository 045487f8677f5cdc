"""What a format's reader is given and gives back, and how its rows become a submission's cases."""

import math
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from zoo.documents import MAX_CASES, MAX_SAMPLES
from zoo.errors import bad_file, excerpt
from zoo.importers.json_values import Node
from zoo.importers.names import CaseName, slug
from zoo.importers.options import ColumnReading, Options, OptionWarning, Warn
from zoo.metrics import NOISE, SAMPLE_COUNT, TIME, Metric, Quantity
from zoo.results import (
    UNKNOWN,
    CaseResult,
    Commit,
    Correctness,
    DeviceModel,
    Implementation,
    Imported,
    RunResult,
)
from zoo.units import Hint

UNCHECKED = "imported; not checked against a reference"

# Keeps a submission of many long cases under the limit on uploads.
_MAX_SAMPLES_IN_ALL = 750_000

# From a name found in the file to that side file's content, or None if it is not there.
SideFiles = Callable[[str], bytes | None]


@dataclass(frozen=True, kw_only=True)
class Source:
    """A whole table or log, or one value of a JSON file. Lines end in a line feed alone."""

    text: str
    json: Node
    warn: Warn
    options: Options
    side_files: SideFiles | None = None
    # The parts that these two options name, in lower case.
    implementation_from: Sequence[str] = ()
    kernel_from: Sequence[str] = ()
    # The file's name without its ending, and its folder's name. Either may be unknown.
    stem: str = ""
    folder: str = ""

    @property
    def parts(self) -> list[str]:
        return [*self.implementation_from, *self.kernel_from]


@dataclass(frozen=True, slots=True)
class Row:
    """`skipped`, `failed` and `passed` hold the reason. Noise is None where it is unknown."""

    name: CaseName
    time_s: float | None = None
    sample_count: int = 1
    noise: float | None = None
    samples: Sequence[float] = ()
    metrics: Sequence[Metric] = ()
    skipped: str | None = None
    failed: str | None = None
    # Only from a tool that compared the output with a reference.
    passed: str | None = None
    max_abs_err: float | None = None
    max_rel_err: float | None = None


def seconds(name: str, value: float) -> Metric:
    return Metric(name, value, Hint.DURATION)


def rate(value: float, unit: Quantity) -> Metric:
    counted = "bytes" if unit.hint is Hint.BYTE_RATE else "flops" if unit.counts_flops else "items"
    return Metric(f"{counted}_per_s", value * unit.value, unit.hint)


def relative_spread(deviation: float | None, centre: float | None) -> float | None:
    """Tools print a deviation of zero when they had one sample, so that is no known noise."""
    return deviation / centre if deviation and centre else None


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise bad_file(f"holds more than the limit of {limit:,} {what}")


def check_case_count(count: int) -> None:
    check_count(count, MAX_CASES, "cases")


def fold(rows: Iterable[Row], warn: Warn) -> tuple[CaseResult, ...]:
    """A result for each case, in the order first met. Rows of one case are its repetitions."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.name.id, []).append(row)
        check_case_count(len(groups))
    merged = [_merge(group, warn) for group in groups.values()]
    most = _most_samples([len(row.samples) for row in merged])
    if zeros := [row.name.label for row in merged if row.time_s == 0]:
        warn(f"a time of zero never ranks; {len(zeros)} found, the first in {excerpt(zeros[0])}")
    return tuple(_result(row, most, warn) for row in merged)


def _merge(group: list[Row], warn: Warn) -> Row:
    if failures := [row for row in group if row.failed]:
        return failures[0]
    measured = [row for row in group if not row.skipped]
    if measured and len(measured) < len(group):
        warn(f"{excerpt(group[0].name.label)} was skipped in some runs; the others were used")
    if len(measured) < 2:
        return (measured or group)[0]
    times = [row.time_s for row in measured if row.time_s is not None]
    return Row(
        measured[0].name,
        time_s=statistics.median(times) if times else None,
        sample_count=len(measured),
        samples=times,
        metrics=_merge_metrics(measured),
        passed=measured[0].passed if all(row.passed for row in measured) else None,
    )


def _merge_metrics(rows: list[Row]) -> list[Metric]:
    by_name: dict[str, list[Metric]] = {}
    for row in rows:
        for metric in row.metrics:
            by_name.setdefault(metric.name, []).append(metric)
    merged = []
    for name, metrics in by_name.items():
        values = [metric.value for metric in metrics if math.isfinite(metric.value)] or [math.nan]
        extremes = {"min_s": min(values), "max_s": max(values)}
        merged.append(metrics[0]._replace(value=extremes.get(name, statistics.median(values))))
    return merged


def _most_samples(counts: list[int]) -> int:
    if sum(min(count, MAX_SAMPLES) for count in counts) <= _MAX_SAMPLES_IN_ALL:
        return MAX_SAMPLES
    return _MAX_SAMPLES_IN_ALL // sum(map(bool, counts))


def _result(row: Row, most_samples: int, warn: Warn) -> CaseResult:
    reason = row.failed or row.skipped
    verdict: Correctness = "passed" if row.passed and not reason else "skipped"
    return CaseResult(
        id=row.name.id,
        label=row.name.label,
        axes=row.name.axes,
        correctness="failed" if row.failed else verdict,
        accept=reason is None,
        accept_reason=reason or row.passed or UNCHECKED,
        error=row.failed,
        max_abs_err=row.max_abs_err,
        max_rel_err=row.max_rel_err,
        metrics=(Metric(SAMPLE_COUNT, 0.0, Hint.SAMPLE_SIZE),) if reason else _metrics(row, warn),
        samples=() if reason else _samples(row, most_samples, warn),
    )


def _metrics(row: Row, warn: Warn) -> tuple[Metric, ...]:
    metrics = [] if row.time_s is None else [seconds(TIME, row.time_s)]
    metrics.append(Metric(SAMPLE_COUNT, float(row.sample_count), Hint.SAMPLE_SIZE))
    if row.noise is not None and 0 <= row.noise < math.inf:
        metrics.append(Metric(NOISE, row.noise, Hint.PERCENTAGE))
    for metric in row.metrics:
        if not math.isfinite(metric.value):
            warn(f"{excerpt(metric.name)} was left out where it is NaN or infinite")
        elif metric.name in (TIME, SAMPLE_COUNT, NOISE, ""):
            metrics.append(metric._replace(name=f"counter_{metric.name}"))
        else:
            metrics.append(metric)
    return tuple(metrics)


def _samples(row: Row, most: int, warn: Warn) -> tuple[float, ...]:
    samples = row.samples
    if len(samples) > most:
        warn(f"cases with more than {most:,} samples keep that many, evenly spaced")
        samples = [samples[index * len(samples) // most] for index in range(most)]
    usable = tuple(sample for sample in samples if 0 < sample < math.inf)
    if len(usable) < len(samples):
        warn("samples that are not above zero were left out")
    return usable


@dataclass(frozen=True, kw_only=True)
class ToolRun:
    """One implementation on one device. What the file does not say stays None."""

    tool: str
    rows: Iterable[Row]
    kernel: str | None = None
    implementation: str | None = None
    device: DeviceModel = field(default=DeviceModel(UNKNOWN))
    arch: str = UNKNOWN
    date: str | None = None
    date_is_utc: bool = False
    commit: Commit = field(default=Commit())
    environment: Mapping[str, str] = field(default_factory=dict)
    # Why the run is accepted, if the tool checks results.
    accept_reason: str = UNCHECKED
    # The run's own text, in a file that grows, so that a run is the same in every later copy.
    text: str | None = None
    # How the columns were read, where the format does not fix that.
    columns: Sequence[ColumnReading] = ()

    def submission(self, stem: str, format: str, sha256: str, warn: Warn) -> RunResult:
        ran_at = self._ran_at(warn)
        return RunResult(
            kernel_id=slug(self.kernel or "") or slug(stem) or self.tool,
            implementation=Implementation(self.implementation or stem or self.tool),
            device=self.device,
            arch=self.arch,
            runner_id=self.tool,
            # Each tool times in its own way, so their figures do not share a board.
            timing=self.tool,
            ran_at=ran_at or datetime.now(UTC),
            commit=self.commit,
            environment=self.environment,
            accept_reason=self.accept_reason,
            imported=Imported(format, sha256, dated=ran_at is not None),
            cases=fold(self.rows, warn),
        )

    def _ran_at(self, warn: Warn) -> datetime | None:
        if not self.date:
            return None
        try:
            time = datetime.fromisoformat(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", self.date))
            if time.tzinfo:
                return time.astimezone(UTC)
        except (ValueError, OverflowError):
            cause = (
                f'the date "{excerpt(self.date)}" is ambiguous or unreadable, so the time of the '
                "import stands in"
            )
            warn(OptionWarning.about("ran_at", "to set it", cause))
            return None
        if not self.date_is_utc:
            cause = "the file's date has no time zone and was read as UTC"
            warn(OptionWarning.about("ran_at", "to set it", cause))
        return time.replace(tzinfo=UTC)
