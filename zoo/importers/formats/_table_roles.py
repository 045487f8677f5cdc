"""The role of each column of a home-made table, from --columns, its header and its cells."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from zoo.errors import InputError, excerpt, some_of
from zoo.importers.cells import axis, has_spread, unit_in
from zoo.importers.columns import Role, flag_of, in_doubt, parse_roles, role_for
from zoo.importers.headings import (
    IMPLEMENTATION_WORDS,
    Heading,
    heading_of,
    speed_unit,
)
from zoo.importers.number_style import is_number
from zoo.importers.source import Source
from zoo.importers.tables import NO_VALUE, REMARKS, DelimitedTable, keys_of
from zoo.metrics import Quantity, unit_named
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
    for role, text in parse_roles(source.columns) if source.columns else ():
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
