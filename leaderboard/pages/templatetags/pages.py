"""`{% load pages %}`: tables, links and human units."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django import template
from django.utils.html import format_html

from leaderboard.pages.common import charts
from leaderboard.web import formats, links, tables
from leaderboard.web.formats import shorten
from leaderboard.web.tables import Table, format_time
from zoo.paths import program_name
from zoo.units import Hint, short_duration, short_flop_rate, short_value

register = template.Library()
register.simple_tag(links.page, name="link")
register.filter("pill", tables.pill)
register.filter("web_address", links.web_address)
register.filter("chart_script", charts.script)
register.filter("counted", formats.counted)
register.simple_tag(program_name, name="program")


@register.filter
def shortened(name: object, width: int) -> str:
    return shorten(str(name), width)


@register.inclusion_tag("parts/table.html", takes_context=True)
def table(context: template.Context, shown: Table[Any], folded: bool = False) -> dict[str, Any]:
    """`folded` is for the numbers behind a chart."""
    return tables.display(context["request"], shown) | {"folded": folded}


@register.inclusion_tag("parts/exports.html", takes_context=True)
def exports(context: template.Context, offered: Table[Any]) -> dict[str, Any]:
    return {"table": offered, "exports": tables.export_links(context["request"], offered)}


@register.filter
def quantity(value: float | None, hint: str | None = None) -> str:
    return "–" if value is None else short_value(value, Hint(hint) if hint else None)


@register.filter
def when(moment: datetime | None) -> str:
    if moment is None:
        return "–"
    return format_html('<time datetime="{}">{} UTC</time>', moment.isoformat(), format_time(moment))


def _register_unit(name: str, show: Callable[[float], str]) -> None:
    register.filter(name, lambda value: "–" if value is None else show(value))


_register_unit("duration", short_duration)
_register_unit("flop_rate", short_flop_rate)
_register_unit("byte_rate", formats.byte_rate)
_register_unit("share", formats.share)
_register_unit("factor", formats.factor)
_register_unit("change", formats.change)
