"""What the address asks of a table: its order, its page, or a file."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from leaderboard.web import query
from leaderboard.web.tables import markup
from leaderboard.web.tables.exports import FORMATS
from leaderboard.web.tables.model import Table, Value
from zoo.errors import InputError, excerpt
from zoo.text import natural_key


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
        return f"{query.changed(request, {page_name: str(number)})}#{table.name}"

    can_sort = table.sortable and len(table.items) > 1
    return {
        "table": table,
        "header": markup.header(columns, order, sort_link if can_sort else None),
        "body": markup.body(columns, list(page)),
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
