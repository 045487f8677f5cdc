"""A home-made table in Markdown, alone or in a page of text."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from zoo.errors import InputError, Problem, bad_file, some_of
from zoo.importers.formats import table
from zoo.importers.runs import Source, ToolRun

NAME = table.NAME
TITLE = "Markdown tables"

# The line under a header, such as |:---|---:|.
_RULE = re.compile(r"(?m)^(?=[^\n]*-[: \t]*\|[: \t]*-)[-|: \t]+$")
_EMPHASIS = re.compile(r"\*\*|`")


def recognises(source: Source) -> bool:
    return "|" in source.text and next(_header_lines(source.text), None) is not None


def read(source: Source) -> Iterator[ToolRun]:
    starts = list(_header_lines(source.text))
    if len(starts) > 1:
        # Only the prose between them says whether they are of other devices, kernels or runs.
        where = some_of([str(start + 1) for start in starts])
        raise bad_file(f"holds Markdown tables on the lines {where}; give each a file of its own")
    [start] = starts
    lines = source.text.split("\n")[start:]
    header, _, *body = takewhile(lambda line: "|" in line, lines)
    names, rows = _cells(header), [_cells(line) for line in body]
    for line, row in enumerate(rows, start=start + 3):
        if len(row) != len(names):
            message = f"has {len(row)} cells, but the header has {len(names)}"
            raise InputError(Problem(f"line {line}", message))
    is_at_end = rows and len(lines) == len(rows) + 2
    if is_at_end and header.rstrip().endswith("|") and not body[-1].rstrip().endswith("|"):
        message = "has no | at its end; the file seems cut off"
        raise InputError(Problem(f"line {start + len(lines)}", message))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([names, [], *rows])
    # Blank lines stand for the rest, so that messages give the file's own line numbers.
    return table.read(replace(source, text="\n" * start + text.getvalue()))


def _header_lines(text: str) -> Iterator[int]:
    """Counted from 0."""
    line = position = 0
    for rule in _RULE.finditer(text):
        line, position = line + text.count("\n", position, rule.start()), rule.start()
        above = text[text.rfind("\n", 0, max(position - 1, 0)) + 1 : position]
        if "|" in above and not _RULE.match(above):
            yield line - 1


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    cells = re.split(r"(?<!\\)\|", inner)
    return [re.sub(r"\\([|_*])", r"\1", _EMPHASIS.sub("", cell)).strip() for cell in cells]
