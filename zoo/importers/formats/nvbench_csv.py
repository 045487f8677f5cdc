"""nvbench's CSV. It quotes nothing, repeats column names and does not mark its axes.

Columns are added as they are first met. So the first benchmark's axes stand before "Skipped", and
each later benchmark appends its new axes and then its new summaries.
"""

import math
import re
from collections.abc import Iterator
from itertools import chain

from zoo.errors import InputError, excerpt
from zoo.importers.formats import _nvbench
from zoo.importers.names import name_with_axes
from zoo.importers.number_style import is_number
from zoo.importers.options import Warn
from zoo.importers.runs import Row, Source, ToolRun
from zoo.importers.tables import (
    REMARKS,
    DelimitedTable,
    TableLayout,
    TableRow,
    find_delimiter,
    read_tables,
)
from zoo.metrics import Metric
from zoo.results import UNKNOWN, DeviceModel
from zoo.units import Hint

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

_SUFFIXES = {
    "(sec)": Hint.DURATION,
    "(elem/sec)": Hint.ITEM_RATE,
    "(bytes)": Hint.BYTES,
    "(bytes/sec)": Hint.BYTE_RATE,
}
_RATIOS = ("noise", "bwutil", "bwpeak", "hbwpeak", "loadeff", "storeeff", "l1hitrate", "l2hitrate")
_COUNTS = ("samples", "batch")
_KNOWN = dict.fromkeys(_RATIOS, Hint.PERCENTAGE) | dict.fromkeys(_COUNTS, Hint.SAMPLE_SIZE)
_NOT_AXES = ("", "benchmark", "device", "device name", *REMARKS)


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


def _unit_of(key: str) -> Hint | None:
    return _KNOWN.get(key) or _SUFFIXES.get(key.rpartition(" ")[2])


_LAYOUT = TableLayout(_is_header, is_measured=lambda key: bool(_unit_of(key)), rejoin=_rejoin)


def recognises(source: Source) -> bool:
    return find_delimiter(source.text, _LAYOUT) is not None


def read(source: Source) -> Iterator[ToolRun]:
    on_device: dict[tuple[str, str], list[Iterator[Row]]] = {}
    for table in read_tables(source, _LAYOUT):
        axes = _axis_columns(table, source.warn)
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
        name = name_with_axes(record.name(benchmark), values)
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
        if not _unit_of(key) and not is_number(record.cells[column]):
            continue
        is_time = key in _TAGS and key.endswith("(sec)")
        value = record.time(column) if is_time else record.number(column)
        if value is None:
            continue
        short_name = re.sub(r" \([^()]*\)$", "", title) if _unit_of(key) else title
        tag = _TAGS.get(key, short_name)
        if key == "samples":
            tag = _nvbench.BATCH_SAMPLES if _nvbench.SAMPLES in summaries else _nvbench.SAMPLES
        elif key == "noise":
            tag = _NOISE_AFTER.get(previous, f"{previous} noise")
        summaries.setdefault(tag, Metric(tag, value, _unit_of(key), short_name))
        previous = tag
    return summaries


def _axis_columns(table: DelimitedTable, warn: Warn) -> list[int]:
    skipped = table.keys.index("skipped")
    _check_order(table, skipped)
    benchmarks: dict[str, list[TableRow]] = {}
    for record in table.records:
        benchmarks.setdefault(record.text(table.column("benchmark")), []).append(record)
    skips = [record for record in table.records if record.cells[skipped].lower() == "yes"]
    axes = [column for column in range(skipped) if table.keys[column] not in _NOT_AXES]
    doubtful = []
    for column in range(skipped + 1, len(table.keys)):
        key = table.keys[column]
        is_pow2 = key.endswith("(pow2)") or table.keys[column - 1] == f"{key} (pow2)"
        if key in _NOT_AXES:
            continue
        if is_pow2 or any(record.cells[column] for record in skips):
            axes.append(column)
        elif _could_be_axis(table, column, list(benchmarks.values())):
            doubtful.append(column)
    for column in doubtful:
        rivals = [other for other in (*axes, *doubtful) if other != column]
        if column + 1 in axes or _tells_rows_apart(table, column, rivals):
            axes.append(column)
        elif not _counts_elements(table, column):
            axes.append(column)
            warn(
                f'the column "{excerpt(table.header[column])}" was read as an axis, though it may '
                "be a measurement; nvbench's JSON leaves no doubt"
            )
    return sorted(axes)


def _check_order(table: DelimitedTable, skipped: int) -> None:
    time = table.column("gpu time (sec)", "cpu time (sec)", "batch gpu (sec)")
    if time is None and any(record.cells[skipped].lower() == "no" for record in table.records):
        raise InputError('the table has no column of times, such as "GPU Time (sec)"')
    if time is not None and time < skipped:
        raise InputError("the columns were put in another order, so the axes cannot be told")


def _could_be_axis(table: DelimitedTable, column: int, benchmarks: list[list[TableRow]]) -> bool:
    """A later benchmark's axis is in all of that benchmark's rows, and in none of the first's."""
    filled = {frozenset(bool(record.cells[column]) for record in rows) for rows in benchmarks}
    if filled != {frozenset({True}), frozenset({False})}:
        return False
    key = table.keys[column]
    if key == "batch":  # the old name of the batch's sample count, or a user's batch size
        return table.keys[column - 1] != "batch gpu (sec)" or "samples" in table.keys[column - 2]
    if _unit_of(key) or _belongs_to_first(table, column, benchmarks):
        return False
    values = (record.axis(column) for record in table.records)
    # A number that somebody typed has few digits.
    return all(
        not isinstance(value, float) or math.isclose(value, float(f"{value:.9g}"), rel_tol=1e-14)
        for value in values
    )


def _belongs_to_first(table: DelimitedTable, column: int, benchmarks: list[list[TableRow]]) -> bool:
    time = table.column("cpu time (sec)", "gpu time (sec)")
    all_ran = all(any(record.text(time) for record in rows) for rows in benchmarks)
    return time is not None and column < time and all_ran


def _tells_rows_apart(table: DelimitedTable, column: int, rivals: list[int]) -> bool:
    known = [table.column("benchmark"), *rivals]
    without = {tuple(map(record.text, known)) for record in table.records}
    with_it = {tuple(map(record.text, [*known, column])) for record in table.records}
    return len(with_it) > len(without)


def _counts_elements(table: DelimitedTable, column: int) -> bool:
    """Whether the column is the count from which nvbench derived its element rate."""
    rate, time = table.column("elem/s (elem/sec)"), table.column("gpu time (sec)")
    record = next(record for record in table.records if record.cells[column])
    count = record.axis(column)
    derived = (record.number(rate) or 0) * (record.number(time) or 0)
    return isinstance(count, int) and count > 0 and math.isclose(count, derived, rel_tol=1e-4)
