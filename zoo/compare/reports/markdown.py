"""A comparison for a pull request or a job's summary."""

from collections.abc import Sequence

from zoo import markdown
from zoo.compare import wording
from zoo.compare.model import CaseComparison, Comparison, Verdict
from zoo.errors import excerpt

_WIDEST_CELL = 300
_FOLD_ABOVE = 10


def render(comparison: Comparison, most_rows: int | None = None) -> str:
    cases = comparison.cases[:most_rows]
    unchanged = [case for case in cases if case.verdict is Verdict.SAME]
    blocks = [f"## {wording.headline(comparison)}", " ".join(wording.method(comparison))]
    blocks += [f"**Warning:** {markdown.escape(warning)}" for warning in comparison.warnings]
    if len(unchanged) > _FOLD_ABOVE:
        blocks += [
            _table([case for case in cases if case.verdict is not Verdict.SAME]),
            f"<details><summary>{len(unchanged):,} cases are the same</summary>",
            _table(unchanged),
            "</details>",
        ]
    else:
        blocks.append(_table(cases))
    if left_out := len(comparison.cases) - len(cases):
        blocks.append(f"{left_out:,} more cases are left out; `--report` writes them all.")
    if comparison.differences:
        rows = [
            [excerpt(text or "", _WIDEST_CELL) for text in (each.what, each.base, each.new)]
            for each in comparison.differences[:most_rows]
        ]
        blocks.append(markdown.table(("What differed", "Base", "New"), [False] * 3, rows))
    return "\n\n".join(block.rstrip("\n") for block in blocks if block) + "\n"


def _table(cases: Sequence[CaseComparison]) -> str:
    rows = ([excerpt(cell, _WIDEST_CELL) for cell in wording.cells(case)] for case in cases)
    return markdown.table(wording.COLUMNS, wording.NUMERIC, rows) if cases else ""
