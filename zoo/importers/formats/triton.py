"""The CSV of Triton's perf_report: columns of x values, and a column for each series."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from zoo.errors import InputError, excerpt
from zoo.importers import cells
from zoo.importers.delimited import find_delimiter, read_tables
from zoo.importers.headings import OUTCOME_WORDS, Heading, heading_of, speed_unit
from zoo.importers.limits import MAX_ROWS, refuse_many_cases
from zoo.importers.names import CaseName, name_with_axes, plain_number
from zoo.importers.number_style import is_number
from zoo.importers.rows import Row
from zoo.importers.runs import ToolRun
from zoo.importers.source import OptionWarning, Source
from zoo.importers.tables import NO_VALUE, REMARKS, DelimitedTable, TableLayout, TableRow
from zoo.metrics import Metric
from zoo.results import Scalar

NAME = "triton-csv"
TITLE = "Triton's perf_report"

_NOT_NAMES = NO_VALUE | {"nan", "inf"}
# Names that no series would have, so that their columns are x values wherever they stand.
_SIZE = re.compile(r"(?i)[mnk]|n_ctx|(batch|seq)_?(size|len)?|size|hidden_size|head_dim")
_HEAD = 200_000  # characters


def _is_header(keys: list[str]) -> bool:
    """The x names are a function's arguments. pandas may put an unnamed index before them."""
    names = keys[1:] if keys and not keys[0] else keys
    if len(names) < 2 or not all(names) or names[-1] in _NOT_NAMES or is_number(names[-1]):
        return False
    return names[0].isidentifier() or (
        not any(map(is_number, names))
        and any(map(str.isidentifier, names))
        and (bool(heading_of(names[0]).bracketed) or heading_of(names[-1]).is_dimension)
    )


_LAYOUT = TableLayout(
    is_header=_is_header,
    is_measured=lambda key: True,
    most_values=MAX_ROWS,
)


def recognises(source: Source) -> bool:
    """The table has no mark, so it is known by series that are named after implementations."""
    if source.columns or find_delimiter(source.text, _LAYOUT) is None:
        return False
    text = source.text if len(source.text) < _HEAD else source.text[:_HEAD].rpartition("\n")[0]
    head = replace(source, text=f"{text}\n", warn=lambda warning: None)
    try:
        table = next(table for table in read_tables(head, _LAYOUT) if table.records)
        x_columns = _x_columns(table, head)
    except (InputError, StopIteration):
        return False
    series = _series(table, x_columns)
    has_unit = source.metric or any(heading.bracketed for heading in series.values())
    return (
        bool(has_unit or is_number(table.records[0].cells[x_columns[0]]))
        and any(is_number(record.cells[column]) for record in table.records for column in series)
        and not any(heading_of(table.header[column]).unit for column in x_columns)
        and _are_implementations(list(series.values()), source.metric)
    )


def _are_implementations(series: list[Heading], metric: str | None) -> bool:
    """A script's lines share one y label, and none is called "Time", "Speedup" or "Mine std"."""
    bars = _error_bars(series)
    lines = [heading for heading in series if heading.name not in bars]
    subjects = [heading.subject for heading in lines]
    for heading in lines:
        is_statistic = heading.statistic and subjects.count(heading.subject) > 1
        is_outcome = (
            heading.has(OUTCOME_WORDS)
            and not heading.bracketed
            and (heading.subject <= OUTCOME_WORDS or not OUTCOME_WORDS.isdisjoint(_ends(heading)))
        )
        if (heading.names_a_measure and not heading.subject) or is_statistic or is_outcome:
            return False
        if heading.unit and not heading.bracketed and heading.unit != speed_unit(metric or ""):
            return False
        if heading.names_a_measure and not heading.unit and any(line.unit for line in lines):
            return False
    return len({heading.unit.hint for heading in lines if heading.unit}) < 2


def _ends(heading: Heading) -> set[str]:
    """ "memory_efficient" is a name; "speedup_vs_torch" and "max_abs_error" are not."""
    return {heading.words[-1], *({"speedup", "percent", "pct", "vs"} & set(heading.words))}


def read(source: Source) -> Iterator[ToolRun]:
    series: dict[str, list[Iterator[Row]]] = {}
    tables = [table for table in read_tables(source, _LAYOUT) if table.records]
    for table in tables:
        if table.keys[0] != tables[0].keys[0] and sorted(table.keys) != sorted(tables[0].keys):
            raise table.records[0].error(None, "stands under a row that is no result or header")
        x_columns = _x_columns(table, source)
        names = _names(table, x_columns, source)
        headings = _series(table, x_columns)
        if len({heading.name for heading in headings.values()}) < len(headings):
            raise InputError("two series have the same name; rename one")
        bars, step = _error_bars(list(headings.values())), cells.rounding_step(table, headings)
        for column, heading in headings.items():
            if (name := heading.name) in bars:
                source.warn(f'"{excerpt(name)}" is an error bar of a series, and was left out')
                continue
            unit = _unit(heading.bracketed, source)
            series.setdefault(name, []).append(_rows(table, names, column, unit, step, source))
    for name, rows in series.items():
        yield ToolRun(tool="triton", implementation=name, rows=chain.from_iterable(rows))


def _series(table: DelimitedTable, x_columns: list[int]) -> dict[int, Heading]:
    return {
        column: heading_of(table.header[column])
        for column, key in enumerate(table.keys)
        if key and key not in REMARKS and column not in x_columns
    }


def _error_bars(series: list[Heading]) -> set[str]:
    """Some scripts keep those of a series."""
    return {f"{heading.name}-{end}" for heading in series for end in ("min", "max")}


def _names(table: DelimitedTable, x_columns: list[int], source: Source) -> list[CaseName]:
    refuse_many_cases(tuple(record.cells[c] for c in x_columns) for record in table.records)
    for column in x_columns:
        cells.check_sizes(table.records, column)
    cells.check_axes(table.records, x_columns, source.warn)
    return [
        name_with_axes("", {table.header[c]: _x(record, c) for c in x_columns if record.cells[c]})
        for record in table.records
    ]


def _unit(in_header: str | None, source: Source) -> str:
    if in_header and source.metric and speed_unit(in_header) != speed_unit(source.metric):
        effect = f"was not used where the header names its unit ({excerpt(in_header)})"
        source.warn(OptionWarning.about("metric", effect))
    unit = in_header or source.metric or "value"
    if not speed_unit(unit):
        cause = f'"{excerpt(unit)}" is no time or rate' if source.metric else "no unit is named"
        cause += ", so the values are stored but cannot be ranked or compared"
        effect = "with their unit, such as GB/s, TFLOPS or ms"
        source.warn(OptionWarning.about("metric", effect, cause))
    return unit


def _x_columns(table: DelimitedTable, source: Source) -> list[int]:
    """Nothing marks them, unless the series carry a unit. Triton writes them first."""
    named = [column for column, key in enumerate(table.keys) if key]
    with_unit = [column for column in named if heading_of(table.header[column]).bracketed]
    bare = [c for c in named if c not in with_unit and table.keys[c] not in REMARKS]
    moved = [c for c in bare if _SIZE.fullmatch(table.header[c]) and _is_whole(table, c)]
    if with_unit:
        is_in_order = named[0] < with_unit[0] and not set(moved) - set(range(with_unit[0]))
        rest = [] if is_in_order else [c for c in bare if _is_whole(table, c) or _is_text(table, c)]
        return sorted({*range(named[0], with_unit[0]), *rest}) or named[:1]
    first, last = named[0], named[-1]
    is_first_x = _is_whole(table, first) or _is_text(table, first)
    if last in moved and not is_first_x and not heading_of(table.header[first]).is_dimension:
        return moved
    end = first + 1
    while end < last and _looks_like_x(table, end):
        end += 1
    if end < last and _is_whole(table, end):
        source.warn(
            f'"{excerpt(table.header[end])}" was read as a series; if it is an x value, add the '
            'unit to the header of each series, as in "Triton (GB/s)"'
        )
    has_fractions = not all(_is_whole(table, column) for column in range(end, last + 1))
    late = [column for column in moved if column > end and has_fractions]
    return [*range(first, end), *(late if len(table.records) > 1 else ())]


def _looks_like_x(table: DelimitedTable, column: int) -> bool:
    title = table.header[column]
    written = [record.cells[column] for record in table.records]
    is_dimension = heading_of(title).is_dimension
    # A size with a cell missing is still a size, and check_axes says so.
    if _SIZE.fullmatch(title) and any(written) and not all(written):
        return all(isinstance(_x(r, column), int) for r in table.records if r.cells[column])
    if not title.isidentifier() or any(cell.lower() in _NOT_NAMES for cell in written):
        return False
    if _is_text(table, column):
        return True
    # A measurement is whole by chance once or twice, or always where all were rounded.
    is_telling = len(written) > 3 and not _is_whole(table, len(table.header) - 1)
    return _is_whole(table, column) and (is_telling or is_dimension)


def _is_whole(table: DelimitedTable, column: int) -> bool:
    return all(isinstance(_x(record, column), int) for record in table.records)


def _is_text(table: DelimitedTable, column: int) -> bool:
    written = {record.cells[column].lower() for record in table.records}
    return not any(map(is_number, written)) and not written <= _NOT_NAMES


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
