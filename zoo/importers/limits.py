"""Bounds on the time and memory that one file can take, beyond those on a document."""

from collections.abc import Hashable, Iterable

from zoo.documents import MAX_CASES
from zoo.errors import InputError, bad_file

MAX_SUBMISSIONS = 5_000
# Of a workbook, whose XML is several times as long as the same table in CSV.
MAX_UNPACKED_BYTES = 128 * 2**20
MAX_ROWS = 100_000
MAX_LOG_LINES = 250_000
MAX_LINE_LENGTH = 100_000
MAX_COLUMNS = 500
MAX_CELLS = MAX_JSON_VALUES = 3_000_000


def past_limit(limit: int, what: str) -> InputError:
    return bad_file(f"holds more than the limit of {limit:,} {what}")


def check_text(text: str, most_lines: int, longest_line: int = MAX_LINE_LENGTH) -> None:
    """Of a table or a log, before any of it is parsed."""
    if text.count("\n") > most_lines:
        raise past_limit(most_lines, "lines")
    start = 0
    while len(text) - start > longest_line:
        if not (start := text.rfind("\n", start, start + longest_line + 1) + 1):
            raise past_limit(longest_line, "characters in a line")
    if max(map(text.count, ",;\t")) > MAX_CELLS:
        raise past_limit(MAX_CELLS, "cells")


def refuse_many_cases(names: Iterable[Hashable | None]) -> None:
    """From what is cheap to read of the cases' names, long before they have ids."""
    seen = set()
    for name in names:
        if name is not None:
            seen.add(name)
            if len(seen) > MAX_CASES:
                raise past_limit(MAX_CASES, "cases")
