"""The CSV of Triton's perf_report: the x arguments, then a column for each series.

Triton names a series "NAME (YLABEL)", and in older releases just "NAME". It writes every
float with the same number of decimals. Any other table is left to the general reader.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, takewhile

from zoo.errors import InputError, excerpt
from zoo.importers import cells
from zoo.importers.headings import (
    IMPLEMENTATION_WORDS,
    PHASE_WORDS,
    Heading,
    heading_of,
    speed_unit,
)
from zoo.importers.names import CaseName, name_with_axes, plain_number
from zoo.importers.number_style import is_number
from zoo.importers.options import ColumnReading, OptionWarning, Role
from zoo.importers.runs import Row, Source, ToolRun, check_case_count
from zoo.importers.tables import (
    NO_VALUE,
    DelimitedTable,
    TableLayout,
    TableRow,
    find_delimiter,
    read_tables,
)
from zoo.metrics import Metric
from zoo.results import Scalar

NAME = "triton-csv"
TITLE = "Triton's perf_report"

_NOT_NAMES = NO_VALUE | {"nan", "inf"}
_HEAD = 200_000  # characters


def _is_header(keys: list[str]) -> bool:
    """The x names are a function's arguments."""
    is_named = len(keys) > 1 and all(keys) and keys[0].isidentifier()
    return is_named and keys[-1] not in _NOT_NAMES and not is_number(keys[-1])


_LAYOUT = TableLayout(is_header=_is_header, is_measured=lambda key: True)


def recognises(source: Source) -> bool:
    if source.options.columns or find_delimiter(source.text, _LAYOUT) is None:
        return False
    text = source.text if len(source.text) < _HEAD else source.text[:_HEAD].rpartition("\n")[0]
    head = replace(source, text=f"{text}\n", warn=lambda warning: None)
    try:
        table = next(table for table in read_tables(head, _LAYOUT) if table.records)
        count = _count_x(table)
    except (InputError, StopIteration):
        return False
    headings = list(map(heading_of, table.header))
    x, series = headings[:count], headings[count:]
    if not (x and series) or not all(map(_is_argument, x)) or not _are_implementations(series):
        return False
    # A column "kernel" names operations if the series are rivals, and else it names the rivals.
    are_rivals = len(series) > 1 and not all(line.subject <= PHASE_WORDS for line in series)
    if not are_rivals and any(heading.words[:1] == ("kernel",) for heading in x):
        return False
    if series[0].bracketed:
        return all(line.bracketed == series[0].bracketed for line in series)
    return _has_float_format(table, count) and not any(
        line.names_a_measure or (line.is_size and _is_whole(table, column))
        for column, line in enumerate(series, start=count)
    )


def _is_argument(heading: Heading) -> bool:
    names_rivals = not IMPLEMENTATION_WORDS.isdisjoint(heading.words[-2:])
    return heading.name.isidentifier() and not (heading.names_a_measure or names_rivals)


def _are_implementations(series: list[Heading]) -> bool:
    """None is called "Time", "Speedup" or "Mine std"."""
    subjects = [line.subject for line in series]
    return not any(
        (line.names_a_measure and not line.subject)
        or (line.statistic and subjects.count(line.subject) > 1)
        or (line.is_outcome and not line.bracketed)
        for line in series
    )


def _has_float_format(table: DelimitedTable, x_count: int) -> bool:
    """pandas makes floats of whole x values too, unless some x value is text."""
    has_text = any(_is_text(table, column) for column in range(x_count))
    written = {cell for record in table.records for cell in record.cells[x_count * has_text :]}
    numbers = written - {"", "inf"}
    decimals = {len(cell.replace(",", ".").partition(".")[2]) for cell in numbers}
    return all(map(is_number, numbers)) and len(decimals) == 1 and 0 not in decimals


def _count_x(table: DelimitedTable) -> int:
    """Nothing marks them, unless the series carry a unit. 0 if there is a doubt."""
    headings = list(map(heading_of, table.header))
    if headings[-1].bracketed:
        return len(list(takewhile(lambda heading: not heading.bracketed, headings)))
    last = len(headings) - 1
    # A measurement is whole by chance once or twice, or always where all were rounded.
    is_rounded = _is_whole(table, last)
    for column in range(1, last):
        if _is_text(table, column):
            continue
        if not (_is_whole(table, column) and table.header[column].isidentifier()):
            return column
        if not headings[column].is_axis and (is_rounded or len(table.records) < 4):
            return column if is_rounded else 0
    return last


def _is_whole(table: DelimitedTable, column: int) -> bool:
    values = [_x(record, column) for record in table.records if record.cells[column]]
    return bool(values) and all(isinstance(value, int) for value in values)


def _is_text(table: DelimitedTable, column: int) -> bool:
    written = {record.cells[column].lower() for record in table.records}
    return not any(map(is_number, written)) and not written <= _NOT_NAMES


def read(source: Source) -> Iterator[ToolRun]:
    series: dict[str, list[Iterator[Row]]] = {}
    readings: dict[str, ColumnReading] = {}
    tables = [table for table in read_tables(source, _LAYOUT) if table.records]
    for table in tables:
        if table.keys[0] != tables[0].keys[0] or not (x_count := _count_x(table)):
            raise table.records[0].error(None, "stands under a row that is no result or header")
        names = _names(table, range(x_count), source)
        headings = dict(list(enumerate(map(heading_of, table.header)))[x_count:])
        if len({heading.name for heading in headings.values()}) < len(headings):
            raise InputError("two series have the same name; rename one")
        step = cells.rounding_step(table, headings)
        for column, title in enumerate(table.header):
            role = str(Role.AXIS)
            if heading := headings.get(column):
                unit = _unit(heading.bracketed, source)
                rows = _rows(table, names, column, unit, step, source)
                series.setdefault(heading.name, []).append(rows)
                shown = excerpt(unit) if speed_unit(unit) else "no known unit"
                role = f"implementation, in {shown}"
            example = excerpt(table.records[0].cells[column], 40)
            readings[title] = ColumnReading(title, role, example)
    for name, own in series.items():
        yield ToolRun(
            tool="triton",
            implementation=name,
            rows=chain.from_iterable(own),
            columns=tuple(readings.values()),
        )


def _names(table: DelimitedTable, x_columns: range, source: Source) -> list[CaseName]:
    check_case_count(len({tuple(record.cells[: len(x_columns)]) for record in table.records}))
    for column in x_columns:
        cells.check_sizes(table.records, column)
    cells.check_axes(table.records, x_columns, source.warn)
    return [
        name_with_axes("", {table.header[c]: _x(record, c) for c in x_columns if record.cells[c]})
        for record in table.records
    ]


def _unit(in_header: str | None, source: Source) -> str:
    metric = source.options.metric
    if in_header and metric and speed_unit(in_header) != speed_unit(metric):
        effect = f"was not used where the header names its unit ({excerpt(in_header)})"
        source.warn(OptionWarning.about("metric", effect))
    unit = in_header or metric or "value"
    if not speed_unit(unit):
        cause = f'"{excerpt(unit)}" is no time or rate' if metric else "no unit is named"
        cause += ", so the values are stored but cannot be ranked or compared"
        effect = "with their unit, such as GB/s, TFLOPS or ms"
        source.warn(OptionWarning.about("metric", effect, cause))
    return unit


def _x(record: TableRow, column: int) -> Scalar:
    text = record.cells[column]
    return plain_number(record.number(column) or 0.0) if is_number(text) else text


def _rows(
    table: DelimitedTable,
    names: list[CaseName],
    column: int,
    unit: str,
    step: float,
    source: Source,
) -> Iterator[Row]:
    quantity = speed_unit(unit)
    for name, record in zip(names, table.records, strict=True):
        cell, value = record.cells[column], record.number(column)
        if quantity:
            yield cells.measured(name, cell, value, quantity, step, source.warn)
        elif value is not None and 0 < value < math.inf:
            yield Row(name, metrics=[Metric(unit, value)])
        else:
            yield cells.unmeasured(name, cell)
