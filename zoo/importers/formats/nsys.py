"""The kernel summaries of `nsys stats --format csv`, with or without grid and block sizes.

The same table, exported from the window of Nsight Systems, has a unit in each cell.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from zoo.errors import InputError, excerpt
from zoo.importers import cells
from zoo.importers.headings import heading_of
from zoo.importers.names import launch_size, name_with_axes
from zoo.importers.number_style import NumberStyle
from zoo.importers.runs import Row, Source, ToolRun, relative_spread, seconds
from zoo.importers.tables import DelimitedTable, TableLayout, TableRow, find_delimiter, read_tables
from zoo.results import Scalar
from zoo.units import Hint

NAME = "nsys-csv"
TITLE = "Nsight Systems' kernel summaries"

_STATISTIC = re.compile(r"(total time|avg|average|med|min|minimum|max|maximum|stddev)( ?\(.+\))?")
_SIZES = {"GridXYZ": "gridxyz", "BlockXYZ": "blockxyz"}


def _is_summary(keys: list[str]) -> bool:
    """`nsys stats` prints summaries of API calls and copies too, which end a kernel summary."""
    return sum(_STATISTIC.fullmatch(key) is not None for key in keys) > 1 or _is_of_kernels(keys)


def _is_of_kernels(keys: list[str]) -> bool:
    return {"instances", "name"} <= set(keys) and any(key.startswith("total time") for key in keys)


_LAYOUT = TableLayout(
    is_header=_is_summary,
    is_measured=lambda key: key.startswith("time") or _STATISTIC.fullmatch(key) is not None,
    fewest_cells=3,
    mark="total time",
)


def recognises(source: Source) -> bool:
    return find_delimiter(source.text, replace(_LAYOUT, is_header=_is_of_kernels)) is not None


def read(source: Source) -> Iterator[ToolRun]:
    def warn(warning: str) -> None:
        if not re.search('not a result: "(Processing|Generating|NOTICE|SKIPPED)', warning):
            source.warn(warning)

    tables = read_tables(replace(source, warn=warn), _LAYOUT)
    of_kernels = [table for table in tables if _is_of_kernels(table.keys)]
    if len(of_kernels) < len(tables):
        source.warn("only the summary of kernels was read, and none of the others")
    yield ToolRun(tool="nsys", rows=(row for table in of_kernels for row in _rows(table)))


def _rows(table: DelimitedTable) -> Iterator[Row]:
    columns = _time_columns(table)
    written = {record.cells[column] for record in table.records for column, _ in columns.values()}
    if (numbers := set(map(cells.number_in, written))) != written:
        table.style = NumberStyle.of(numbers, table.delimiter)
    kernel, instances = table.column("name"), table.column("instances")
    for record in table.records:
        name = record.name(kernel)
        sizes = {title: record.text(table.column(key)) for title, key in _SIZES.items()}
        axes: dict[str, Scalar] = {title: launch_size(s) for title, s in sizes.items() if s}
        count = int(record.time(instances) or 0) or 1
        times = {
            statistic: value
            for statistic, (column, unit_s) in columns.items()
            if (value := _time_s(record, column, unit_s)) is not None
        }
        if (total := times.pop("total", None)) is not None:
            times.setdefault("mean", total / count)
        if (time_s := times.pop("median", times.get("mean"))) is None:
            raise record.error(None, "has no time")
        yield Row(
            name_with_axes(name, axes),
            time_s=time_s,
            sample_count=count,
            noise=relative_spread(times.get("stddev"), times.get("mean")),
            metrics=[seconds(f"{statistic}_s", value) for statistic, value in times.items()],
        )


def _time_s(record: TableRow, column: int, unit_s: float) -> float | None:
    if (own := cells.unit_in(record.cells[column])) and own.hint is Hint.DURATION:
        record, unit_s = cells.without_unit(record, column), own.value
    value = record.time(column)
    return None if value is None else value * unit_s


def _time_columns(table: DelimitedTable) -> dict[str, tuple[int, float]]:
    """Each statistic's column, and the seconds in its unit. Old versions wrote ns, and no unit."""
    columns = {}
    for column, key in enumerate(table.keys):
        if match := _STATISTIC.fullmatch(key):
            heading = heading_of(key if match[2] else f"{key} (ns)")
            if heading.unit is None or heading.unit.hint is not Hint.DURATION:
                title = excerpt(table.header[column])
                raise InputError(f'the column "{title}" has no known unit of time, such as ns')
            columns[heading.statistic] = column, heading.unit.value
    return columns
