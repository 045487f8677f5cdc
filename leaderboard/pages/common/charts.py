"""Data for the charts that static/js/charts draws."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import orjson
from django.utils.html import json_script
from django.utils.safestring import SafeString, mark_safe

from leaderboard.web.names import shorten_apart

Show = Callable[[float], str]
_LEGEND_WIDTH = 40


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    data: Mapping[str, Any]

    @property
    def legend(self) -> list[tuple[Any, str]]:
        """Each line, with its name as the legend shows it."""
        series = self.data.get("series", ())
        short = shorten_apart((line["name"] for line in series), _LEGEND_WIDTH)
        return [(line, short[line["name"]]) for line in series]


class ChartRow(TypedDict):
    """What a bar and a box have in common."""

    name: str
    colour: int
    href: str
    hint: list[str]


class Bar(ChartRow):
    value: float
    noise: float | None
    text: str


class Box(ChartRow):
    """Offsets from the median, as ratios."""

    box: tuple[float, float]
    dots: list[float]


class ChartLine(TypedDict):
    name: str
    colour: int
    points: Sequence[Any]


def script(data: Mapping[str, Any]) -> SafeString:
    """As the filter json_script, which takes a quarter of the page's time on a long history."""
    try:
        text = orjson.dumps(data).decode()
    except orjson.JSONEncodeError:  # such as an axis value past 64 bits
        return json_script(data)
    # Nothing but a "<" can end a script element or change how it is read.
    inert = text.replace("<", r"\u003C")
    return mark_safe(f'<script type="application/json">{inert}</script>')


def bars(rows: Sequence[Bar], show: Show, peak: float | None = None) -> dict[str, Any]:
    return {"kind": "bars", "rows": rows, "unit": unit_steps(show), "limit": _limit(show, peak)}


def lines(series: Sequence[ChartLine], show: Show, axis: str, peak: float | None) -> dict[str, Any]:
    scales = {"unit": unit_steps(show), "axis": axis, "limit": _limit(show, peak)}
    return {"kind": "lines", "series": series, **scales}


def _limit(show: Show, peak: float | None) -> dict[str, Any] | None:
    return {"value": peak, "text": f"peak {show(peak)}"} if peak else None


def unit_steps(show: Show) -> list[tuple[float, str]]:
    """The sizes at which `show` changes unit, so that axes use the units of the tables."""
    sizes = [float(f"1e{power}") for power in range(-9, 16, 3)]
    found = [(size, re.fullmatch(r"1(?:\.0+)?((?![\d.e]).*)", show(size))) for size in sizes]
    return [(size, match[1]) for size, match in found if match] or [(1.0, "")]
