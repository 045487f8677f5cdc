"""Which columns of nvbench's CSV are axes.

Columns are added as they are first met. So the first benchmark's axes stand before "Skipped", and
each later benchmark appends its new axes and then its new summaries.
"""

import math

from zoo.errors import InputError, excerpt
from zoo.importers.source import Warn
from zoo.importers.tables import REMARKS, DelimitedTable, TableRow
from zoo.units import Hint

_SUFFIXES = {
    "(sec)": Hint.DURATION,
    "(elem/sec)": Hint.ITEM_RATE,
    "(bytes)": Hint.BYTES,
    "(bytes/sec)": Hint.BYTE_RATE,
}
_RATIOS = ("noise", "bwutil", "bwpeak", "hbwpeak", "loadeff", "storeeff", "l1hitrate", "l2hitrate")
_KNOWN = dict.fromkeys(_RATIOS, Hint.PERCENTAGE) | dict.fromkeys(
    ("samples", "batch"), Hint.SAMPLE_SIZE
)
_NOT_AXES = ("", "benchmark", "device", "device name", *REMARKS)


def unit_of(key: str) -> Hint | None:
    return _KNOWN.get(key) or _SUFFIXES.get(key.rpartition(" ")[2])


def is_measured(key: str) -> bool:
    return unit_of(key) is not None


def first_axes(keys: list[str]) -> list[int]:
    return [column for column in range(keys.index("skipped")) if keys[column] not in _NOT_AXES]


def axis_columns(table: DelimitedTable, warn: Warn) -> list[int]:
    skipped = table.keys.index("skipped")
    _check_order(table, skipped)
    benchmarks: dict[str, list[TableRow]] = {}
    for record in table.records:
        benchmarks.setdefault(record.text(table.column("benchmark")), []).append(record)
    skips = [record for record in table.records if record.cells[skipped].lower() == "yes"]
    axes = first_axes(table.keys)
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
    if is_measured(key) or _belongs_to_first(table, column, benchmarks):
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
    return len({tuple(map(record.text, [*known, column])) for record in table.records}) > len(
        without
    )


def _counts_elements(table: DelimitedTable, column: int) -> bool:
    """Whether the column is the count from which nvbench derived its element rate."""
    rate, time = table.column("elem/s (elem/sec)"), table.column("gpu time (sec)")
    record = next(record for record in table.records if record.cells[column])
    count = record.axis(column)
    derived = (record.number(rate) or 0) * (record.number(time) or 0)
    return isinstance(count, int) and count > 0 and math.isclose(count, derived, rel_tol=1e-4)
