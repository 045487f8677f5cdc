"""Writing to a terminal."""

import sys


def say(text: str) -> None:
    """Write a line to stderr, where all but a command's results go."""
    print(printable(text), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Others' text with its control characters spelt out, fit for a terminal or a document."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
