"""A comparison for a terminal or a CI log."""

from zoo.compare import wording
from zoo.compare.model import Comparison, Verdict
from zoo.errors import excerpt

_WIDEST_CELL = 200
_COLOURS = {
    Verdict.FAILED: 31,
    Verdict.SLOWER: 31,
    Verdict.MISSING: 31,
    Verdict.INCONCLUSIVE: 33,
    Verdict.FASTER: 32,
}


def render(comparison: Comparison, colour: bool = False) -> str:
    """The verdict comes last, where a long table leaves it in view.

    No line starts with a user's text, which a CI service might take for a command.
    """
    changes = [
        f"Differs in {excerpt(each.what)}: {excerpt(each.base or 'none')} -> "
        f"{excerpt(each.new or 'none')}"
        for each in comparison.differences
    ]
    closing = [
        *wording.method(comparison),
        *(f"Warning: {excerpt(warning, 400)}" for warning in comparison.warnings),
        wording.headline(comparison),
    ]
    blocks = (_table(comparison, colour), changes, closing)
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _table(comparison: Comparison, colour: bool) -> list[str]:
    rows = [[excerpt(cell, _WIDEST_CELL) for cell in wording.cells(c)] for c in comparison.cases]
    if not rows:
        return []
    columns = [
        [cell.rjust(width) if numeric else cell.ljust(width) for cell in (title, *cells)]
        for title, numeric, *cells in zip(wording.COLUMNS, wording.NUMERIC, *rows, strict=True)
        if any(cells) and (width := max(map(len, (title, *cells))))
    ]
    header, *lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    codes = [_COLOURS.get(case.verdict) if colour else None for case in comparison.cases]
    painted = zip(lines, codes, strict=True)
    return [header, *(f"\x1b[{code}m{line}\x1b[0m" if code else line for line, code in painted)]
