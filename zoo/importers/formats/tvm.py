"""TVM's benchmark table, with its released headers or those of its draft."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from zoo.errors import InputError, excerpt
from zoo.importers.headings import IMPLEMENTATION_WORDS
from zoo.importers.names import CaseName, name_with_axes
from zoo.importers.number_style import is_number
from zoo.importers.runs import Row, Source, ToolRun, relative_spread, seconds
from zoo.importers.tables import (
    REMARKS,
    DelimitedTable,
    TableLayout,
    TableRow,
    find_delimiter,
    read_tables,
)
from zoo.metrics import Metric, unit_named
from zoo.units import Hint

NAME = "tvm-tsv"
TITLE = "TVM"

_TIMING = re.compile(
    r"timings_(median|mean|min|max|stddev)_(\w+)|(median|mean|min|max|stddev) ?\((.+)\)"
)
_DRAFT = re.compile(r"\w+\(.secs?\)")
_STATUS = ("row_status", "status")
# The folder is a new temporary one in every run.
_NOT_AXES = ("", *_STATUS, *REMARKS, "host_files_dir", "host_files_dir_path")

_LAYOUT = TableLayout(
    is_header=lambda keys: "row_status" in keys or any(map(_TIMING.fullmatch, keys)),
    is_measured=lambda key: _TIMING.fullmatch(key) is not None,
)


def recognises(source: Source) -> bool:
    """Many tables have a "Min (ns)". The draft's have its "µsec", or its status SUCCESS."""

    def is_its_own(keys: list[str]) -> bool:
        timings = list(filter(None, map(_TIMING.fullmatch, keys)))
        if "row_status" in keys or any(timing[1] for timing in timings):
            return True
        if source.options.columns or not {*IMPLEMENTATION_WORDS, "kernel"}.isdisjoint(keys):
            return False
        has_status = "status" in keys and "success" in source.text.lower()
        return any(has_status or _DRAFT.fullmatch(timing[0]) for timing in timings)

    return find_delimiter(source.text, replace(_LAYOUT, is_header=is_its_own)) is not None


def read(source: Source) -> Iterator[ToolRun]:
    yield ToolRun(tool="tvm", rows=chain.from_iterable(map(_rows, read_tables(source, _LAYOUT))))


def _rows(table: DelimitedTable) -> Iterator[Row]:
    timings = _timing_columns(table)
    status, remark = table.column(*_STATUS), table.column(*REMARKS)
    own = [c for c, k in enumerate(table.keys) if k not in _NOT_AXES and not _TIMING.fullmatch(k)]
    # The caller orders the columns, so one after the status is an axis too, unless it has a unit.
    extras = [c for c in own if c > (status or 0) and _is_time_or_rate(table.header[c])]
    axes = [column for column in own if column not in extras]
    if len({table.header[column] for column in axes}) < len(axes):
        raise InputError("two columns have the same name; rename one")
    for record in table.records:
        values = {table.header[c]: record.axis(c) for c in axes if record.cells[c]}
        name = name_with_axes("", values)
        match record.text(status).upper() if status is not None else "SUCCESS":
            case "FAIL":
                yield Row(name, failed=record.text(remark) or "failed")
            case "SKIP":
                yield Row(name, skipped=record.text(remark) or "skipped")
            case "SUCCESS":
                yield _timed(name, record, timings, extras)
            case other:
                raise record.error(status, f'"{excerpt(other)}" is not SUCCESS, SKIP or FAIL')


def _timing_columns(table: DelimitedTable) -> dict[str, tuple[int, float]]:
    """Each statistic's column, and the seconds in its unit."""
    columns = {}
    for column, key in enumerate(table.keys):
        if match := _TIMING.fullmatch(key):
            unit = unit_named(match[2] or match[4])
            # What is left of µsec where the µ was lost would read as seconds.
            if unit.hint is not Hint.DURATION or not re.fullmatch("[a-zμ]+", match[2] or match[4]):
                title = excerpt(table.header[column])
                raise InputError(f'the column "{title}" has no known unit of time, such as usec')
            columns[match[1] or match[3]] = column, unit.value
    if not columns.keys() & {"median", "mean", "min"}:
        raise InputError("the table has no column of times, such as timings_median_usecs")
    return columns


def _is_time_or_rate(title: str) -> bool:
    hint = unit_named(title).hint
    return len(title) > 2 and hint in (Hint.DURATION, Hint.ITEM_RATE, Hint.BYTE_RATE)


def _timed(
    name: CaseName, record: TableRow, timings: dict[str, tuple[int, float]], extras: list[int]
) -> Row:
    times = {
        statistic: value * unit_s
        for statistic, (column, unit_s) in timings.items()
        if (value := record.time(column)) is not None
    }
    central = next((kind for kind in ("median", "mean", "min") if kind in times), None)
    if central is None:
        if record.table.column(*_STATUS) is None:
            return Row(name, skipped="no time was recorded")
        raise record.error(None, "has the status SUCCESS, but no time")
    metrics = [seconds(f"{kind}_s", value) for kind, value in times.items() if kind != "median"]
    for column in extras:
        if is_number(record.cells[column]):
            metrics.append(Metric(record.table.header[column], record.number(column) or 0.0))
    noise = relative_spread(times.get("stddev"), times.get("mean", times[central]))
    return Row(name, time_s=times[central], noise=noise, metrics=metrics)
