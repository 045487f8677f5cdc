"""Any other table with a header: a row for each measurement, or a column for each series."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from zoo.errors import InputError, bad_file, excerpt, some_of
from zoo.importers import cells
from zoo.importers.headings import heading_of, speed_unit
from zoo.importers.names import CaseName, name_with_axes, part_name
from zoo.importers.number_style import NumberStyle, is_number
from zoo.importers.options import ColumnReading, OptionWarning, Role, in_doubt
from zoo.importers.roles import (
    Column,
    Measure,
    count_distinct,
    find_measures,
    flag_for,
    headers,
    named_columns,
    role_of,
    settle_the_rest,
    with_role,
)
from zoo.importers.runs import (
    Row,
    Source,
    ToolRun,
    check_case_count,
    rate,
    relative_spread,
    seconds,
)
from zoo.importers.tables import (
    DELIMITERS,
    NO_VALUE,
    TRUTHS,
    DelimitedTable,
    TableLayout,
    TableRow,
    keys_of,
    read_tables,
    split_line,
)
from zoo.metrics import CENTRAL, Metric, Quantity, is_time, lacks_time_unit, words_of
from zoo.results import UNKNOWN, Commit, DeviceModel

NAME = "table"
TITLE = "any other table with a header row"

_SUMMARY_ROW = re.compile(r"(?i)(grand )?totals?:?|average|avg|(geo ?)?mean")
_COUNTED = ("items", "FLOP", "B", "iB")
_TUNING_WORDS = words_of("tile block grid warps stages threads")
_BENCHMARK_KEYS = ("name", "benchmark")

_WITHIN = 100  # lines
_TIME = re.compile(r"[\d.,]+ ?[numµμ]?s")

_ANSWERS = TRUTHS | {"1": True, "y": True, "yes": True, "0": False, "n": False, "no": False}
_GOOD = re.compile(r"ok|pass(ed)?|succe(ss|ssful|eded)|correct|valid|verified|done|complete|[✓✔✅]")
_FAILED = re.compile(r"(fail|err|incorrect|wrong|mismatch|invalid|crash|time[d _]*out|[✗✘❌]).*")
_SKIPPED = re.compile(r"(skip|unsupported|not[ _](supported|run)|oom\b|out.of.memory).*")
_PASS_OR_FAIL = re.compile(r"pass(ed)?|fail(ed)?")
_QUESTIONS = words_of(
    "correct correctness match matches matched allclose passed verified valid ok success"
)
_NO_QUESTIONS = words_of("no not non count num error errors err diff")


class _Entry(NamedTuple):
    kernel: str
    implementation: str
    device: str
    commit: str


def recognises(source: Source) -> bool:
    return "\0" not in source.text and _find_layout(source.text) is not None


def read(source: Source) -> Iterator[ToolRun]:
    layout = _find_layout(source.text)
    tables = [table for table in read_tables(source, layout) if table.records] if layout else []
    if not tables:
        raise bad_file("was not recognised as results: it has a header, but no rows")
    rows: dict[_Entry, list[Row]] = {}
    cases: dict[_Entry, set[str]] = {}
    readings: dict[str, ColumnReading] = {}
    for table in tables:
        _take_row_of_units(table)
        _drop_summary_rows(table, source)
        columns = named_columns(table, source)
        measures = find_measures(columns, source)
        _find_verdicts(columns)
        settle_the_rest(columns)
        _drop_other_metrics(table, columns, source)
        _check_names(table, columns, source)
        for entry, row in _rows(table, columns, measures, source):
            rows.setdefault(entry, []).append(row)
            cases.setdefault(entry, set()).add(row.name.id)
            check_case_count(len(cases[entry]))
        readings = {c.header: _reading(c, columns, measures, source) for c in columns} | readings
    total = sum(map(len, rows.values()))
    if repeats := total - sum(map(len, cases.values())):
        source.warn(f"rows that repeat a case count as its samples: {repeats:,} of {total:,}")
    _check_rivals(cases, columns, source)
    for entry, own in rows.items():
        yield ToolRun(
            tool=NAME,
            rows=own,
            kernel=entry.kernel or None,
            implementation=entry.implementation or None,
            device=DeviceModel(entry.device or UNKNOWN),
            commit=Commit(entry.commit or None),
            columns=tuple(readings.values()),
        )


def _take_row_of_units(table: DelimitedTable) -> None:
    """A spreadsheet may have them in a row of their own, below the names."""
    first = table.records[0].cells
    if len(table.records) > 1 and not any(re.search(r"\d", cell) for cell in first):
        units = {c: cell.strip("()[]") for c, cell in enumerate(first) if speed_unit(cell)}
        below = table.records[1].cells
        if units and all(
            is_number(below[c]) and not heading_of(table.header[c]).unit for c in units
        ):
            del table.records[0]
            for column, unit in units.items():
                table.header[column] += f" ({unit})"


def _drop_summary_rows(table: DelimitedTable, source: Source) -> None:
    """A spreadsheet's last rows may be totals, which leave the other names empty."""
    while len(table.records) > 2:
        first, *rest = table.records[-1].cells
        is_new = all(record.cells[0] != first for record in table.records[:-1])
        is_apart = is_number(table.records[0].cells[0]) or not all(rest) or "total" in first.lower()
        if not (_SUMMARY_ROW.fullmatch(first) and is_new and (is_apart or _ends_in_mean(table))):
            return
        source.warn(f'line {table.records.pop().line} is not a result: "{excerpt(first)}"')


def _ends_in_mean(table: DelimitedTable) -> bool:
    """ "Average" may name an operation, but then its figures are not the mean of those above."""
    for column in range(1, len(table.header)):
        written = [cells.number_in(record.cells[column]) for record in table.records]
        try:
            *above, last = map(NumberStyle.of(written, table.delimiter).read, written)
        except InputError:
            continue
        if len(set(above)) > 1 and all(0 < value < 1e100 for value in above):
            means = statistics.fmean(above), statistics.geometric_mean(above)
            if any(math.isclose(last, mean, rel_tol=0.01) for mean in means):
                return True
    return False


def _drop_other_metrics(table: DelimitedTable, columns: list[Column], source: Source) -> None:
    """With a column of units, rows of times may stand among rates, sizes and deviations."""
    if not (units := with_role(columns, Role.UNIT)):
        return
    measure = with_role(columns, Role.TIME, Role.RATE)[0]
    if measure.heading.unit:
        if any(speed_unit(unit) != measure.heading.unit for unit in units[0].values):
            raise in_doubt(
                f"{headers(units)} contradicts the unit in {headers([measure])}",
                (flag_for(Role.IGNORE, units[:1]), "if the header is right"),
            )
        return
    naming = [column.index for column in columns if column.heading.words[:1] == ("metric",)]
    roles = {unit: role_of(known) for unit in units[0].values if (known := speed_unit(unit))}
    if not measure.is_chosen and Role.TIME not in roles.values():
        measure.role = Role.RATE
    kept, others = [], []
    for record in table.records:
        unit = record.cells[units[0].index]
        is_central = all(heading_of(record.cells[c]).statistic in CENTRAL for c in naming)
        if roles.get(unit) is measure.role and is_central:
            kept.append(record)
        else:
            others.append(" ".join(record.cells[c] for c in sorted({*naming, units[0].index})))
    kinds = some_of([f'"{kind}"' for kind in dict.fromkeys(others)])
    if not kept:
        raise InputError(f"no row holds a {measure.role}: {headers(units)} gives only {kinds}")
    if others:
        source.warn(f"rows that hold no {measure.role} were left out: {len(others):,}, of {kinds}")
    table.records = kept


def _check_names(table: DelimitedTable, columns: list[Column], source: Source) -> None:
    axes = with_role(columns, Role.AXIS)
    if len({column.header for column in axes}) < len(axes):
        raise InputError("two columns have the same name; rename one")
    for column in axes:
        if column.heading.is_dimension and column.heading.words[:1] != ("x",):
            cells.check_sizes(table.records, column.index)
    cells.check_axes(table.records, [column.index for column in axes], source.warn)
    for column in with_role(columns, Role.IMPLEMENTATION, Role.KERNEL):
        if empty := next((r for r in table.records if not r.cells[column.index]), None):
            raise empty.error(column.index, f"is empty, so the row has no {column.role}")


def _rows(
    table: DelimitedTable, columns: list[Column], measures: list[Measure], source: Source
) -> Iterator[tuple[_Entry, Row]]:
    by_role = {role: with_role(columns, role) for role in Role}
    measuring = [c for m in measures for c in (m.column, *m.statistics.values(), *m.rates)]
    numbers = [cells.number_in(cell) for column in measuring for cell in column.values]
    table.style = NumberStyle.of(numbers, table.delimiter)
    step = cells.rounding_step(table, [measure.column.index for measure in measures])
    others = [column for column in by_role[Role.METRIC] if column not in measuring]
    naming = [by_role[r] for r in (Role.KERNEL, Role.IMPLEMENTATION, Role.DEVICE, Role.COMMIT)]
    axes, are_cases = by_role[Role.AXIS], bool(by_role[Role.IMPLEMENTATION])
    # Rivals repeat each other's cases, and a name takes longer to make than the rest of its row.
    names: dict[tuple[str, ...], CaseName] = {}
    for record in table.records:
        entry = _Entry(*("/".join(_entry_name(record, c) for c in part) for part in naming))
        for measure in measures:
            # Several measures are rivals, unless a column names those: then they are cases.
            series = measure.column.heading.name if len(measures) > 1 else ""
            key = (series if are_cases else "", *(record.cells[column.index] for column in axes))
            if key not in names:
                names[key] = _case_name(record, axes, key[0])
            row = _measured(names[key], record, measure, by_role[Role.UNIT], step, source)
            if others or by_role[Role.COUNT]:
                row = _with_others(row, record, others, by_role[Role.COUNT])
            row = _with_status(row, record, by_role[Role.STATUS])
            yield entry if are_cases else entry._replace(implementation=series), row


def _entry_name(record: TableRow, column: Column) -> str:
    if column.role in (Role.DEVICE, Role.COMMIT):
        return record.cells[column.index]
    return part_name(column.header, cells.axis(record, column.index))


def _case_name(record: TableRow, axes: list[Column], series: str) -> CaseName:
    names, values = [], {}
    for column in axes:
        if record.table.keys[column.index] in _BENCHMARK_KEYS and not column.is_chosen:
            names.append(record.cells[column.index])
        elif record.cells[column.index]:
            values[column.header] = cells.axis(record, column.index)
    return name_with_axes(" ".join(filter(None, [*names, series])), values)


def _value(record: TableRow, column: Column) -> float | None:
    return cells.without_unit(record, column.index).number(column.index)


def _unit(record: TableRow, column: Column, units: list[Column]) -> Quantity:
    unit = cells.unit_in(record.cells[column.index]) or column.quantity
    unit = unit or (speed_unit(record.cells[units[0].index]) if units else None)
    if unit is None or column.role not in (role_of(unit), Role.METRIC):
        raise record.error(column.index, f"has no unit of a {column.role}, unlike other rows")
    return unit


def _measured(
    name: CaseName,
    record: TableRow,
    measure: Measure,
    units: list[Column],
    step: float,
    source: Source,
) -> Row:
    cell = record.cells[measure.column.index]
    if explained := _without_value(name, cell):
        return explained
    value, unit = _value(record, measure.column), _unit(record, measure.column, units)
    row = cells.measured(name, cell, value, unit, step, source.warn)
    metrics, times = list(row.metrics), {}
    for column in measure.rates:
        if is_number(cells.number_in(record.cells[column.index])):
            metrics.append(rate(_value(record, column) or 0.0, _unit(record, column, units)))
    for statistic, column in measure.statistics.items():
        is_given = is_number(cells.number_in(record.cells[column.index]))
        if is_given and 0 <= (time := _value(record, column) or 0.0) < math.inf:
            times[statistic] = time * _unit(record, column, units).value
    metrics += [seconds(f"{statistic}_s", time_s) for statistic, time_s in times.items()]
    noise = relative_spread(times.get("stddev"), times.get("mean", row.time_s))
    return replace(row, metrics=metrics, noise=noise)


def _with_others(row: Row, record: TableRow, others: list[Column], counts: list[Column]) -> Row:
    metrics = [
        Metric(column.header, record.number(column.index) or 0.0)
        for column in others
        if is_number(record.cells[column.index])
    ]
    count = cells.axis(record, counts[0].index) if counts else 1
    return replace(
        row,
        metrics=[*row.metrics, *(m for m in metrics if not is_time(m) and not lacks_time_unit(m))],
        sample_count=count if isinstance(count, int) and count > 0 else 1,
    )


def _check_rivals(cases: dict[_Entry, set[str]], columns: list[Column], source: Source) -> None:
    """The roles may lead to implementations that never meet."""
    naming = with_role(columns, Role.IMPLEMENTATION)
    met = {(entry.kernel, entry.implementation, case) for entry in cases for case in cases[entry]}
    shared = Counter((kernel, case) for kernel, _, case in met)
    are_rivals = len({(e.kernel, e.implementation) for e in cases}) > len({e.kernel for e in cases})
    if not naming or not are_rivals:
        return
    meeting = {implementation for kernel, implementation, case in met if shared[kernel, case] > 1}
    apart = sorted({entry.implementation for entry in cases} - meeting)
    cause = f"no two implementations in {headers(naming)} have a case in common"
    as_kernels = f"--kernel-from '{excerpt(naming[0].header)}'", "if they are different operations"
    if apart and (settings := _settings_of_implementations(columns)):
        if meeting:
            cause = f"no other implementation has a case in common with {some_of(apart)}"
        advice = flag_for(Role.IGNORE, settings), "if that describes an implementation, not a case"
        # A column "kernel" may as well name different operations.
        if meeting or naming[0].is_chosen or naming[0].heading.words[0] != "kernel":
            source.warn(str(in_doubt(cause, advice)))
            return
        raise in_doubt(cause, advice, as_kernels)
    if meeting or naming[0].is_chosen:
        return
    if naming[0].heading.words[0] == "kernel":
        as_rivals = flag_for(Role.IMPLEMENTATION, naming[:1]), "if they are rivals"
        raise in_doubt(cause, as_kernels, as_rivals)
    effect = "with ignore=HEADER for each axis that describes an implementation"
    source.warn(OptionWarning.about("columns", effect, cause))


def _settings_of_implementations(columns: list[Column]) -> list[Column]:
    """Axes such as a tile's size: each implementation has one value, but not all the same."""
    naming = with_role(columns, Role.IMPLEMENTATION)
    entries = count_distinct(naming)
    return [
        column
        for column in with_role(columns, Role.AXIS)
        if not column.is_chosen
        and (not column.heading.is_dimension or column.heading.has(_TUNING_WORDS))
        and count_distinct([column]) > 1
        and count_distinct([*naming, column]) == entries
    ]


def _reading(
    column: Column, columns: list[Column], measures: list[Measure], source: Source
) -> ColumnReading:
    role = "ignored" if column.role is Role.IGNORE else str(column.role)
    key = column.table.keys[column.index]
    if key in source.parts:
        role = "kernel" if key in source.kernel_from else "implementation"
    elif column.role in (Role.TIME, Role.RATE):
        role += f" in {_unit_in_words(column)}"
        if len(measures) > 1:
            role += ", a case" if with_role(columns, Role.IMPLEMENTATION) else ", an implementation"
            role += " of its own"
    elif any(column in measure.rates for measure in measures):
        role = f"rate in {_unit_in_words(column)}, not ranked"
    return ColumnReading(column.header, role, excerpt("".join(column.values[:1]), 40))


def _unit_in_words(column: Column) -> str:
    if (unit := column.quantity) is None:
        return "each row's unit"
    rates = (f"{prefix}{counted}/s" for counted in _COUNTED for prefix in ("", *"KMGTP"))
    names = (name for name in ("s", "ms", "us", "ns", *rates) if speed_unit(name) == unit)
    return next(names, "the header's unit")


def _find_layout(text: str) -> TableLayout | None:
    """The header is a row of names, as wide as the rows below, and best with a measure in it."""
    lines = text.lstrip("\n")[:200_000].split("\n", 2 * _WITHIN)[: 2 * _WITHIN]
    found: list[tuple[tuple[bool, bool, bool, int], list[str]]] = []
    for delimiter in DELIMITERS:
        rows = [row for line in lines if len(row := split_line(line, delimiter)) > 1]
        widths = Counter(len(row) for row in rows if any(map(is_number, row)))
        usual = widths.most_common(1)[0][0] if widths else 0
        for row, below in zip(rows[:_WITHIN], [*rows[1:], []], strict=False):
            # A row of units leaves some columns blank, and the names stand above it.
            if row is not rows[0] and not all(row) and all(speed_unit(c) for c in row if c):
                continue
            has_measure = any(heading_of(cell).names_a_measure for cell in row)
            is_over_values = any(is_number(cells.number_in(cell)) for cell in below)
            if _are_names(row) and (has_measure or (is_over_values and len(row) >= usual)):
                found.append(((has_measure, len(row) >= usual, is_over_values, len(row)), row))
                if has_measure and len(row) >= usual and is_over_values:
                    break
    return _layout(max(found, key=lambda each: each[0])[1]) if found else None


def _are_names(cells: list[str]) -> bool:
    return not any(
        is_number(cell) or (cell.lower() in NO_VALUE and cell) or _TIME.fullmatch(cell)
        for cell in cells
    )


def _layout(header: list[str]) -> TableLayout:
    """A later header may differ, as rocblas-bench's does for each function, but not in measures."""
    keys = keys_of(header)
    measures = {k for k, cell in zip(keys, header, strict=True) if heading_of(cell).names_a_measure}

    def is_header(row: list[str]) -> bool:
        return row == keys or (
            len(row) > 1 and bool(measures) and measures <= set(row) and _are_names(row)
        )

    return TableLayout(is_header, is_measured=lambda key: key in measures or not measures)


def _find_verdicts(columns: list[Column]) -> None:
    """A status under a header of the author's own, which would let a wrong result rank."""
    first_measure = min(column.index for column in with_role(columns, Role.TIME, Role.RATE))
    for column in columns:
        if column.role is not None:
            continue
        words, heading = {value.lower() for value in column.values}, column.heading
        is_verdict = any(map(_PASS_OR_FAIL.fullmatch, words)) and all(
            _GOOD.fullmatch(word) or _FAILED.fullmatch(word) or _SKIPPED.fullmatch(word)
            for word in words
        )
        # Before the time, true and false are more often a setting.
        is_answer = words <= _ANSWERS.keys() and column.index > first_measure
        asks = heading.has(_QUESTIONS) and not heading.has(_NO_QUESTIONS)
        if is_verdict or (is_answer and asks):
            column.role = Role.STATUS


def _without_value(name: CaseName, cell: str) -> Row | None:
    """The row for a measure's cell that holds a word such as NA or OOM."""
    word = cell.lower()
    if word in NO_VALUE or _SKIPPED.fullmatch(word):
        return cells.unmeasured(name, cell)
    return Row(name, failed=excerpt(cell)) if _FAILED.fullmatch(word) else None


def _with_status(row: Row, record: TableRow, columns: list[Column]) -> Row:
    for column in columns:
        cell, about = record.cells[column.index], "_".join(column.heading.words)
        word, reason = cell.lower(), excerpt(f"{column.header}: {cell}", 200)
        is_inverse, answer = about in ("failed", "error", "skipped"), _ANSWERS.get(word)
        if word in NO_VALUE or _GOOD.fullmatch(word) or answer is (not is_inverse):
            continue
        if about == "skipped" or _SKIPPED.fullmatch(word) or (about == "usable" and row.skipped):
            row = Row(row.name, skipped=reason)
        elif is_inverse or answer is False or _FAILED.fullmatch(word):
            return replace(row, failed=reason)
        else:
            advice = f"pass {flag_for(Role.IGNORE, [column])} if it is no status"
            raise record.error(
                column.index, f'"{excerpt(cell)}" is no pass, fail or skip; {advice}'
            )
    return row
