"""The words in which home-made tables say that a run went well, failed or was skipped."""

import re
from dataclasses import replace

from zoo.errors import excerpt
from zoo.importers.cells import unmeasured
from zoo.importers.columns import Role
from zoo.importers.formats._table_roles import Column, flag_for, with_role
from zoo.importers.names import CaseName
from zoo.importers.rows import Row
from zoo.importers.tables import NO_VALUE, TRUTHS, TableRow
from zoo.metrics import words_of

_ANSWERS = TRUTHS | {"1": True, "y": True, "yes": True, "0": False, "n": False, "no": False}
_GOOD = re.compile(r"ok|pass(ed)?|succe(ss|ssful|eded)|correct|valid|verified|done|complete|[✓✔✅]")
_FAILED = re.compile(r"(fail|err|incorrect|wrong|mismatch|invalid|crash|time[d _]*out|[✗✘❌]).*")
_SKIPPED = re.compile(r"(skip|unsupported|not[ _](supported|run)|oom\b|out.of.memory).*")
_PASS_OR_FAIL = re.compile(r"pass(ed)?|fail(ed)?")
_QUESTIONS = words_of(
    "correct correctness match matches matched allclose passed verified valid ok success"
)
_NO_QUESTIONS = words_of("no not non count num error errors err diff")


def find_verdicts(columns: list[Column]) -> None:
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
