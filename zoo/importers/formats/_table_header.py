"""Where a home-made table's header is. It has no fixed names, and may stand under a title."""

import re
from collections import Counter

from zoo.importers.cells import number_in
from zoo.importers.delimited import DELIMITERS, split_line
from zoo.importers.headings import heading_of, speed_unit
from zoo.importers.number_style import is_number
from zoo.importers.tables import NO_VALUE, TableLayout, keys_of

_WITHIN = 100  # lines
_TIME = re.compile(r"[\d.,]+ ?[numµμ]?s")


def find_layout(text: str) -> TableLayout | None:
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
            is_over_values = any(is_number(number_in(cell)) for cell in below)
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

    return TableLayout(
        is_header=is_header,
        is_measured=lambda key: key in measures or not measures,
    )
