"""A table that was read from delimited text, with errors that give the line and column."""

import math
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from zoo.errors import InputError, Problem, excerpt
from zoo.importers.limits import MAX_CELLS, MAX_COLUMNS
from zoo.importers.names import axis_value
from zoo.importers.number_style import NumberStyle
from zoo.results import Scalar

# Columns of free text, which never say which case a row is.
REMARKS = ("comments", "comment", "notes", "note", "remarks", "remark")

NO_VALUE = frozenset({"", "-", "n/a", "#n/a", "na", "none", "null"})

# A spreadsheet saves these words in its own language.
TRUTHS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), False),
}


@dataclass(frozen=True)
class TableLayout:
    """What a format says about its tables. Column names reach it in lower case."""

    is_header: Callable[[list[str]], bool]
    # Columns that hold measurements, which show whether the decimal mark is a point or a comma.
    is_measured: Callable[[str], bool]
    # A row with fewer cells is a note between the results.
    fewest_cells: int = 2
    # A row with this many cells is whole, even if the header has more.
    whole_at: int = MAX_COLUMNS
    # Of the cells after each row's first.
    most_values: int = MAX_CELLS
    most_columns: int = MAX_COLUMNS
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
