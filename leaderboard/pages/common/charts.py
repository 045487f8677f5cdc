"""Data for the charts that static/js/charts draws."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, TypedDict

import orjson
from django.utils.html import json_script
from django.utils.safestring import SafeString, mark_safe

from leaderboard.models import Submission
from leaderboard.models.bulk import fetch
from leaderboard.pages.common.scope import EntryName, Scope
from leaderboard.series.points import Point
from leaderboard.web import links, query
from leaderboard.web.formats import shorten_apart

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


class ChartLine(TypedDict):
    name: str
    colour: int | str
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


def value_axis(show: Show, peak: float | None = None) -> dict[str, Any]:
    limit = {"value": peak, "text": f"peak {show(peak)}"} if peak else None
    return {"unit": unit_steps(show), "limit": limit}


def line(entry: EntryName, points: Sequence[Any]) -> ChartLine:
    return ChartLine(name=entry.label, colour=entry.colour, points=points)


def lines(series: Sequence[ChartLine], show: Show, axis: str, peak: float | None) -> dict[str, Any]:
    return {"kind": "lines", "series": series, "axis": axis, **value_axis(show, peak)}


def unit_steps(show: Show) -> list[tuple[float, str]]:
    """The sizes at which `show` changes unit, so that axes use the units of the tables."""
    sizes = [float(f"1e{power}") for power in range(-9, 16, 3)]
    found = [(size, re.fullmatch(r"1(?:\.0+)?((?![\d.e]).*)", show(size))) for size in sizes]
    return [(size, match[1]) for size, match in found if match] or [(1.0, "")]


# About as many as a chart has room to tell apart. The address can ask for the rest.
RECENT_POINTS = 600
_HEX = re.compile(r"[0-9a-fA-F]{8,}")


class AlertMark(NamedTuple):
    submission_id: int
    text: str
    alert_id: int
    state: str

    @property
    def url(self) -> str:
        return links.alert(self.alert_id)


class HistoryAxis:
    def __init__(self, scope: Scope, points: Sequence[Point]) -> None:
        self._scope, self._points = scope, points
        self._commits = {text: _short(text) for text in {point.commit_id for point in points}}
        self._by_commit = bool(query.choice(scope.request, "by", ["commit"]))
        self._labels: list[str] = []
        # By submission: milliseconds since 1970, or the number of its commit.
        self.places = self._commit_places() if self._by_commit else _times_ms(points)

    def plot(self, point: Point, remark: str) -> tuple[int, float | None, int, str, str]:
        """As static/js/charts/history.js takes it."""
        run, commit = point.submission_id, "" if point.dirty else self._commits[point.commit_id]
        return self.places[run], point.value, run, commit, remark

    @property
    def caption(self) -> str:
        is_moved = any(point.placed_at_us != point.dated_at_us for point in self._points)
        order = "In the order of the commits. " * (is_moved and not self._by_commit)
        return f"{order}Drag to zoom; a point leads to its run."

    def chart_data(self, series: Sequence[ChartLine], marks: Sequence[AlertMark]) -> dict[str, Any]:
        has_commits = any(self._commits)
        return {
            "kind": "history",
            "series": series,
            "unit": unit_steps(self._scope.measure.show),
            "submissions": links.page("submissions"),
            "commit_page": links.page("commit"),
            "has_commits": has_commits or self._by_commit,
            "subjects": self._subjects() if has_commits else {},
            "labels": self._labels or None,
            "marks": [
                {"time": self.places[run], "submission": run, "text": text, "open": state == "open"}
                for run, text, _, state in marks
                if run in self.places
            ],
        }

    def _commit_places(self) -> dict[int, int]:
        """Runs of no commit, or of uncommitted code, get a place of their own."""
        numbers: dict[Hashable, int] = {}
        places = {}
        for point in self._points:
            commit = "" if point.dirty else self._commits[point.commit_id]
            key = commit[:7] if _HEX.fullmatch(commit) else commit or point.dated_at_us
            if key not in numbers:
                numbers[key] = len(numbers)
                self._labels.append(commit[:16] or f"#{point.submission_id}")
            places[point.submission_id] = numbers[key]
        return places

    def _subjects(self) -> dict[str, str]:
        first = min(point.submission_id for point in self._points)
        runs = Submission.objects.active().filter(entry__board=self._scope.board, pk__gte=first)
        described = runs.exclude(commit_subject="")
        rows = fetch(described.values_list("commit_id", "commit_subject", "commit_author"))
        return {
            self._commits[commit]: subject[:80] + f" ({author[:40]})" * bool(author)
            for commit, subject, author in rows
            if commit in self._commits
        }


def _short(commit_id: str) -> str:
    return commit_id[:8] if _HEX.fullmatch(commit_id) else commit_id[:64]


def _times_ms(points: Sequence[Point]) -> dict[int, int]:
    """By submission: where it lies on the axis, which keeps the order of the board.

    A commit's first run lies at the commit's place. A repeat lies as much later as it ran, unless
    that would take it past the next commit; it then joins the run before it.
    """
    by_entry: dict[int, dict[int, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        by_entry[point.entry_id][point.placed_at_us].append(point)
    times_ms = {}
    for places in by_entry.values():
        for (place_us, runs), next_us in zip(places.items(), [*list(places)[1:], inf], strict=True):
            time_us = place_us
            for run in runs:
                if (later_us := place_us + run.dated_at_us - runs[0].dated_at_us) < next_us:
                    time_us = later_us
                times_ms[run.submission_id] = time_us // 1000
    return times_ms
