"""The role of each column of a home-made table, from --columns, its header and its cells.

`named_columns` goes by names, `find_measures` finds the time or the rate that ranks, and
`settle_the_rest` decides which of the other columns say what case a row is.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from zoo.errors import InputError, excerpt, some_of
from zoo.importers.cells import axis, has_spread, is_long_time, unit_in
from zoo.importers.headings import (
    BESIDE_WORDS,
    CALL_WORDS,
    IMPLEMENTATION_WORDS,
    PHASE_WORDS,
    RATE_WORDS,
    Heading,
    heading_of,
    speed_unit,
)
from zoo.importers.number_style import is_number
from zoo.importers.options import OptionWarning, Role, flag_of, in_doubt, parse_roles, role_for
from zoo.importers.runs import Source
from zoo.importers.tables import NO_VALUE, REMARKS, DelimitedTable, keys_of
from zoo.metrics import (
    CENTRAL,
    TIME_WORDS,
    UNMEASURED_WORDS,
    Quantity,
    has_factor,
    unit_named,
    words_of,
)
from zoo.units import Hint

# By a header's words, joined with "_", and less a last "name" or "type".
_ROLES = {
    name: role
    for role, names in {
        Role.KERNEL: "kernel",
        Role.DEVICE: "device gpu hardware accelerator processor gpu_model device_model",
        Role.COMMIT: "commit git_commit commit_id commit_hash sha git_sha git_hash",
        Role.UNIT: "unit units metric_unit time_unit value_unit",
        Role.STATUS: "status ok pass passed correct correctness is_correct valid verified check "
        "verification validation success usable result failed error skipped",
        Role.COUNT: "calls num_calls instances count samples sample_count runs num_runs n_runs "
        "repeats repetitions reps trials num_trials iters iterations num_iters n_iters",
        Role.IGNORE: f"{' '.join(REMARKS)} reason message description date datetime timestamp "
        "host hostname idx run run_id rep repeat repetition trial iter iteration warmup warmups "
        "warmup_iters unnamed_0",
    }.items()
    for name in names.split()
}
_NAMING = (Role.KERNEL, Role.IMPLEMENTATION, Role.DEVICE, Role.COMMIT, Role.AXIS, Role.UNIT)
_NO_MODEL = re.compile(r"(?i)(cuda|gpu)(:\d+)?")
_SIZES = re.compile(r"[A-Za-z] ?= ?\d+([,; ]+[A-Za-z] ?= ?\d+)+")
_ESTIMATE_OR_RATIO = re.compile(r"~ ?\d.*|\d+[.,]\d+ ?[x\u00d7]")
# Where these hold numbers, 0 may mean either a pass or a failure.
_CODES = ("status", "result", "error", "check")

_NO_MEASUREMENTS = UNMEASURED_WORDS | words_of("start end begin stop predicted estimated expected")
_REPETITION = re.compile(r"(?i)(run|trial|rep)[ _#]*\d")
_BITS_OR_BYTES = re.compile(r"(?<![A-Za-z])[KMGT]b(/s|ps)\b")


@dataclass(eq=False)
class Column:
    table: DelimitedTable = field(repr=False)
    index: int
    # What --columns says of each column of the table, by its index.
    given: dict[int, str] = field(repr=False)
    role: Role | None = None
    # Whether a flag gave the role.
    is_chosen: bool = False
    # Of a time or a rate: the unit as it was written, unless each row has its own.
    unit: str | None = None

    @property
    def header(self) -> str:
        return self.table.header[self.index]

    @property
    def heading(self) -> Heading:
        return heading_of(self.header)

    @property
    def quantity(self) -> Quantity | None:
        return speed_unit(self.unit) if self.unit else self.heading.unit

    @cached_property
    def values(self) -> list[str]:
        """The distinct ones, in order."""
        cells = dict.fromkeys(record.cells[self.index] for record in self.table.records)
        return [cell for cell in cells if cell.lower() not in NO_VALUE]

    @cached_property
    def is_numeric(self) -> bool:
        """Mostly, as a cell may say OOM."""
        return 2 * sum(map(is_number, self.values)) >= len(self.values) > 0

    @cached_property
    def is_whole(self) -> bool:
        records = (r for r in self.table.records if is_number(r.cells[self.index]))
        return all(isinstance(axis(record, self.index), int) for record in records)

    @property
    def looks_measured(self) -> bool:
        """As 3.72, "2.6 x", "~3 hours" and "33 min" do."""
        if self.is_numeric:
            return not self.is_whole
        return all(_ESTIMATE_OR_RATIO.fullmatch(cell) or unit_in(cell) for cell in self.values)


def headers(columns: Iterable[Column]) -> str:
    return some_of([f'"{column.header}"' for column in columns])


def all_headers(columns: Iterable[Column]) -> str:
    return excerpt(", ".join(column.header for column in columns), 400)


def with_role(columns: Iterable[Column], *roles: Role) -> list[Column]:
    return [column for column in columns if column.role in roles]


def count_distinct(columns: Sequence[Column]) -> int:
    """How many rows these columns tell apart."""
    records = columns[0].table.records if columns else []
    return len({tuple(record.cells[column.index] for column in columns) for record in records}) or 1


def flag_for(role: Role, columns: Sequence[Column], unit: str = "") -> str:
    """With the roles that were given before, so that it can take their place."""
    advised = {column.index: role_for(role, column.header, unit) for column in columns}
    return flag_of((columns[0].given | advised).values())


def named_columns(table: DelimitedTable, source: Source) -> list[Column]:
    """Each column, with a role where a flag or the header's name gives one."""
    given: dict[int, str] = {}
    columns = [Column(table, index, given) for index in range(len(table.header))]
    for role, text in parse_roles(source.options.columns) if source.options.columns else ():
        for column, unit in _chosen(columns, text, role):
            if column.role not in (None, role):
                raise InputError(f"--columns gives {headers([column])} two roles")
            column.role, column.unit, column.is_chosen = role, unit, True
            given[column.index] = role_for(role, column.header, unit)
    for column in columns:
        if table.keys[column.index] in source.parts:
            # It is taken out of the cases' names later, as in any other format.
            column.role, column.is_chosen = Role.AXIS, True
        column.role = column.role or _role_by_name(column)
    _settle_implementation(columns, source)
    for role in (Role.KERNEL, Role.DEVICE, Role.COMMIT, Role.UNIT, Role.COUNT):
        for later in sorted(with_role(columns, role), key=_is_less_telling)[1:]:
            later.role = Role.IGNORE if role is Role.COUNT else None
    return columns


def _is_less_telling(column: Column) -> tuple[bool, bool]:
    """A column "gpu_name" says more than "device", which may hold just "cuda"."""
    return not column.is_chosen, len(column.heading.words) < 2


def _chosen(columns: list[Column], text: str, role: Role) -> list[tuple[Column, str | None]]:
    by_key = {column.table.keys[column.index]: column for column in reversed(columns)}
    [whole] = keys_of([text])
    if whole in by_key:
        return [(by_key[whole], None)]
    header, _, unit = (part.strip() for part in text.rpartition(":"))
    if role in (Role.TIME, Role.RATE) and (column := by_key.get(keys_of([header])[0])) and header:
        return [(column, unit)]
    if "," in text:
        return [each for part in text.split(",") for each in _chosen(columns, part.strip(), role)]
    raise InputError(
        f'--columns names "{excerpt(text)}", but the columns are {all_headers(columns)}'
    )


def _role_by_name(column: Column) -> Role | None:
    words = column.heading.words
    if not words or not column.values:
        return None if column.heading.unit else Role.IGNORE
    if column.heading.unit:
        return None
    words = words[:-1] if len(words) > 1 and words[-1] in ("name", "type") else words
    if words[-1] in IMPLEMENTATION_WORDS and not any(map(_is_long_fraction, column.values)):
        return Role.IMPLEMENTATION
    if words[-1] == "index" or (words[-1] in ("version", "driver") and len(words) > 1):
        return Role.IGNORE
    role = _ROLES.get("_".join(words))
    if role is Role.KERNEL and all(map(_SIZES.fullmatch, column.values)):
        return Role.AXIS
    if role is Role.STATUS and column.is_numeric:
        return role if set(column.values) <= {"0", "1"} and words[0] not in _CODES else None
    if role is Role.DEVICE and len(column.values) == 1 and _NO_MODEL.fullmatch(column.values[0]):
        return Role.IGNORE
    if role in (Role.DEVICE, Role.UNIT) and column.is_numeric:
        return None
    return None if role is Role.COUNT and not column.is_numeric else role


def _settle_implementation(columns: list[Column], source: Source) -> None:
    """A column "kernel" names the implementations, unless another column does."""
    found = with_role(columns, Role.IMPLEMENTATION)
    kept = [column for column in found if column.is_chosen]
    if not kept and not source.implementation_from:
        found = found or with_role(columns, Role.KERNEL)
        found = found or [c for c in columns if c.heading.words == ("version",) and not c.role]
        kept = [column for column in found if len(column.values) > 1] or found[:1]
        if len(kept) > 1:
            raise in_doubt(
                f"each of {headers(kept)} could name the implementation",
                (flag_for(Role.IMPLEMENTATION, kept[:1]), "for one"),
                (flag_for(Role.IMPLEMENTATION, kept), "for all together"),
            )
    for column in found:
        column.role = Role.IMPLEMENTATION if column in kept else Role.AXIS


def settle_the_rest(columns: list[Column]) -> None:
    """Once the measures are known: which other columns say what case a row is.

    A measurement taken for an axis would give every run cases of its own, and an axis taken for a
    measurement would merge cases. So a column that could be either must not tell rows apart.
    """
    first_measure = min(column.index for column in with_role(columns, Role.TIME, Role.RATE))
    rest = [column for column in columns if column.role is None]
    are_axes_first = any(column.index < first_measure for column in rest)
    unsure = with_role(columns, Role.COUNT)
    unplaced = []
    for column in rest:
        heading, is_late = column.heading, column.index > first_measure
        is_outcome = heading.mentions_outcome
        is_result = is_outcome or any(map(_is_long_fraction, column.values))
        is_result |= is_late and all("%" in cell for cell in column.values)
        # Calls a second, unless it is a setting such as "sample_rate_hz".
        is_frequency = unit_named(column.header).hint is Hint.FREQUENCY
        is_result |= is_frequency and (is_late or len(heading.words) == 1)
        is_early = not (is_late and are_axes_first)
        # "Dice - mixed precision" ends as an axis does, but its cells are no precisions.
        is_axis = heading.is_axis and not (
            is_late
            and len(heading.words) > 1
            and "size" not in heading.words
            and not heading.is_dimension
            and column.looks_measured
        )
        is_ratio = heading.is_outcome and not column.is_numeric and column.looks_measured
        is_id = heading.words == ("id",) and len(rest) > 1
        if is_id or is_ratio or any(map(has_spread, column.values)):
            column.role = Role.IGNORE
            unsure.append(column)
        elif column.is_numeric and is_result and not heading.is_dimension:
            column.role = Role.METRIC
            if is_early and not is_outcome:
                unsure.append(column)
        elif is_axis or (is_early and not (is_outcome and is_late)):
            column.role = Role.AXIS
            if is_late and column.is_numeric and not is_axis:
                unplaced.append(column)
        else:
            column.role = Role.METRIC if column.is_numeric else Role.IGNORE
            if heading.is_axis or not column.is_numeric or all(map(str.isdecimal, column.values)):
                unsure.append(column)
    _refuse_merging(columns, unsure)
    _refuse_needless_axes(columns, unplaced)


def _is_long_fraction(cell: str) -> bool:
    """As 0.031873 is, and none of 0.0001, 4096.000000 and 4.096."""
    number = cell.lower().partition("e")[0]
    if not is_number(cell) or re.fullmatch(r"\d{1,3}([.,]\d{3})+|\d+([.,]0*)?", number):
        return False
    return len(re.sub(r"\D", "", number).strip("0")) > 3


def _refuse_needless_axes(columns: list[Column], unplaced: list[Column]) -> None:
    """Numbers after the time, which the rows do not need to be told apart, may be measured."""
    naming = with_role(columns, *_NAMING)
    for column in unplaced:
        if count_distinct([c for c in naming if c is not column]) == count_distinct(naming):
            raise in_doubt(
                f"{headers([column])} could be a setting or a measurement",
                (flag_for(Role.AXIS, [column]), "if it names the case"),
                (flag_for(Role.IGNORE, [column]), "if it was measured"),
            )


def _refuse_merging(columns: list[Column], unsure: list[Column]) -> None:
    naming = with_role(columns, *_NAMING)
    count = count_distinct(naming)
    if telling := [column for column in unsure if count_distinct([*naming, column]) > count]:
        raise in_doubt(
            f"some rows differ only in {headers(telling)}",
            (flag_for(Role.AXIS, telling), "if they are different cases"),
            (flag_for(Role.IGNORE, telling), "if they repeat one"),
        )


@dataclass
class Measure:
    """The column that ranks, and those that say more about the same calls."""

    column: Column
    statistics: dict[str, Column] = field(default_factory=dict)
    rates: list[Column] = field(default_factory=list)


def role_of(unit: Quantity) -> Role:
    return Role.TIME if unit.hint is Hint.DURATION else Role.RATE


def find_measures(columns: list[Column], source: Source) -> list[Measure]:
    """One, or one for each series. Other times and rates become metrics, or are ignored."""
    metric = source.options.metric
    named = [c for c in columns if c.role in (Role.TIME, Role.RATE) or _could_measure(c)]
    # Under a rival's name, every cell may be like "1.5 ms". Before a measure, that is a setting.
    later = columns[named[0].index :] if named else columns
    candidates = [c for c in later if c in named or (not c.role and _has_only_units(c))]
    # Beside another measure, minutes are how long the whole run took.
    brief = [
        c for c in candidates if c.role or not c.values or not all(map(is_long_time, c.values))
    ]
    candidates = brief or candidates
    if not candidates and metric and speed_unit(metric):
        candidates = _bare_series(columns, metric)
    has_unit_column = bool(with_role(columns, Role.UNIT))
    for column in candidates:
        _give_unit(column, has_unit_column, metric)
    unitless = [column for column in candidates if column.role is None]
    if not any(column.role for column in candidates):
        raise _no_measure(columns, unitless)
    ranking = _ranking(columns)
    for column in ranking:
        if _BITS_OR_BYTES.search(column.header):
            source.warn(f"{headers([column])} was read as bytes a second; for bits, write Gbit/s")
    measures = [_with_statistics(column, ranking, candidates) for column in ranking]
    described = [c for each in measures for c in (*each.statistics.values(), *each.rates)]
    for column in candidates:
        if column not in ranking:
            column.role = Role.METRIC if column in described else Role.IGNORE
    if left_out := [column for column in unitless if column.heading.statistic in CENTRAL]:
        source.warn(f"{_no_unit(left_out)}, or it stays left out")
    if metric and any(each.quantity != speed_unit(metric) for each in ranking):
        source.warn(OptionWarning.about("metric", "was not used: the table names its units"))
    return measures


def _bare_series(columns: list[Column], unit: str) -> list[Column]:
    """Where only --metric says what was measured: the numbers that no header calls a size."""
    numeric = [c for c in columns if not c.role and c.is_numeric and not c.heading.is_outcome]
    sizes = [column for column in numeric if column.heading.is_size and column.is_whole]
    series = [column for column in numeric if column not in sizes]
    # The first column names the case, unless the sizes were moved to the end.
    if series and series[0].index == 0 and not (sizes and sizes[0].index > series[-1].index):
        del series[0]
    role = role_of(speed_unit(unit) or Quantity(1.0, None))
    named = [column for column in series if column.heading.has(TIME_WORDS | RATE_WORDS)]
    if named and (others := [c for c in series if c not in named and not c.is_whole]):
        raise in_doubt(
            f"{headers(others)} may not be in {excerpt(unit)}",
            (flag_for(role, named, unit), "if only these are"),
            (flag_for(role, series, unit), "if all are"),
        )
    if whole := list(takewhile(lambda column: column.is_whole, series[:-1])):
        raise in_doubt(
            f"{headers(whole)} could be a setting or a measurement",
            (flag_for(Role.AXIS, whole), "for a setting"),
            (flag_for(role, series, unit), "if all were measured"),
        )
    for column in columns:
        # Each row is a case, so "name" is an axis like any other, as it is in Triton's tables.
        if series and not column.role and column.heading.words in (("name",), ("benchmark",)):
            column.role, column.is_chosen = Role.AXIS, True
    return series


def _could_measure(column: Column) -> bool:
    if column.role:
        return False
    if column.heading.unit:
        return True
    return column.heading.names_a_measure and (column.is_numeric or bool(_unit_in_cells(column)))


def _unit_in_cells(column: Column) -> Quantity | None:
    """As in "1.5 ms". A header must agree, as "2s" may be a name."""
    if not (column.heading.names_a_measure or column.is_chosen or _has_only_units(column)):
        return None
    return next(filter(None, map(unit_in, column.values)), None)


def _has_only_units(column: Column) -> bool:
    return any(" " in cell for cell in column.values) and all(map(unit_in, column.values))


def _give_unit(column: Column, has_unit_column: bool, metric: str | None) -> None:
    """The header or the cells decide. A flag fills in what they leave open."""
    own = column.heading.unit or _unit_in_cells(column)
    flagged = speed_unit(column.unit) if column.unit else None
    if column.unit is not None and (not flagged or role_of(flagged) is not column.role):
        example = "ms" if column.role is Role.TIME else "GB/s"
        message = f'"{excerpt(column.unit)}" is no unit of a {column.role}, such as {example}'
        raise InputError(f"--columns: {message}")
    if own and column.role and (role_of(own) is not column.role or flagged not in (None, own)):
        raise InputError(
            f"--columns contradicts the unit that the table gives {headers([column])}; if the "
            "table is wrong, correct it there"
        )
    if own:
        column.role, column.unit = role_of(own), None
    elif has_unit_column:
        if flagged:
            raise InputError("--columns gives a unit, but the table has a column of units")
        column.role = column.role or Role.TIME
    elif not flagged:
        unit, heading = speed_unit(metric or ""), column.heading
        said = column.role or (Role.RATE if heading.has(RATE_WORDS) else None)
        said = said or (Role.TIME if heading.has(TIME_WORDS) else None)
        if unit and said in (None, role_of(unit)) and not has_factor(column.header):
            column.role, column.unit = role_of(unit), metric
        elif column.is_chosen:
            raise _no_unit([column])


def _no_measure(columns: list[Column], unitless: list[Column]) -> InputError:
    if unitless:
        return _no_unit(sorted(unitless, key=_preference))
    given = columns[0].given.values()
    return in_doubt(
        "the table was not recognised as results: no header names a unit of time or rate, as "
        f'"time_ms" and "GB/s" do. Its columns are {all_headers(columns)}',
        (flag_of([*given, role_for(Role.TIME, "HEADER", "ms")]), "for a column of times"),
        (flag_of([*given, role_for(Role.RATE, "HEADER", "GB/s")]), "for one of rates"),
        ("--metric", "with the unit if each rival has a column"),
    )


def _no_unit(columns: list[Column]) -> InputError:
    if scaled := [column for column in columns if has_factor(column.header)]:
        return in_doubt(
            f"the unit of {headers(scaled)} has a factor or an unknown prefix",
            (flag_for(Role.TIME, scaled, "us"), "with the plain unit that it equals for times"),
            (flag_for(Role.RATE, scaled, "GFLOPS"), "for rates; else convert the values"),
        )
    if ambiguous := [column for column in columns if column.heading.is_ambiguous]:
        return in_doubt(
            f"{headers(ambiguous)} could hold times or rates",
            (flag_for(Role.TIME, ambiguous, "s"), "with the right unit for times"),
            (flag_for(Role.RATE, ambiguous, "items/s"), "for rates"),
        )
    first = columns[0]
    is_rate = first.role is Role.RATE or (
        first.role is not Role.TIME and first.heading.has(RATE_WORDS)
    )
    flag = flag_for(Role.RATE if is_rate else Role.TIME, [first], "GB/s" if is_rate else "ms")
    return in_doubt(f"no unit is named for {headers(columns)}", (flag, "with the right unit"))


def _ranking(columns: list[Column]) -> list[Column]:
    """A time goes before a rate, and a median before a mean."""
    for role in (Role.TIME, Role.RATE):
        found = with_role(columns, role)
        if chosen := [column for column in found if column.is_chosen]:
            return chosen
        found = [column for column in found if not column.heading.has(_NO_MEASUREMENTS)]
        is_filled = any(column.values for column in found) or not with_role(columns, Role.RATE)
        is_usable = is_filled or role is Role.RATE
        if is_usable and any(column.heading.statistic in CENTRAL for column in found):
            best: dict[frozenset[str], Column] = {}
            for column in sorted(found, key=_preference):
                best.setdefault(column.heading.subject, column)
            return _one_or_series([column for column in found if column in best.values()], columns)
    found = with_role(columns, Role.TIME, Role.RATE)
    raise in_doubt(
        f"none of {headers(found)} seems to be the usual time or rate of one call",
        (flag_for(found[0].role or Role.TIME, found[:1]), "if that one is"),
    )


def _preference(column: Column) -> tuple[int, bool, bool]:
    statistic, unit = column.heading.statistic, column.quantity or Quantity(1.0, None)
    if statistic not in CENTRAL:
        return 2 * len(CENTRAL), True, True
    place = CENTRAL.index(statistic) + len(CENTRAL) * (not column.values)
    return place, not unit.counts_flops, unit.hint is not Hint.BYTE_RATE


def _one_or_series(found: list[Column], columns: list[Column]) -> list[Column]:
    role, subjects = found[0].role or Role.TIME, [column.heading.subject for column in found]
    main = [c for c in found if not c.heading.subject or not c.heading.subject <= BESIDE_WORDS]
    if len(found) == 1 or (len(main) == 1 and main[0].heading.subject <= CALL_WORDS):
        [only] = main or found
        if only.heading.statistic == "total" and (counts := with_role(columns, Role.COUNT)):
            raise in_doubt(
                f"{headers([only])} may be the sum over {headers(counts)}",
                (flag_for(role, [only]), "if it is for one call"),
            )
        return [only]
    are_rivals = all(subjects) and not all(subject <= PHASE_WORDS for subject in subjects)
    are_rivals &= not all(_REPETITION.match(column.header) for column in found)
    quantities = (column.quantity or _unit_in_cells(column) for column in found)
    units = {(unit.hint, unit.counts_flops) for unit in quantities if unit}
    if are_rivals and len(units) == 1 and not with_role(columns, Role.IMPLEMENTATION):
        return found
    likeliest = min(found, key=lambda column: not column.heading.subject <= CALL_WORDS)
    raise in_doubt(
        f"each of {headers(found)} could be the {role} that ranks",
        (flag_for(role, [likeliest]), "for one"),
        (flag_for(role, found), "for all"),
    )


def _with_statistics(column: Column, ranking: list[Column], candidates: list[Column]) -> Measure:
    measure, subject = Measure(column), column.heading.subject
    kinds = [column.quantity and (column.quantity.hint, column.quantity.counts_flops)]
    for other in sorted(candidates, key=_preference):
        heading, unit = other.heading, other.quantity
        # Beside a time, a bare "Flops" more often counts the operations.
        if other in ranking or not unit or not other.values or heading.words == ("flops",):
            continue
        is_same = heading.subject == subject
        if other.role is column.role is Role.TIME:
            if is_same and heading.statistic in ("mean", "min", "max", "stddev"):
                measure.statistics.setdefault(heading.statistic, other)
        elif other.role is Role.RATE and heading.statistic in CENTRAL:
            is_its = is_same or (len(ranking) == 1 and _is_only_rate(other, candidates))
            if is_its and (unit.hint, unit.counts_flops) not in kinds:
                kinds.append((unit.hint, unit.counts_flops))
                measure.rates.append(other)
    # A document's rates have an order of their own, which must not displace the one that ranks.
    if column.role is Role.RATE:
        measure.rates = [c for c in measure.rates if _preference(c)[1:] > _preference(column)[1:]]
    return measure


def _is_only_rate(column: Column, candidates: list[Column]) -> bool:
    """Of its unit: "rocblas-Gflops" is the rate of the time "us", but "peak_gflops" is not."""
    alike = [other for other in candidates if other.quantity == column.quantity]
    is_own = not column.heading.has(_NO_MEASUREMENTS | BESIDE_WORDS)
    return is_own and (len(alike) == 1 or column.heading.subject <= CALL_WORDS)
