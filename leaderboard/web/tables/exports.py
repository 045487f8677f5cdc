"""A table as a file. CSV and JSON hold base units and ratios; Markdown is for people."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from leaderboard.web.tables.model import Column, Table, Value
from zoo import markdown

_Plain = str | int | float | bool | None
_CONTROL = re.compile(r"(?![\t\n\r])[\x00-\x1f\x7f-\x9f]")


def to_csv(table: Table[Any]) -> str:
    text = io.StringIO()
    table, writer = _with_labels(table), csv.writer(text)
    writer.writerow(map(_spreadsheet_cell, _keys(table)))
    writer.writerows(map(_spreadsheet_cell, row) for row in _values(table))
    return text.getvalue()


def to_json(table: Table[Any]) -> str:
    table = _with_labels(table)
    keys = _keys(table)
    rows = [dict(zip(keys, row, strict=True)) for row in _values(table)]
    return json.dumps({"table": table.name, "columns": keys, "rows": rows}, allow_nan=False) + "\n"


def to_markdown(table: Table[Any]) -> str:
    columns = table.columns_for("export")
    return markdown.table(
        [column.title for column in columns],
        [bool(column.show) for column in columns],
        ([column.text(column.cell(item)) for column in columns] for item in table.items),
    )


@dataclass(frozen=True)
class ExportFormat:
    title: str
    content_type: str
    write: Callable[[Table[Any]], str]


FORMATS = {
    "csv": ExportFormat("CSV", "text/csv; charset=utf-8", to_csv),
    "md": ExportFormat("Markdown", "text/markdown; charset=utf-8", to_markdown),
    "json": ExportFormat("JSON", "application/json", to_json),
}


def _with_labels(table: Table[Any]) -> Table[Any]:
    """A case's value is its id. Where pages show another name, that goes in a last column."""
    case = next((c for c in table.columns if c.key == "case" and c.reserved), None)
    if not (
        case and any((c := case.cell(item)).text not in (None, c.value) for item in table.items)
    ):
        return table
    label: Column[Any] = Column("label", "Label", lambda item: case.text(case.cell(item)))
    return replace(table, columns=[*table.columns, label])


def _keys(table: Table[Any]) -> list[str]:
    """Users name axes and metrics, so one may be called like another column."""
    columns = table.columns_for("export")
    ours = {column.key for column in columns if column.reserved}
    keys: dict[str, None] = {}
    for column in columns:
        key = column.key
        while key in keys or (key in ours and not column.reserved):
            key += "_"
        keys[key] = None
    return list(keys)


def _values(table: Table[Any]) -> Iterator[list[_Plain]]:
    columns = table.columns_for("export")
    return ([_plain(column.cell(item).value) for column in columns] for item in table.items)


def _plain(value: Value) -> _Plain:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _spreadsheet_cell(value: _Plain) -> _Plain:
    """A spreadsheet must not run it as a formula, nor a terminal obey its escape codes."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    value = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], value)
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
