"""Which columns of a home-made table hold the time or the rate that ranks."""

import re
from dataclasses import dataclass, field
from itertools import takewhile

from zoo.errors import InputError, excerpt
from zoo.importers.cells import is_long_time, unit_in
from zoo.importers.columns import Role, flag_of, in_doubt, role_for
from zoo.importers.formats._table_roles import Column, all_headers, flag_for, headers, with_role
from zoo.importers.headings import BESIDE_WORDS, CALL_WORDS, PHASE_WORDS, RATE_WORDS, speed_unit
from zoo.importers.source import OptionWarning, Source
from zoo.metrics import (
    CENTRAL,
    TIME_WORDS,
    UNMEASURED_WORDS,
    Quantity,
    has_factor,
    words_of,
)
from zoo.units import Hint

_NO_MEASUREMENTS = UNMEASURED_WORDS | words_of("start end begin stop predicted estimated expected")
_REPETITION = re.compile(r"(?i)(run|trial|rep)[ _#]*\d")
_BITS_OR_BYTES = re.compile(r"(?<![A-Za-z])[KMGT]b(/s|ps)\b")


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
    named = [c for c in columns if c.role in (Role.TIME, Role.RATE) or _could_measure(c)]
    # Under a rival's name, every cell may be like "1.5 ms". Before a measure, that is a setting.
    later = columns[named[0].index :] if named else columns
    candidates = [c for c in later if c in named or (not c.role and _has_only_units(c))]
    # Beside another measure, minutes are how long the whole run took.
    brief = [
        c for c in candidates if c.role or not c.values or not all(map(is_long_time, c.values))
    ]
    candidates = brief or candidates
    if not candidates and speed_unit(source.metric or ""):
        candidates = _bare_series(columns, source.metric or "")
    has_unit_column = bool(with_role(columns, Role.UNIT))
    for column in candidates:
        _give_unit(column, has_unit_column, source)
    unitless = [column for column in candidates if column.role is None]
    if not any(column.role for column in candidates):
        raise _no_measure(columns, unitless)
    ranking = _ranking(columns)
    for column in ranking:
        _check_unit(column, source)
    measures = [_with_company(column, ranking, candidates) for column in ranking]
    company = [c for each in measures for c in (*each.statistics.values(), *each.rates)]
    for column in candidates:
        if column not in ranking:
            column.role = Role.METRIC if column in company else Role.IGNORE
    if left_out := [column for column in unitless if column.heading.statistic in CENTRAL]:
        source.warn(f"{_no_unit(left_out)}, or it stays left out")
    if source.metric and any(each.quantity != speed_unit(source.metric) for each in ranking):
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


def _give_unit(column: Column, has_unit_column: bool, source: Source) -> None:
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
        unit, heading = speed_unit(source.metric or ""), column.heading
        said = column.role or (Role.RATE if heading.has(RATE_WORDS) else None)
        said = said or (Role.TIME if heading.has(TIME_WORDS) else None)
        if unit and said in (None, role_of(unit)) and not has_factor(column.header):
            column.role, column.unit = role_of(unit), source.metric
        elif column.is_chosen:
            raise _no_unit([column])


def _check_unit(column: Column, source: Source) -> None:
    if _BITS_OR_BYTES.search(column.header):
        source.warn(f"{headers([column])} was read as bytes a second; for bits, write Gbit/s")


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


def _with_company(column: Column, ranking: list[Column], candidates: list[Column]) -> Measure:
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
