"""A table's rows as HTML. Joining strings is some fifty times faster than a template per cell."""

import html
import re
from collections.abc import Callable, Sequence
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from leaderboard.web.tables.model import Cell, Column, Mark

# Text longer than this may be cut by the style sheet, so it is repeated as a tooltip.
_ALWAYS_FITS = 24
_GAP = '<span class="none">–</span>'
_has_markup = re.compile("[&<>\"']").search


def header(
    columns: Sequence[Column[Any]], order: str, sort_link: Callable[[str], str] | None
) -> SafeString:
    """`order` is the key that the rows are sorted by, after a minus if they descend."""
    cells = []
    for column in columns:
        label = _dot(column.colour) + _escape(column.title)
        if sort_link and column.title:
            target = sort_link(f"-{column.key}" if order == column.key else column.key)
            label = f'<a href="{_escape(target)}" rel="nofollow">{label}</a>'
        direction = {column.key: "ascending", f"-{column.key}": "descending"}.get(order, "")
        attributes = _attribute("class", _classes(column)) + _attribute("title", column.hint)
        attributes += _attribute("aria-sort", direction)
        cells.append(f'<th scope="col"{attributes}><span>{label}</span></th>')
    return mark_safe("".join(cells))


def body(columns: Sequence[Column[Any]], items: Sequence[Any]) -> SafeString:
    styled = [(column, _classes(column)) for column in columns]
    rows = (
        "".join([_cell(column, css, column.cell(item)) for column, css in styled]) for item in items
    )
    return mark_safe("".join(f"<tr>{row}</tr>\n" for row in rows))


def pill(mark: Mark) -> SafeString:
    title = _attribute("title", mark.hint)
    return mark_safe(f'<span class="pill {mark.tone}"{title}>{_escape(mark.text)}</span>')


def _cell(column: Column[Any], css: str, cell: Cell) -> str:
    text = column.text(cell)
    content = _escape(text) or (_GAP if column.title and "prose" not in css else "")
    if cell.bar is not None:
        content = _bar(cell.bar, cell.colour)
    elif cell.tone:
        content = pill(Mark(text, cell.tone))
    if cell.href:
        content = f'<a href="{_escape(cell.href)}">{content}</a>'
    is_name = "name" in css or "short" in css
    if is_name:
        content = f'<span class="clip">{content}</span>'
    if cell.bar is None and cell.colour is not None:
        content = _dot(cell.colour) + content
    for mark in cell.marks:
        content += f" {pill(mark)}"
    if cell.note:
        content += f"<small>{_escape(cell.note)}</small>"
    hint = cell.hint or (text if is_name and len(text) > _ALWAYS_FITS else "")
    classes = f"{css} {cell.css}".strip()
    return f"<td{_attribute('class', classes)}{_attribute('title', hint)}>{content}</td>"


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
