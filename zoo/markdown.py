"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

# Underscores inside a word mean nothing to Markdown, and names are full of them.
_SYNTAX = re.compile(r"[\\`*\[\]|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape(text: str) -> str:
    """One line that makes no markup, link, formula or mention."""
    line = _CONTROL.sub("\ufffd", " ".join(text.split()))
    return _SYNTAX.sub(r"\\\g<0>", line).translate(_ENTITIES)


def table(titles: Sequence[str], numeric: Sequence[bool], rows: Iterable[Iterable[str]]) -> str:
    """Titles and cells are plain text. Numeric columns are aligned to the right."""
    lines = [
        map(escape, titles),
        ("---:" if right else "---" for right in numeric),
        *(map(escape, row) for row in rows),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
