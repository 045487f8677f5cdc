"""The cells of Triton's and home-made tables: axes that name a case, and values with a unit."""

import math
import re
from collections.abc import Iterable, Sequence

from zoo.errors import excerpt
from zoo.importers.headings import heading_of, speed_unit
from zoo.importers.names import CaseName, plain_number
from zoo.importers.number_style import is_number
from zoo.importers.options import Warn
from zoo.importers.runs import Row, rate
from zoo.importers.tables import TRUTHS, DelimitedTable, TableRow
from zoo.metrics import Quantity
from zoo.results import Scalar
from zoo.units import Hint

_NUMBER, _UNIT = r"[-+]?[.,\d]+(?:[eE][-+]?\d+)?", r"[^\W\d_][\w/]{0,20}"
_PLUS_MINUS = r"\s?(?:±|\+/?-)\s?"
_VALUE = re.compile(rf"({_NUMBER})(?:(?:\s?({_UNIT}))?{_PLUS_MINUS}{_NUMBER}\s?%?)?\s?({_UNIT})?")
# Only after a number: in a header, "min" is more often a minimum.
_LONG_TIMES = {
    **dict.fromkeys(("min", "mins", "minute", "minutes"), Quantity(60.0, Hint.DURATION)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), Quantity(3600.0, Hint.DURATION)),
}
_FRACTION = re.compile(r"(?<=[.,])\d+$")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.(?!000)\d{3}")
# No tool times a call more finely, so a zero with this many decimals was not rounded.
_FINEST_STEP_S = 1e-7


def axis(record: TableRow, column: int) -> Scalar:
    """The same after a spreadsheet has turned 0.50 into 0.5, and true into TRUE or WAHR."""
    value = record.axis(column)
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", value):
        return plain_number(float(value))
    return str(TRUTHS.get(value.lower(), value))


def number_in(cell: str) -> str:
    """The cell without its spread and its unit of time or rate, if it is like "1.5 ± 0.1 ms"."""
    match = _VALUE.fullmatch(cell)
    return match[1] if match and (match.lastindex == 1 or unit_in(cell)) else cell


def unit_in(cell: str) -> Quantity | None:
    match = _VALUE.fullmatch(cell)
    unit = match and (match[2] or match[3])
    return _LONG_TIMES.get(unit) or speed_unit(unit) if unit else None


def has_spread(cell: str) -> bool:
    return re.search(rf"\d{_PLUS_MINUS}\d", cell) is not None


def is_long_time(cell: str) -> bool:
    return unit_in(cell) in _LONG_TIMES.values()


def without_unit(record: TableRow, column: int) -> TableRow:
    """A row from which this column can be read as a number."""
    cell = record.cells[column]
    if (number := number_in(cell)) == cell:
        return record
    return record._replace(cells=[*record.cells[:column], number, *record.cells[column + 1 :]])


def check_axes(records: Sequence[TableRow], axes: Sequence[int], warn: Warn) -> None:
    """A row that lacks an axis would become a case of its own."""
    for column in axes:
        empty = [record for record in records if not record.cells[column]]
        if not empty or _goes_with_another(records, column, axes):
            continue
        title = empty[0].table.header[column]
        if column == axes[0] or heading_of(title).is_dimension:
            advice = "fill it in, or write None if the case has no such value"
            raise empty[0].error(column, f"is empty, which would make another case; {advice}")
        warn(
            f'"{excerpt(title)}" is empty on line {empty[0].line}, so that row is another case '
            "than those with a value"
        )


def _goes_with_another(records: Sequence[TableRow], column: int, axes: Sequence[int]) -> bool:
    """Whether the column is never filled, or only for some operations, as K is for a gemm."""
    filled = [record for record in records if record.cells[column]]
    for other in axes:
        kinds = {record.cells[other] for record in filled}
        is_kind = other != column and not any(map(is_number, kinds)) and len(kinds) < len(filled)
        if is_kind and kinds.isdisjoint(r.cells[other] for r in records if not r.cells[column]):
            return True
    return not filled and len(axes) > 1


def check_sizes(records: Sequence[TableRow], column: int) -> None:
    """Among sizes, a row with another kind of value is a total or a damaged cell, not a case."""
    others = [record for record in records if not is_number(record.cells[column])]
    odd = [record for record in others if record.cells[column].lower() not in ("", "none")]
    if odd and len(others) * 2 < len(records):
        raise odd[0].error(column, f'"{excerpt(odd[0].cells[column])}" is not a number')
    table = records[0].table
    if (
        table.delimiter == ";"
        and table.style.marks == {"."}
        and heading_of(table.header[column]).is_dimension
    ):
        for record in records:
            if _THOUSANDS.fullmatch(cell := record.cells[column]):
                advice = "if it parts thousands, save the file without separators"
                raise record.error(column, f'"{cell}" has a point; {advice}')


def rounding_step(table: DelimitedTable, columns: Iterable[int]) -> float:
    """The last decimal place that these columns show, or 0 if they hold no measurement."""
    cells = {record.cells[column] for column in columns for record in table.records}
    numbers = [cell for cell in cells if is_number(cell)]
    if not any(re.search("[1-9]", cell) for cell in numbers) or "e" in "".join(numbers).lower():
        return 0.0
    return 10.0 ** -max(len("".join(_FRACTION.findall(cell))) for cell in numbers)


def measured(
    name: CaseName, cell: str, value: float | None, unit: Quantity, step: float, warn: Warn
) -> Row:
    """Scripts write 0, -1 or NaN for what they cannot run, but 0.04 ms may be rounded to 0.0."""
    is_time = unit.hint is Hint.DURATION
    if is_time and value == 0 and step * unit.value >= _FINEST_STEP_S:
        warn("the table's rounding hides short times, which it gives as 0; write more decimals")
        return Row(name, time_s=0.0)
    if value is None or not 0 < value < math.inf:
        return unmeasured(name, cell)
    return (
        Row(name, time_s=value * unit.value) if is_time else Row(name, metrics=[rate(value, unit)])
    )


def unmeasured(name: CaseName, cell: str) -> Row:
    return Row(name, skipped=f"no measurement: the cell holds {cell!r}")
