"""How far a kernel's outputs may lie from the reference's, by dtype and case."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from leaderboard.web import cells, formats
from leaderboard.web.tables.model import Cell, Column, Mark, Table
from zoo.cases import Tolerance
from zoo.catalog import KernelFolder
from zoo.errors import some_of

_EXACT = Tolerance()


class ToleranceUse(NamedTuple):
    dtype: str
    tolerance: Tolerance
    cases: Sequence[str]


def tolerances_table(folder: KernelFolder, functions: Collection[str]) -> Table[ToleranceUse]:
    """`functions` are those that the reference's file defines."""
    users = defaultdict(list)
    for case in folder.cases:
        in_force = {**folder.tolerances, **case.tolerances}
        for dtype in dict.fromkeys(t.dtype_name for t in case.signature.outputs.values()):
            users[dtype, in_force.get(dtype, _EXACT)].append(case.name)
    rows = [ToleranceUse(*key, names) for key, names in users.items()]
    is_by_case = len({row.dtype for row in rows}) < len(rows)

    def output_type(row: ToleranceUse) -> Cell:
        return Cell(row.dtype, marks=[Mark("exact", "info")] if row.tolerance == _EXACT else [])

    def term(key: str, title: str, hint: str = "") -> Column[ToleranceUse]:
        show = formats.percent if key == "outliers" else "{:.3g}".format
        return Column(key, title, lambda row: getattr(row.tolerance, key) or None, show, hint=hint)

    columns: list[Column[ToleranceUse]] = [
        Column("dtype", "Output type", output_type),
        term("absolute", "Absolute"),
        term("relative", "Relative"),
        term("scaled", "Scaled"),
        term("outliers", "Outliers", "The share of an output's elements that may lie further off"),
        term("outlier_limit", "Outlier limit", "How far off an outlier may lie"),
        Column(
            "cases",
            "Cases",
            lambda row: Cell(" ".join(row.cases), some_of(row.cases)),
            css="prose",
            only=None if is_by_case else "export",
        ),
    ]
    shown, caption = cells.hide_empty(columns, rows), _rule(folder, rows, functions)
    return Table("tolerances", "Tolerances", shown, rows, caption=caption, page_size=25)


def _rule(folder: KernelFolder, rows: Sequence[ToleranceUse], functions: Collection[str]) -> str:
    if "compare" in functions and not folder.torch:
        return "The reference's compare() decides what is right."
    if all(row.tolerance == _EXACT for row in rows):
        return "The outputs must match exactly."
    rule = "An element passes within absolute + relative × |expected|"
    if not any(row.tolerance.scaled for row in rows):
        return f"{rule}."
    scale = "the root mean square of the expected output"
    if folder.torch:
        scale += ", but at most 1"
    elif "error_scale" in functions:
        scale = "what the reference's error_scale() gives"
    return f"{rule} + scaled × scale. The scale is {scale}."
