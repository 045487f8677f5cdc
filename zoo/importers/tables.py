"""Delimited text, as a tool wrote it or a spreadsheet saved it. Errors give line and column."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from zoo.errors import InputError, Problem, excerpt
from zoo.importers.names import axis_value
from zoo.importers.number_style import NumberStyle, is_number
from zoo.importers.options import Warn
from zoo.importers.runs import Source
from zoo.results import Scalar

# Columns of free text, which never say which case a row is.
REMARKS = ("comments", "comment", "notes", "note", "remarks", "remark")

NO_VALUE = frozenset({"", "-", "n/a", "#n/a", "na", "none", "null"})

# A spreadsheet saves these words in its own language.
TRUTHS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), False),
}

DELIMITERS = ",\t;"

_HEADER_WITHIN = 100  # lines
_BEFORE_DECIMALS = re.compile(r"[^.,]*[.,]?")


@dataclass(frozen=True)
class TableLayout:
    """What a format says about its tables. Column names reach it in lower case."""

    is_header: Callable[[list[str]], bool]
    # Columns that hold measurements, which show whether the decimal mark is a point or a comma.
    is_measured: Callable[[str], bool]
    # A row with fewer cells is a note between the results.
    fewest_cells: int = 2
    # A row with this many cells is whole, even if the header has more.
    whole_at: float = math.inf
    # A word in the header of a tool whose table may follow a log of any length.
    mark: str = ""
    # For a tool that quotes nothing: a row with too many cells, put together again.
    rejoin: Callable[[list[str], str], list[str]] = lambda cells, delimiter: cells


@dataclass
class DelimitedTable:
    layout: TableLayout
    delimiter: str
    header: list[str]
    preamble: list[str] = field(default_factory=list)
    records: list["TableRow"] = field(default_factory=list)
    # With the empty cells that end the header or the first row.
    padded_width: int = 0

    @cached_property
    def keys(self) -> list[str]:
        return keys_of(self.header)

    @cached_property
    def style(self) -> NumberStyle:
        columns = [index for index, key in enumerate(self.keys) if self.layout.is_measured(key)]
        cells = (record.cells[column] for record in self.records for column in columns)
        return NumberStyle.of(cells, self.delimiter)

    def column(self, *keys: str) -> int | None:
        """The first column with one of these names."""
        return next((self.keys.index(key) for key in keys if key in self.keys), None)


class TableRow(NamedTuple):
    """A row with a cell for each column. A column that the table lacks (None) reads as empty."""

    table: DelimitedTable
    line: int
    cells: list[str]

    def text(self, column: int | None) -> str:
        return "" if column is None else self.cells[column]

    def name(self, column: int | None) -> str:
        """Text that must be there."""
        if not self.text(column):
            raise self.error(column, "is empty")
        return self.text(column)

    def number(self, column: int | None) -> float | None:
        if self.text(column).lower() in NO_VALUE:
            return None
        try:
            return self.table.style.read(self.text(column))
        except InputError as error:
            raise self.error(column, str(error)) from None

    def time(self, column: int | None) -> float | None:
        value = self.number(column)
        if value is not None and not 0 <= value < math.inf:
            raise self.error(column, f'"{excerpt(self.text(column))}" is not a time')
        return value

    def axis(self, column: int) -> Scalar:
        return axis_value(self.table.style.respell(self.cells[column]))

    def error(self, column: int | None, message: str) -> InputError:
        place = "" if column is None else f', column "{excerpt(self.table.header[column])}"'
        return InputError(Problem(f"line {self.line}{place}", message))


def keys_of(cells: list[str]) -> list[str]:
    return [unicodedata.normalize("NFKC", cell).casefold() for cell in cells]


def find_delimiter(text: str, layout: TableLayout) -> str | None:
    """The delimiter under which an early line is this layout's header, if there is one."""
    for line in islice(_possible_headers(text, layout), _HEADER_WITHIN):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            if delimiter in line and layout.is_header(keys_of(split_line(line, delimiter))):
                return delimiter
    return None


def _possible_headers(text: str, layout: TableLayout) -> Iterable[str]:
    if not layout.mark:
        return text.lstrip("\n")[:200_000].split("\n", _HEADER_WITHIN)
    return (line for line in text.split("\n") if layout.mark in line.lower())


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells, without padding and without empty ones at the end."""
    try:
        return _trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
    except csv.Error:
        return []


def read_tables(source: Source, layout: TableLayout) -> list[DelimitedTable]:
    """A table for each header: files that were appended to each other have several."""
    delimiter = find_delimiter(source.text, layout) or ","
    tables: list[DelimitedTable] = []
    preamble = _preamble(source.text, delimiter, layout)
    for line, written in _rows(source.text, delimiter, first_line=len(preamble) + 1):
        cells = _trimmed(written)
        if layout.is_header(keys := keys_of(cells)):
            if not tables or keys != tables[-1].keys:
                tables.append(DelimitedTable(layout, delimiter, cells, preamble))
            tables[-1].padded_width = len(written)
        elif not tables or (len(cells) < layout.fewest_cells and not is_number(cells[0])):
            source.warn(f'line {line} is not a result: "{excerpt(delimiter.join(cells), 40)}"')
        else:
            tables[-1].records.append(_record(tables[-1], line, written, cells))
    if tables:
        _check_last_line(source, tables[-1])
    return tables


def _preamble(text: str, delimiter: str, layout: TableLayout) -> list[str]:
    """The lines above the header. They may hold a stray quote, so each is parsed by itself."""
    preamble = []
    blank_lines = len(text) - len(text.lstrip("\n"))
    for line in islice(io.StringIO(text), None if layout.mark else blank_lines + _HEADER_WITHIN):
        cells = split_line(line, delimiter)
        if layout.is_header(keys_of(cells)):
            break
        preamble.append(delimiter.join(cells))
    return preamble


def _rows(text: str, delimiter: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(islice(io.StringIO(text), first_line - 1, None), delimiter=delimiter)
    line = first_line
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(Problem(f"line {line}", f"{error}; is a quote left open?")) from None


def _record(table: DelimitedTable, line: int, written: list[str], cells: list[str]) -> TableRow:
    width = len(table.header)
    if len(written) > width:
        written = table.layout.rejoin(written, table.delimiter)
        cells = _trimmed(written)
    # A sheet's rows all have one length, so no cell of this one was split.
    if len(cells) > width and len(written) == table.padded_width:
        message = (
            f'has "{excerpt(cells[-1])}" in column {len(cells)}, which has no header; give that '
            "column a header or delete it, and keep one table in a file"
        )
        raise InputError(Problem(f"line {line}", message))
    if not table.records:
        table.padded_width = max(table.padded_width, len(written))
    # A row that is shifted may push nothing but empty cells past the end.
    if len(cells) > width or len(written) > table.padded_width:
        message = (
            f"has {len(written)} cells, but the header has {width}; a name or a number that holds "
            f"{table.delimiter!r} needs quotes around it"
        )
        raise InputError(Problem(f"line {line}", message))
    if len(written) < width and table.delimiter in written[-1].partition("\n")[2]:
        raise InputError(Problem(f"line {line}", "opens a quote that is never closed"))
    return TableRow(table, line, cells + [""] * (width - len(cells)))


def _check_last_line(source: Source, table: DelimitedTable) -> None:
    if not table.records or table.records[-1].line != source.text.count("\n") + 1:
        return
    last, delimiter = source.text.rpartition("\n")[2], table.delimiter
    if last.count('"') % 2 and last.rpartition('"')[0].endswith(delimiter):
        raise table.records[-1].error(None, "ends inside quotes; the file seems cut off")
    if last.count(delimiter) + 1 < min(len(table.header), table.layout.whole_at):
        message = "has fewer cells than the header and no line break; the file seems cut off"
        if delimiter != "\t":  # editors trim tabs at the end of a file
            raise table.records[-1].error(None, message)
        source.warn(f"the last line {message}")
    elif not last.endswith(('"', delimiter)):
        column = len(split_line(last, delimiter)) - 1
        if column < len(table.header):
            warn_if_cut([record.cells[column] for record in table.records], source.warn)


def warn_if_cut(column: Sequence[str], warn: Warn) -> None:
    """For a column whose last cell ends the file. It is whole if all have as many decimals."""
    decimals = {len(_BEFORE_DECIMALS.sub("", cell, count=1)) for cell in column if is_number(cell)}
    is_fixed = len(column) > 1 and len(decimals) == 1 and 0 not in decimals
    if re.fullmatch(r"[-+]?[\d.,]+", column[-1]) and not is_fixed:
        warn(
            f'the file ends in "{excerpt(column[-1])}" with no line break; if it was cut off, that '
            "number is wrong"
        )


def _trimmed(cells: list[str]) -> list[str]:
    trimmed = [cell.strip().lstrip("\ufeff") for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed
