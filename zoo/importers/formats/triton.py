"""The CSV of Triton's perf_report: columns of x values, then a column for each series."""

import math
import re
from collections.abc import Iterator
from itertools import chain

from zoo.errors import InputError, excerpt
from zoo.importers.delimited import find_delimiter, read_tables, split_line
from zoo.importers.limits import MAX_ROWS, refuse_many_cases
from zoo.importers.names import CaseName, name_with_axes, plain_number
from zoo.importers.number_style import is_number
from zoo.importers.rows import Row
from zoo.importers.runs import ToolRun
from zoo.importers.source import OptionWarning, Source
from zoo.importers.tables import NO_VALUE, REMARKS, DelimitedTable, TableLayout, TableRow
from zoo.metrics import Metric, Quantity, unit_named
from zoo.results import Scalar
from zoo.units import Hint

NAME = "triton-csv"

_Y_LABEL = re.compile(r"(.*\S)\s*\(((?:[^()]|\([^()]*\))+)\)")
_DIMENSION = re.compile(
    r"(?i)\w\d?|[a-z]_\w+|n(um)?_\w+|\w*(size|len|length|dim|batch|heads?|ctx|rows|cols|tokens)"
)
_NOT_NAMES = NO_VALUE | {"nan", "inf"}


def _is_header(keys: list[str]) -> bool:
    """The x names are a function's arguments. pandas may put an unnamed index before them."""
    names = keys[1:] if keys and not keys[0] else keys
    is_named = all(name not in _NOT_NAMES and not is_number(name) for name in names[-1:])
    return len(names) > 1 and names[0].isidentifier() and is_named and all(names)


_LAYOUT = TableLayout(
    is_header=_is_header,
    is_measured=lambda key: True,
    most_values=MAX_ROWS,
)


def recognises(source: Source) -> bool:
    """A header over a row of as many cells, with numbers at both ends or a unit named."""
    if (delimiter := find_delimiter(source.text, _LAYOUT)) is None:
        return False
    lines = source.text[:200_000].split("\n")[:200]
    header: list[str] = []
    for cells in filter(None, (split_line(line, delimiter) for line in lines)):
        if _is_header([cell.lower() for cell in cells]):
            header = cells
        elif header:
            has_unit = source.metric is not None or _series(header[-1])[1] is not None
            return (is_number(cells[0]) or has_unit) and any(map(is_number, cells[1:]))
    return False


def read(source: Source) -> Iterator[ToolRun]:
    series: dict[str, list[Iterator[Row]]] = {}
    tables = [table for table in read_tables(source, _LAYOUT) if table.records]
    for table in tables:
        if table.keys[0] != tables[0].keys[0]:
            raise table.records[0].error(None, "stands under a row that is no result or header")
        x_columns = _x_columns(table, source)
        refuse_many_cases(tuple(r.cells[x_columns.start : x_columns.stop]) for r in table.records)
        for column in x_columns:
            _check_x(table, column)
        names = [
            name_with_axes(
                "", {table.header[c]: _x(record, c) for c in x_columns if record.cells[c]}
            )
            for record in table.records
        ]
        rest = range(x_columns.stop, len(table.header))
        titles = {c: _series(table.header[c]) for c in rest if table.keys[c] not in REMARKS}
        if len({name for name, _ in titles.values()}) < len(titles):
            raise InputError("two series have the same name; rename one")
        # Some scripts keep the error bars of a series, which are no implementations.
        bars = {f"{name}-{end}" for name, _ in titles.values() for end in ("min", "max")}
        for column, (name, unit) in titles.items():
            if name in bars:
                source.warn(f'"{excerpt(name)}" is an error bar of a series, and was left out')
                continue
            series.setdefault(name, []).append(_rows(table, names, column, _unit(unit, source)))
    for name, rows in series.items():
        yield ToolRun(tool="triton", implementation=name, rows=chain.from_iterable(rows))


def _series(title: str) -> tuple[str, str | None]:
    """The name and the unit in "Triton (GB/s)". "Triton (fp16)" is all name."""
    match = _Y_LABEL.fullmatch(title) if len(title) < 300 else None
    return (match[1], match[2]) if match and _quantity(match[2]) else (title, None)


def _quantity(unit: str) -> Quantity | None:
    quantity = unit_named(unit)
    return quantity if quantity.hint in (Hint.DURATION, Hint.ITEM_RATE, Hint.BYTE_RATE) else None


def _unit(in_header: str | None, source: Source) -> str:
    if in_header and source.metric and _quantity(in_header) != _quantity(source.metric):
        effect = f"was not used where the header names its unit ({excerpt(in_header)})"
        source.warn(OptionWarning.about("metric", effect))
    unit = in_header or source.metric or "value"
    if not _quantity(unit):
        cause = f'"{excerpt(unit)}" is no time or rate' if source.metric else "no unit is named"
        cause += ", so the values are stored but cannot be ranked or compared"
        effect = "with their unit, such as GB/s, TFLOPS or ms"
        source.warn(OptionWarning.about("metric", effect, cause))
    return unit


def _x_columns(table: DelimitedTable, source: Source) -> range:
    """Nothing marks where the x columns end, unless the series carry a unit."""
    first, last = (0 if table.keys[0] else 1), len(table.header) - 1
    with_unit = [c for c in range(first + 1, last + 1) if _series(table.header[c])[1]]
    end = first + 1
    while end < min(with_unit, default=last) and (with_unit or _looks_like_x(table, end)):
        end += 1
    if not with_unit and end < last and _is_whole(table, end):
        source.warn(
            f'"{excerpt(table.header[end])}" was read as a series; if it is an x value, add the '
            'unit to the header of each series, as in "Triton (GB/s)"'
        )
    return range(first, end)


def _check_x(table: DelimitedTable, column: int) -> None:
    """Among sizes, a row with another kind of x is a total or a damaged cell, not a case."""
    others = [record for record in table.records if isinstance(_x(record, column), str)]
    odd = [record for record in others if record.cells[column].lower() not in ("", "none")]
    if odd and len(others) * 2 < len(table.records):
        raise odd[0].error(column, f'"{excerpt(odd[0].cells[column])}" is not a number')


def _looks_like_x(table: DelimitedTable, column: int) -> bool:
    title = table.header[column]
    cells = [record.cells[column] for record in table.records]
    if not title.isidentifier() or any(cell.lower() in _NOT_NAMES for cell in cells):
        return False
    if not any(map(is_number, cells)):
        return True
    # A measurement is whole by chance once or twice, or always where all were rounded.
    is_telling = len(cells) > 3 and not _is_whole(table, len(table.header) - 1)
    return _is_whole(table, column) and (is_telling or _DIMENSION.fullmatch(title) is not None)


def _is_whole(table: DelimitedTable, column: int) -> bool:
    return all(isinstance(_x(record, column), int) for record in table.records)


def _x(record: TableRow, column: int) -> Scalar:
    text = record.cells[column]
    return plain_number(record.number(column) or 0.0) if is_number(text) else text


def _rows(table: DelimitedTable, names: list[CaseName], column: int, unit: str) -> Iterator[Row]:
    quantity = _quantity(unit)
    for name, record in zip(names, table.records, strict=True):
        value = record.number(column)
        if value is None or not 0 < value < math.inf:
            # Scripts return 0, -1 or NaN for what they cannot run.
            yield Row(name, skipped=f"no measurement: the cell holds {record.cells[column]!r}")
        elif quantity is None:
            yield Row(name, metrics=[Metric(unit, value)])
        elif quantity.hint is Hint.DURATION:
            yield Row(name, time_s=value * quantity.value)
        else:
            counted = "flops" if quantity.counts_flops else "items"
            counted = "bytes" if quantity.hint is Hint.BYTE_RATE else counted
            rate = Metric(f"{counted}_per_s", value * quantity.value, quantity.hint)
            yield Row(name, metrics=[rate])
