"""Google Benchmark's CSV, with or without the free text above its header."""

import re
from collections.abc import Iterator

from zoo.errors import excerpt
from zoo.importers.formats import _gbench
from zoo.importers.names import program_name
from zoo.importers.number_style import is_number
from zoo.importers.runs import Source, ToolRun
from zoo.importers.tables import (
    TRUTHS,
    DelimitedTable,
    TableLayout,
    TableRow,
    find_delimiter,
    read_tables,
)

NAME = "gbench-csv"
TITLE = "Google Benchmark"

_FIXED = (
    "name",
    "iterations",
    "real_time",
    "cpu_time",
    "time_unit",
    "label",
    "error_occurred",
    "error_message",
)
_LAYOUT = TableLayout(
    is_header=lambda keys: {"name", "real_time"} <= set(keys) and len({*keys} & {*_FIXED}) > 2,
    is_measured=lambda key: key.endswith(("_time", "_per_second")) or key == "iterations",
    # "Load Average: 0.7, 0.8, 0.6" stands between runs that were appended.
    fewest_cells=4,
    # Errors and skips have no cells for the counters.
    whole_at=10,
)


def recognises(source: Source) -> bool:
    return find_delimiter(source.text, _LAYOUT) is not None


def read(source: Source) -> Iterator[ToolRun]:
    tables = read_tables(source, _LAYOUT)
    if any("time_unit" not in table.keys for table in tables):
        source.warn("there is no time_unit column, as in the oldest files; times were read as ns")
    preamble = "\n".join(tables[0].preamble if tables else ())
    date = re.search(r"(?m)^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ]\d.*", preamble)
    program = re.search(r"(?m)^Running (.+)", preamble)
    yield ToolRun(
        tool=_gbench.TOOL,
        rows=_gbench.rows(line for table in tables for line in _lines(table)),
        kernel=program_name(program[1]) if program else None,
        date=date[0] if date else None,
    )


def _lines(table: DelimitedTable) -> Iterator[_gbench.GbenchLine]:
    name, iterations, real_time, cpu_time, unit, _, error, message = map(table.column, _FIXED)
    counters = [column for column, key in enumerate(table.keys) if key and key not in _FIXED]
    for record in table.records:
        benchmark = record.name(name)
        count = int(record.time(iterations) or 0)
        if _gbench.is_complexity(benchmark, count):
            continue
        failed = _error_flag(record, error)
        # A spreadsheet may fill the empty cells of a true/false column with false.
        skipped = failed is False and not record.text(real_time)
        yield _gbench.GbenchLine(
            place=f"line {record.line}",
            name=benchmark,
            iterations=count,
            real_time=record.number(real_time),
            cpu_time=record.number(cpu_time),
            time_unit="ns" if unit is None else record.text(unit).lower(),
            counters={
                table.header[column]: record.number(column) or 0.0
                for column in counters
                if is_number(record.cells[column])
            },
            failed=record.text(message) or "failed" if failed else None,
            skipped=record.text(message) or "skipped" if skipped else None,
        )


def _error_flag(record: TableRow, column: int | None) -> bool | None:
    if (text := record.text(column).lower()) and text not in TRUTHS:
        raise record.error(column, f'"{excerpt(text)}" is not true, false or empty')
    return TRUTHS.get(text)
