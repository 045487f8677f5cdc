"""Writing to a terminal."""

import sys
from collections.abc import Sequence
from typing import TextIO


def say(text: str) -> None:
    """Write a line to stderr, where all but a command's results go."""
    print(printable(text), file=sys.stderr, flush=True)


def show(text: str, stream: TextIO | None = None) -> None:
    """Write a command's results, to stdout by default, whatever its encoding lacks."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def printable(text: str) -> str:
    """Others' text with its control characters spelt out, fit for a terminal or a document."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def columns(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """Aligned lines, without the columns that are empty below their heading.

    `alignment` has a < or a > for each column. A row of one cell is a line of its own.
    """
    full = [row for row in rows if len(row) > 1]
    kept = [i for i in range(len(alignment)) if any(row[i] for row in full[1:])]
    widths = {i: max(len(row[i]) for row in full) for i in kept}
    lines = (
        "  ".join(f"{row[i]:{alignment[i]}{widths[i]}}" for i in kept) if len(row) > 1 else row[0]
        for row in rows
    )
    return [line.rstrip() for line in lines] if kept else []
