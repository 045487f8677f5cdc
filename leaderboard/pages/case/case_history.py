"""A case's runs over time, as a chart and as a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from django.conf import settings
from django.utils.module_loading import import_string

from leaderboard.pages.common.charts import Chart, ChartLine
from leaderboard.pages.common.history_chart import HistoryAxis
from leaderboard.pages.common.scope import Scope
from leaderboard.series.points import Point
from leaderboard.web import cells, formats
from leaderboard.web.tables.model import Cell, Column, Mark, Table

_LINES_DRAWN = 60
_ALERTS_LISTED = 5


class EntryName(NamedTuple):
    label: str
    implementation: str
    account: str


@dataclass(frozen=True)
class AlertMark:
    submission_id: int
    text: str
    url: str
    state: str


def read_marks(board_id: int, case_id: int) -> Sequence[AlertMark]:
    marks: Sequence[AlertMark] = import_string(settings.ZOO_CHART_MARKS)(board_id, case_id)
    return marks


def history_chart(
    scope: Scope,
    points: Sequence[Point],
    names: Mapping[int, EntryName],
    marks: Sequence[AlertMark],
) -> Chart | None:
    plotted: dict[int, list[Any]] = defaultdict(list)
    axis = HistoryAxis(scope, points)
    for point in points:
        # A wrong answer's time and a time of zero would only stretch the axis.
        if (value := point.value) and value > 0 and point.status != "failed":
            remark = _remark(scope, point) if scope.branch or not point.counts else ""
            plotted[point.entry_id].append(axis.plot(point, remark))
    if not plotted:
        return None
    latest_first = dict.fromkeys(p.entry_id for p in reversed(points) if p.entry_id in plotted)
    drawn = set(islice(latest_first, _LINES_DRAWN))
    lines = [
        ChartLine(
            name=name.label, colour=scope.colour(name.implementation), points=plotted[entry_id]
        )
        for entry_id, name in names.items()
        if entry_id in drawn
    ]
    data = {
        **axis.chart_data(lines),
        "marks": [
            {
                "time": axis.places[mark.submission_id],
                "submission": mark.submission_id,
                "text": mark.text,
                "open": mark.state == "open",
            }
            for mark in marks
            if mark.submission_id in axis.places
        ],
    }
    caption = axis.caption
    if len(drawn) < len(plotted):
        caption += f" The {len(drawn)} latest entries are drawn; the table has all."
    return Chart("history", "History", caption, data)


def history_table(
    scope: Scope,
    points: Sequence[Point],
    names: Mapping[int, EntryName],
    marks: Sequence[AlertMark],
) -> Table[Point]:
    alerts = {mark.submission_id: mark for mark in marks}

    def implementation(point: Point) -> Cell:
        name = names[point.entry_id]
        branch = [Mark("branch", "info")] if _is_on_branch(scope, point) else []
        return Cell(name.label, colour=scope.colour(name.implementation), marks=branch)

    def alert(point: Point) -> Cell | None:
        mark = alerts.get(point.submission_id)
        return Cell(mark.text, href=mark.url) if mark else None

    columns: list[Column[Point]] = [
        Column("submission", "Run", lambda p: cells.submission_cell(p.submission_id), css="tight"),
        Column("ran_at", "Ran (UTC)", lambda p: p.ran_at),
        Column("implementation", "Implementation", implementation, css="name short"),
        Column(scope.measure.key, scope.measure.title, lambda p: p.value, scope.measure.show),
        Column("noise", "Noise", lambda p: p.noise, formats.percent),
        Column("status", "Status", lambda p: cells.status_cell(p.status, p.held)),
        Column("commit", "Commit", lambda p: cells.commit_link(p.commit_id, p.dirty), css="mono"),
        Column("branch", "Branch", lambda p: p.branch, only="export"),
        Column("alert", "Alert", alert, only=None if alerts else "export"),
    ]
    return Table("runs", "History as a table", columns, points[::-1], page_size=25)


def latest_alerts(
    points: Sequence[Point], names: Mapping[int, EntryName], marks: Sequence[AlertMark]
) -> list[tuple[str, AlertMark]]:
    """Each with its entry's label, newest first."""
    by_run = {mark.submission_id: mark for mark in marks}
    marked = [point for point in reversed(points) if point.submission_id in by_run]
    return [(names[p.entry_id].label, by_run[p.submission_id]) for p in marked[:_ALERTS_LISTED]]


def _remark(scope: Scope, point: Point) -> str:
    if not point.counts:
        return f"Does not count: {point.reason[:80]}"
    return f"On the branch {point.branch[:80]}" if _is_on_branch(scope, point) else ""


def _is_on_branch(scope: Scope, point: Point) -> bool:
    return bool(scope.branch) and point.branch == scope.branch
