"""nvbench's CSV. It quotes nothing, repeats column names and does not mark its axes."""

import re
from collections.abc import Iterator
from itertools import chain

from zoo.errors import excerpt
from zoo.importers.delimited import find_delimiter, read_tables
from zoo.importers.formats import _nvbench
from zoo.importers.formats._nvbench_columns import axis_columns, is_measured, unit_of
from zoo.importers.names import name_with_axes
from zoo.importers.number_style import is_number
from zoo.importers.rows import Row
from zoo.importers.runs import UNKNOWN, ToolRun
from zoo.importers.source import Source
from zoo.importers.tables import TableLayout, TableRow
from zoo.metrics import Metric
from zoo.results import DeviceModel

NAME = "nvbench-csv"
TITLE = "nvbench"

_FIXED = ("benchmark", "device", "device name", "skipped")
_TAGS = {
    "cpu time (sec)": _nvbench.CPU_TIME,
    "gpu time (sec)": _nvbench.GPU_TIME,
    "batch gpu (sec)": _nvbench.BATCH_TIME,
    "batch": _nvbench.BATCH_SAMPLES,
    "elem/s (elem/sec)": _nvbench.ITEM_RATE,
    "globalmem bw (bytes/sec)": _nvbench.BYTE_RATE,
    "bwutil": _nvbench.UTILIZATION,
    "bwpeak": _nvbench.UTILIZATION,
}
_NOISE_AFTER = {_nvbench.CPU_TIME: _nvbench.CPU_NOISE, _nvbench.GPU_TIME: _nvbench.GPU_NOISE}


def _rejoin(cells: list[str], delimiter: str) -> list[str]:
    """Undo the split inside brackets, as in pair<int, float>."""
    joined: list[list[str]] = []
    depth = 0
    for cell in cells:
        if depth > 0:
            joined[-1].append(cell)
        else:
            joined.append([cell])
        depth = max(depth + sum(map(cell.count, "<([{")) - sum(map(cell.count, ">)]}")), 0)
    return cells if depth else [delimiter.join(parts) for parts in joined]


def _is_header(keys: list[str]) -> bool:
    is_its_own = "device name" in keys or not _TAGS.keys().isdisjoint(set(keys) - {"batch"})
    return {"benchmark", "skipped"} <= set(keys) and (is_its_own or keys[1] == "device")


_LAYOUT = TableLayout(
    is_header=_is_header,
    is_measured=is_measured,
    rejoin=_rejoin,
)


def recognises(source: Source) -> bool:
    return find_delimiter(source.text, _LAYOUT) is not None


def read(source: Source) -> Iterator[ToolRun]:
    on_device: dict[tuple[str, str], list[Iterator[Row]]] = {}
    for table in read_tables(source, _LAYOUT):
        axes = axis_columns(table, source.warn)
        index, model = table.column("device"), table.column("device name")
        records: dict[tuple[str, str], list[TableRow]] = {}
        for record in table.records:
            records.setdefault((record.text(index), record.text(model)), []).append(record)
        for device, own in records.items():
            on_device.setdefault(device, []).append(_rows(own, axes))
    for (number, name), rows in on_device.items():
        yield ToolRun(
            tool=_nvbench.TOOL,
            rows=chain.from_iterable(rows),
            device=DeviceModel(name, kind="cuda") if name else DeviceModel(UNKNOWN),
            environment={"device_index": number} if number else {},
        )


def _rows(records: list[TableRow], axes: list[int]) -> Iterator[Row]:
    table = records[0].table
    benchmark, skipped = table.column("benchmark"), table.column("skipped")
    named = [column for column in axes if not table.keys[column].endswith("(pow2)")]
    others = [c for c, key in enumerate(table.keys) if key and key not in _FIXED and c not in axes]
    for record in records:
        values = {table.header[c]: record.axis(c) for c in named if record.cells[c]}
        if not record.text(benchmark):
            raise record.error(benchmark, "is empty")
        name = name_with_axes(record.text(benchmark), values)
        match record.text(skipped).lower():
            case "yes" | "true":
                yield Row(name, skipped="skipped or failed; nvbench's CSV does not say which")
            case "no" | "false":
                yield _nvbench.row(name, _summaries(record, others))
            case other:
                cause = "a comma in a name shifts the row, so import the JSON instead"
                raise record.error(skipped, f'"{excerpt(other)}" is not Yes or No; {cause}')


def _summaries(record: TableRow, columns: list[int]) -> dict[str, Metric]:
    summaries: dict[str, Metric] = {}
    previous = ""
    for column in columns:
        key, title = record.table.keys[column], record.table.header[column]
        if not is_measured(key) and not is_number(record.cells[column]):
            continue
        is_time = key in _TAGS and key.endswith("(sec)")
        value = record.time(column) if is_time else record.number(column)
        if value is None:
            continue
        short_name = re.sub(r" \([^()]*\)$", "", title) if unit_of(key) else title
        tag = _TAGS.get(key, short_name)
        if key == "samples":
            tag = _nvbench.BATCH_SAMPLES if _nvbench.SAMPLES in summaries else _nvbench.SAMPLES
        elif key == "noise":
            tag = _NOISE_AFTER.get(previous, f"{previous} noise")
        summaries.setdefault(tag, Metric(tag, value, unit_of(key), short_name))
        previous = tag
    return summaries
