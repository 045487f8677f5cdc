"""A table's rows as HTML. Joining strings is some fifty times faster than a template per cell."""

import html
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from leaderboard.web.names import shorten_apart
from leaderboard.web.tables.model import Cell, Column, Mark

# The most characters of a name, in a heading and in each kind of column.
_HEADING_WIDTH, _WIDTHS = 36, {"short": 60, "name": 120}
# A trend's height spans at least this ratio, so that noise does not look like a change.
_LEAST_SPAN = math.log(1.25)
_GAP = '<span class="none">–</span>'
_has_markup = re.compile("[&<>\"']").search


def header(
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


def body(columns: Sequence[Column[Any]], items: Sequence[Any]) -> SafeString:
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
