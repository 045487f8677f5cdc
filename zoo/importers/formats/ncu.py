"""Nsight Compute's CSV: the details page, with a row for each metric, and the raw page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from zoo.errors import InputError, excerpt
from zoo.importers.headings import speed_unit
from zoo.importers.names import launch_size, name_with_axes
from zoo.importers.number_style import is_number
from zoo.importers.runs import Row, Source, ToolRun
from zoo.importers.tables import DelimitedTable, TableLayout, TableRow, find_delimiter, read_tables
from zoo.metrics import Metric
from zoo.results import UNKNOWN, DeviceModel, Scalar
from zoo.units import Hint

NAME = "ncu-csv"
TITLE = "Nsight Compute"

# Each under its name on the details page, and on the raw page.
_DURATION = ("duration", "gpu__time_duration.sum", "gpu__time_duration.avg")
_SIZES = {
    "Grid Size": ("grid size", "launch__grid_size"),
    "Block Size": ("block size", "launch__block_size"),
}
_METRICS = {
    "registers": ("registers per thread", "launch__registers_per_thread"),
    "occupancy": ("achieved occupancy", "sm__warps_active.avg.pct_of_peak_sustained_active"),
    "sm_throughput": (
        "compute (sm) throughput",
        "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    ),
    "dram_throughput": (
        "dram throughput",
        "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    ),
}
_MODEL = "device__attribute_display_name"
_WANTED = {_MODEL, *_DURATION}.union(*_SIZES.values(), *_METRICS.values())
# With --print-summary, the details page has statistics in place of each launch's value.
_VALUE = ("metric value", "average")


def _is_header(keys: list[str]) -> bool:
    is_page = "metric unit" in keys or any("__" in key for key in keys)
    return "kernel name" in keys and is_page


_LAYOUT = TableLayout(
    is_header=_is_header,
    is_measured=lambda key: key in _VALUE or "__" in key,
    # The rows of metrics have no cells for the columns of rules.
    whole_at=12,
    mark="kernel name",
)


@dataclass
class _Launch:
    record: TableRow
    # By metric: the row and the column of its value, and its unit.
    cells: dict[str, tuple[TableRow, int, str]] = field(default_factory=dict)

    def find(self, *keys: str) -> tuple[TableRow, int, str] | None:
        return next((self.cells[key] for key in keys if key in self.cells), None)

    def text(self, *keys: str) -> str:
        """From the launch's own column if there is one, else from a metric."""
        found = self.find(*keys)
        own = self.record.text(self.record.table.column(keys[0]))
        return own or (found[0].text(found[1]) if found else "")


def recognises(source: Source) -> bool:
    return find_delimiter(source.text, _LAYOUT) is not None


def read(source: Source) -> Iterator[ToolRun]:
    launches = [
        launch
        for table in read_tables(source, _LAYOUT)
        for launch in (_details(table) if "metric unit" in table.keys else _raw(table))
    ]
    if launches and not any(launch.find(*_DURATION) for launch in launches):
        raise InputError("no launch has a duration; add gpu__time_duration.sum to ncu's --metrics")
    on_device: dict[tuple[str, str], list[Row]] = {}
    for launch in launches:
        on_device.setdefault(_device(launch), []).append(_row(launch))
    for (model, arch), rows in on_device.items():
        device = DeviceModel(model, kind="cuda") if model else DeviceModel(UNKNOWN)
        yield ToolRun(tool="ncu", rows=rows, device=device, arch=arch)


def _details(table: DelimitedTable) -> Iterator[_Launch]:
    name, unit = table.column("metric name"), table.column("metric unit")
    value = table.column(*_VALUE)
    if name is None or value is None:
        raise InputError('the details page lacks its column "Metric Name" or "Metric Value"')
    kernel = table.column("kernel name")
    naming = [table.column(key) for key in ("id", "process id", *map(str.lower, _SIZES))]
    launches: dict[tuple[str, ...], list[_Launch]] = {}
    for record in table.records:
        same = launches.setdefault((record.name(kernel), *map(record.text, naming)), [])
        metric = record.text(name).lower()
        # In files that were appended to each other, launches are counted from 0 again.
        if not same or (metric in _DURATION and metric in same[-1].cells):
            same.append(_Launch(record))
        if metric in _WANTED:
            same[-1].cells.setdefault(metric, (record, value, record.text(unit)))
    return (launch for same in launches.values() for launch in same)


def _raw(table: DelimitedTable) -> Iterator[_Launch]:
    """A row without a kernel holds the units of the rows below it."""
    wanted = {key: column for column, key in enumerate(table.keys) if key in _WANTED}
    kernel, units = table.column("kernel name"), [""] * len(table.header)
    for record in table.records:
        if record.text(kernel):
            yield _Launch(record, {key: (record, c, units[c]) for key, c in wanted.items()})
        elif any(is_number(record.cells[column]) for column in wanted.values()):
            raise record.error(kernel, "is empty")
        else:
            units = record.cells


def _device(launch: _Launch) -> tuple[str, str]:
    """The column "Device" mostly holds an index, and the details page has no model then."""
    model = launch.text(_MODEL) or re.sub(r"^[\d.,]+$| \(\d+\)$", "", launch.text("device"))
    capability = re.fullmatch(r"(\d\d?)(?:[.,](\d)0*)?", launch.text("cc"))
    return model, f"sm_{capability[1]}{capability[2] or 0}" if capability else UNKNOWN


def _row(launch: _Launch) -> Row:
    axes: dict[str, Scalar] = {
        title: launch_size(size) for title, keys in _SIZES.items() if (size := launch.text(*keys))
    }
    name = name_with_axes(launch.text("kernel name"), axes)
    duration = launch.find(*_DURATION)
    if duration is None or (time_s := _time_s(*duration)) is None:
        return Row(name, skipped="Nsight Compute recorded no duration")
    count = launch.text("invocations")
    samples = int(count) if count.isdecimal() and len(count) < 10 else 1
    return Row(name, time_s=time_s, sample_count=samples, metrics=list(_metrics(launch)))


def _time_s(record: TableRow, column: int, unit: str) -> float | None:
    quantity = speed_unit(unit)
    if quantity is None or quantity.hint is not Hint.DURATION:
        raise record.error(column, f'has the unit "{excerpt(unit)}", which is no unit of time')
    # Nanoseconds are whole, so the mark in 12,345 or 12.345 parts thousands.
    if quantity.value == 1e-9 and re.fullmatch(r"\d{1,3}[.,]\d{3}", record.cells[column]):
        return int(re.sub("[.,]", "", record.cells[column])) * quantity.value
    time = None if record.cells[column].lower() == "nan" else record.time(column)
    return None if time is None else time * quantity.value


def _metrics(launch: _Launch) -> Iterator[Metric]:
    for name, keys in _METRICS.items():
        if (found := launch.find(*keys)) and is_number(found[0].cells[found[1]]):
            record, column, unit = found
            value = record.number(column) or 0.0
            yield Metric(name, value / 100, Hint.PERCENTAGE) if unit == "%" else Metric(name, value)
