"""The words in which home-made tables say that a run went well, failed or was skipped."""

import re
from dataclasses import replace

from zoo.errors import excerpt
from zoo.importers.cells import unmeasured
from zoo.importers.columns import Role
from zoo.importers.formats._table_roles import Column, flag_for
from zoo.importers.names import CaseName
from zoo.importers.rows import Row
from zoo.importers.tables import NO_VALUE, TRUTHS, TableRow

_ANSWERS = TRUTHS | {"1": True, "y": True, "yes": True, "0": False, "n": False, "no": False}
_GOOD = re.compile(r"ok|pass(ed)?|succe(ss|ssful|eded)|correct|valid|verified|done|complete|[✓✔✅]")
_FAILED = re.compile(r"(fail|err|incorrect|wrong|mismatch|invalid|crash|time[d _]*out|[✗✘❌]).*")
_SKIPPED = re.compile(r"(skip|unsupported|not[ _](supported|run)|oom\b|out.of.memory).*")


def without_value(name: CaseName, cell: str) -> Row | None:
    """The row for a measure's cell that holds a word such as NA or OOM."""
    word = cell.lower()
    if word in NO_VALUE or _SKIPPED.fullmatch(word):
        return unmeasured(name, cell)
    return Row(name, failed=excerpt(cell)) if _FAILED.fullmatch(word) else None


def with_status(row: Row, record: TableRow, columns: list[Column]) -> Row:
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
