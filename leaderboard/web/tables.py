"""A table, described once. HTML, CSV, Markdown and JSON are all made from it."""

import csv
import html
import io
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import UTC, datetime
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import slugify

from leaderboard.web import query
from leaderboard.web.formats import shorten_apart
from zoo import markdown
from zoo.errors import InputError, excerpt
from zoo.text import natural_key
from zoo.units import short_value

Value = str | int | float | bool | datetime | None
Tone = Literal["good", "bad", "warn", "info", "plain"]
Item = TypeVar("Item")

# The most characters of a name, in a heading and in each kind of column.
_HEADING_WIDTH, _WIDTHS = 36, {"short": 60, "name": 120}
# A trend's height spans at least this ratio, so that noise does not look like a change.
_LEAST_SPAN = math.log(1.25)
_GAP = '<span class="none">–</span>'
_has_markup = re.compile("[&<>\"']").search

_Plain = str | int | float | bool | None
_CONTROL = re.compile(r"(?![\t\n\r])[\x00-\x1f\x7f-\x9f]")


class Mark(NamedTuple):
    """A small label after a cell's text, on the page alone."""

    text: str
    tone: Tone = "plain"
    hint: str = ""


class Cell(NamedTuple):
    """A value with the way to show it. Only `value` reaches CSV and JSON."""

    value: Value
    text: str | None = None
    href: str | None = None
    css: str = ""
    hint: str = ""
    # Shows the text as a status pill.
    tone: Tone | None = None
    # The implementation's place in the palette, shown as a dot.
    colour: int | None = None
    marks: Sequence[Mark] = ()
    # A second, quieter line.
    note: str = ""
    # A bar in place of the text: its two ends, from 0 to 1.
    bar: tuple[float, float] | None = None
    # A small line in place of the text, through these values. They are above zero.
    trend: Sequence[float] = ()
    # A tick box in place of the text. It sends the value, under this name, with the form `ticked`.
    tick: str = ""


@dataclass(frozen=True)
class Column(Generic[Item]):
    """`key` names the column in CSV and JSON, `title` for people."""

    key: str
    title: str
    read: Callable[[Item], Cell | Value]
    # Turns base units into human ones. A column that has it is aligned as numbers.
    show: Callable[[float], str] | None = None
    _: KW_ONLY
    hint: str = ""
    # "name" and "short" may be cut, "prose" wraps, "mono" is for hashes, phones hide "minor".
    css: str = ""
    only: Literal["page", "export"] | None = None
    colour: int | None = None
    # Off where users chose the key, which then gives way to ours of the same name.
    reserved: bool = True

    def cell(self, item: Item) -> Cell:
        found = self.read(item)
        return found if isinstance(found, Cell) else Cell(found)

    def text(self, cell: Cell) -> str:
        """The cell as people read it."""
        value = cell.value
        if cell.text is not None:
            return cell.text
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, datetime):
            return format_time(value)
        return self.show(value) if self.show else short_value(value, None)


@dataclass(frozen=True)
class Table(Generic[Item]):
    """One row for each item. Cells are computed only for the rows and columns that are shown."""

    # Unique on its page: the anchor, and the `table` of an export's address.
    name: str
    title: str
    columns: Sequence[Column[Item]]
    items: Sequence[Item]
    _: KW_ONLY
    caption: str = ""
    empty: str = "Nothing here yet."
    css: str = ""
    page_size: int = 100
    # Off where the items are one page of a longer list, as sorting them alone would mislead.
    sortable: bool = True

    def columns_for(self, place: Literal["page", "export"]) -> list[Column[Item]]:
        return [column for column in self.columns if column.only in (None, place)]


class ExportFormat(NamedTuple):
    title: str
    content_type: str
    write: Callable[[Table[Any]], str]


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(" ", "minutes").removesuffix("+00:00")


# What the address asks of a table: its order, its page, or a file.


def display(request: HttpRequest, table: Table[Any]) -> dict[str, Any]:
    """The context of parts/table.html."""
    sort_name, page_name = f"{table.name}_sort", f"{table.name}_page"
    order = query.text(request, sort_name) or ""
    paginator = Paginator(_sorted(table, order), table.page_size)
    page = paginator.get_page(query.integer(request, page_name))
    columns = table.columns_for("page")

    def sort_link(key: str) -> str:
        return f"{query.changed(request, {sort_name: key, page_name: None})}#{table.name}"

    def page_link(number: int) -> str:
        return f"{query.changed(request, {page_name: number})}#{table.name}"

    can_sort = table.sortable and len(table.items) > 1
    return {
        "table": table,
        "header": _header(columns, order, sort_link if can_sort else None),
        "body": _body(columns, list(page)),
        "page": page,
        "previous": page.has_previous() and page_link(page.number - 1),
        "next": page.has_next() and page_link(page.number + 1),
        "exports": export_links(request, table),
    }


def export_links(request: HttpRequest, table: Table[Any]) -> list[tuple[str, str]]:
    return [
        (kind.title, query.changed(request, {"table": table.name, "export": extension}))
        for extension, kind in FORMATS.items()
    ]


def export(request: HttpRequest, tables: Sequence[Table[Any]]) -> HttpResponse:
    """The table that the query names, or else the page's first."""
    extension = query.choice(request, "export", list(FORMATS)) or "csv"
    name = query.text(request, "table")
    table = next((table for table in tables if name in (None, table.name)), None)
    if table is None:
        known = ", ".join(table.name for table in tables) or "none"
        raise Http404(f'This page has no table "{excerpt(name or "")}". Its tables: {known}.')
    stem = slugify(f"{query.text(request, 'kernel') or ''} {table.name}".replace("/", " "))[-100:]
    kind, order = FORMATS[extension], query.text(request, f"{table.name}_sort") or ""
    table = replace(table, items=_sorted(table, order))
    response = HttpResponse(kind.write(table), content_type=kind.content_type)
    disposition = content_disposition_header(extension == "csv", f"{stem}.{extension}")
    response["Content-Disposition"] = disposition or "inline"
    return response


def _sorted(table: Table[Any], order: str) -> Sequence[Any]:
    if not order or not table.sortable:
        return table.items
    columns = {column.key: column for column in table.columns}
    descending = order not in columns
    column = columns.get(order[1:] if descending and order.startswith("-") else order)
    if column is None:
        raise InputError(f'{table.name}_sort: the table has no column "{excerpt(order)}"')
    keyed = [(column.cell(item).value, item) for item in table.items]
    filled = [pair for pair in keyed if pair[0] is not None]
    filled.sort(key=lambda pair: _sort_key(pair[0]), reverse=descending)
    return [item for _, item in filled] + [item for value, item in keyed if value is None]


def _sort_key(value: Value) -> tuple[float, Sequence[tuple[int, str]]]:
    if isinstance(value, datetime):
        return value.timestamp(), ()
    if isinstance(value, int | float):
        return value, ()
    return float("inf"), natural_key(str(value))


# A table's rows as HTML. Joining strings is some fifty times faster than a template per cell.


def _header(
    columns: Sequence[Column[Any]], order: str, sort_link: Callable[[str], str] | None
) -> SafeString:
    """`order` is the key that the rows are sorted by, after a minus if they descend."""
    cells, titles = [], shorten_apart((column.title for column in columns), _HEADING_WIDTH)
    for column in columns:
        label = _dot(column.colour) + _escape(titles[column.title])
        if sort_link and column.title:
            target = sort_link(f"-{column.key}" if order == column.key else column.key)
            label = f'<a href="{_escape(target)}" rel="nofollow">{label}</a>'
        direction = {column.key: "ascending", f"-{column.key}": "descending"}.get(order, "")
        hint = column.hint or column.title * (titles[column.title] != column.title)
        attributes = _attribute("class", _classes(column)) + _attribute("title", hint)
        attributes += _attribute("aria-sort", direction)
        cells.append(f'<th scope="col"{attributes}><span>{label}</span></th>')
    return mark_safe("".join(cells))


def _body(columns: Sequence[Column[Any]], items: Sequence[Any]) -> SafeString:
    rows = zip(*(_cells(column, items) for column in columns), strict=True)
    return mark_safe("".join(f"<tr>{''.join(row)}</tr>\n" for row in rows))


def pill(mark: Mark) -> SafeString:
    title = _attribute("title", mark.hint)
    return mark_safe(f'<span class="pill {mark.tone}"{title}>{_escape(mark.text)}</span>')


def _cells(column: Column[Any], items: Sequence[Any]) -> list[str]:
    css, cells = _classes(column), [column.cell(item) for item in items]
    texts = [column.text(cell) for cell in cells]
    width = next((width for kind, width in _WIDTHS.items() if kind in css), None)
    short = shorten_apart((text for text in texts if len(text) > width), width) if width else {}
    return [
        _cell(column, css, cell._replace(hint=cell.hint or text), short[text])
        if text in short
        else _cell(column, css, cell, text)
        for cell, text in zip(cells, texts, strict=True)
    ]


def _cell(column: Column[Any], css: str, cell: Cell, text: str) -> str:
    content = _escape(text) or (_GAP if column.title and "prose" not in css else "")
    if cell.bar is not None:
        content = _bar(cell.bar, cell.colour)
    elif cell.trend:
        content = _trend(cell.trend, cell.colour)
    elif cell.tick:
        given = _attribute("name", cell.tick) + _attribute("value", str(cell.value))
        content = f'<input type="checkbox" form="ticked"{given}{_attribute("aria-label", text)}>'
    elif cell.tone:
        content = pill(Mark(text, cell.tone))
    if cell.href:
        content = f'<a href="{_escape(cell.href)}">{content}</a>'
    if "name" in css or "short" in css:
        content = f'<span class="clip">{content}</span>'
    if cell.bar is None and not cell.trend and cell.colour is not None:
        content = _dot(cell.colour) + content
    for mark in cell.marks:
        content += f" {pill(mark)}"
    if cell.note:
        content += f"<small>{_escape(cell.note)}</small>"
    classes = f"{css} {cell.css}".strip()
    return f"<td{_attribute('class', classes)}{_attribute('title', cell.hint)}>{content}</td>"


def _classes(column: Column[Any]) -> str:
    return f"num {column.css}".strip() if column.show else column.css


def _escape(text: str) -> str:
    # Looking is quicker than replacing, and few of a table's texts need it.
    return html.escape(text) if _has_markup(text) else text


def _attribute(name: str, value: str) -> str:
    return f' {name}="{_escape(value)}"' if value else ""


def _dot(colour: int | None) -> str:
    return "" if colour is None else f'<i class="dot c{colour}"></i>'


def _bar(ends: tuple[float, float], colour: int | None) -> str:
    # SVG takes its sizes as attributes; the Content-Security-Policy forbids a style.
    start, end = sorted(min(max(place, 0), 1) for place in ends)
    shape = f'<rect x="{start:.1%}" width="{max(end - start, 0.01):.1%}" height="100%" rx="2"/>'
    classes = "bar" if colour is None else f"bar c{colour}"
    return f'<svg class="{classes}" aria-hidden="true">{shape}</svg>'


def _trend(values: Sequence[float], colour: int | None) -> str:
    logs = [math.log(value) for value in values]
    low, high, step = min(logs), max(logs), 76 / max(len(logs) - 1, 1)
    middle, scale = (low + high) / 2, 16 / max(high - low, _LEAST_SPAN)
    points = [(2 + step * n, 10 - scale * (log - middle)) for n, log in enumerate(logs)]
    line = " ".join([f"{x:.0f},{y:.1f}" for x, y in points])
    end = '<circle cx="{:.0f}" cy="{:.1f}" r="2"/>'.format(*points[-1])
    classes = "trend" if colour is None else f"trend c{colour}"
    shapes = f'<polyline points="{line}"/>{end}'
    return f'<svg class="{classes}" viewBox="0 0 80 20" aria-hidden="true">{shapes}</svg>'


# A table as a file. CSV and JSON hold base units and ratios; Markdown is for people.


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
