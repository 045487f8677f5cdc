"""How do time and throughput grow with size, and how do they differ between devices?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse

from leaderboard.pages import charts, formats, query
from leaderboard.pages.charts import Chart, Line
from leaderboard.pages.colours import PALETTE_SIZE
from leaderboard.pages.devices import standings_of
from leaderboard.pages.measures import BANDWIDTH, FLOPS, TIME, Measure, peak_of
from leaderboard.pages.responses import page, respond
from leaderboard.pages.scope import Scope, read_scope, standing_labels
from leaderboard.pages.shapes import load_shapes
from leaderboard.pages.sweeps import Sweep, find_sweeps
from leaderboard.pages.tables.model import Cell, Column, Table
from leaderboard.pages.views.cases import case_list
from leaderboard.rankings import types
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.types import BoardCase, Ranking
from zoo.errors import excerpt

_SWEEPS_OFFERED = 200
# Operations a byte. Above about this, arithmetic limits a kernel before memory does.
_COMPUTE_BOUND = 10
_SIZES_PER_S = Measure("size_per_s", "Throughput", lambda rate: f"{formats.items(rate)}/s")


@dataclass(frozen=True)
class _Series:
    name: str
    colour: int
    cells: Mapping[int, types.Cell]
    # The arguments of an address that name its board.
    board: Mapping[str, str | None]


@dataclass(frozen=True)
class _Plot:
    scope: Scope
    sweep: Sweep | None
    cases: Sequence[BoardCase]

    def value(self, measure: Measure, series: _Series, case: BoardCase) -> float | None:
        cell = series.cells.get(case.id)
        if cell is None or measure is self.scope.measure:
            return cell and cell.value
        if measure is BANDWIDTH:
            return cell.bytes_per_s
        return ratio(case.flops_per_call if measure is FLOPS else self.size(case), cell.value)

    def size(self, case: BoardCase) -> float | None:
        return self.sweep and self.sweep.sizes[case.id]

    def measures(self, series: Sequence[_Series]) -> list[Measure]:
        """What the board ranks by, and beside a time the throughput that suits the cases."""
        if self.scope.measure is not TIME:
            return [self.scope.measure]

        def known(rate: Measure) -> int:
            return sum(bool(self.value(rate, s, case)) for s in series for case in self.cases)

        largest = self.cases[-1]
        intensity = ratio(largest.flops_per_call, largest.bytes_per_call) or 0
        rates = (FLOPS, BANDWIDTH) if intensity > _COMPUTE_BOUND else (BANDWIDTH, FLOPS)
        return [TIME, next((rate for rate in rates if known(rate) > len(series)), _SIZES_PER_S)]

    def chart(
        self, name: str, measure: Measure, series: Sequence[_Series], peak: float | None = None
    ) -> Chart:
        axis = self.sweep.dimension if self.sweep else ""
        lines = [
            Line(name=each.name, colour=each.colour, points=points)
            for each in series
            if (points := self._points(measure, each))
        ]
        data = charts.lines(lines, measure.show, axis, peak)
        data["joined"] = not (self.sweep and self.sweep.is_scatter)
        caption = f"{measure.direction.capitalize()}."
        if measure is _SIZES_PER_S:
            caption = f"{excerpt(axis, 40)} over the time; higher is better."
        return Chart(f"{name}-{measure.key}", measure.title, caption, data)

    def table(
        self, name: str, title: str, measure: Measure, series: Sequence[_Series]
    ) -> Table[BoardCase]:
        columns: list[Column[BoardCase]] = [
            Column("case", "Case", self.scope.case_cell, css="name"),
            *(
                Column(
                    each.name,
                    each.name,
                    partial(self._cell, measure, each, series),
                    measure.show,
                    colour=each.colour,
                    reserved=False,
                )
                for each in series
            ),
        ]
        if self.sweep:
            columns.insert(1, Column("size", self.sweep.dimension, self.size, formats.number))
        return Table(name, title, columns, self.cases, css="pinned")

    def best(self, series: Sequence[_Series], case: BoardCase) -> _Series | None:
        measure = self.scope.measure
        offers = [(value, s) for s in series if (value := self.value(measure, s, case))]
        return min(offers, key=lambda offer: measure.cost(offer[0]))[1] if offers else None

    def _cell(
        self, measure: Measure, own: _Series, series: Sequence[_Series], case: BoardCase
    ) -> Cell:
        is_best = len(series) > 1 and self.best(series, case) is own
        return Cell(self.value(measure, own, case), css="strong" if is_best else "")

    def _points(self, measure: Measure, series: _Series) -> list[dict[str, Any]]:
        return [
            {
                "x": self.size(case),
                "y": value,
                "hint": [measure.show(value), excerpt(case.label or case.name, 60)],
                "href": self.scope.link("case", case=case.name, **series.board),
            }
            for case in self.cases
            if (value := self.value(measure, series, case)) and value > 0
        ]


@page
def scaling(request: HttpRequest) -> HttpResponse:
    scope = read_scope(request)
    if scope.board is None:
        return case_list(scope)
    shapes = load_shapes(scope.kernel)
    ranking = rank(scope.board, branch=scope.branch)
    cases = {case.id: case for case in (*ranking.board_cases, *ranking.waiting)}
    measured = {pk for entry in ranking.entries for pk, cell in entry.cells.items() if cell.value}
    # Sweeps are the kernel's, so that one keeps its name from device to device.
    sweeps = find_sweeps({pk: shape for pk, shape in shapes.items() if pk in cases})
    sweeps.sort(key=lambda sweep: len(measured.intersection(sweep.sizes)) < 2)
    key = query.choice(request, "sweep", [sweep.key for sweep in sweeps])
    sweep = next((sweep for sweep in sweeps if key in (None, sweep.key)), None)
    plot = _Plot(scope, sweep, [cases[pk] for pk in sweep.sizes] if sweep else ranking.cases)
    offered = [*sweeps[:_SWEEPS_OFFERED], *(s for s in sweeps[_SWEEPS_OFFERED:] if s is sweep)]
    context = {
        "scope": scope,
        "sweep": sweep,
        "sweeps": [(each.key, _describe(each, cases)) for each in offered],
        **(_by_size(plot, ranking) if sweep else {}),
        **_across_devices(plot, ranking),
    }
    return respond(request, "pages/scaling.html", context)


def _describe(sweep: Sweep, cases: Mapping[int, BoardCase]) -> str:
    (first, low), *_, (_, high) = sweep.sizes.items()
    span = f"{formats.number(low)} to {formats.number(high)}"
    if sweep.is_scatter:
        return f"all {len(sweep.sizes)} cases, by {sweep.dimension}"
    like = excerpt(cases[first].label or cases[first].name, 48)
    return f"{excerpt(sweep.dimension, 40)} from {span}: {len(sweep.sizes)} cases like {like}"


def _by_size(plot: _Plot, ranking: Ranking) -> dict[str, Any]:
    labels, scope = standing_labels(ranking.entries), plot.scope
    series = [
        _Series(labels[entry.entry_id], scope.colour(entry.implementation), entry.cells, {})
        for entry in ranking.entries
        if not entry.failed_cases
    ]
    winners = [(best, case) for case in plot.cases if (best := plot.best(series, case))]
    if not winners:
        return {}
    measures = plot.measures(series)
    title = "{} as a table".format
    tables = {m.key: plot.table(m.key, title(m.title), m, series) for m in measures}
    (first, smallest), (last, largest) = winners[0], winners[-1]
    return {
        **tables,
        "plots": [
            (plot.chart("size", m, series, peak_of(ranking.board.device, m)), tables[m.key])
            for m in measures
        ],
        "first": first,
        "last": last,
        "always": all(best is first for best, _ in winners),
        "smallest": plot.size(smallest),
        "largest": plot.size(largest),
    }


def _across_devices(plot: _Plot, ranking: Ranking) -> dict[str, Any]:
    scope, labels = plot.scope, standing_labels(ranking.entries)
    label = query.choice(scope.request, "implementation", list(labels.values()))
    entry = next((e for e in ranking.entries if label in (None, labels[e.entry_id])), None)
    if entry is None:
        return {}
    found = standings_of(scope, entry.implementation, entry.account)
    series = [
        # From the palette's far end, which implementations reach last.
        _Series(
            scope.title_of(other.board),
            (-1 - index) % PALETTE_SIZE,
            standing.cells,
            {"timing": None, **scope.naming(other.board)},
        )
        for index, (other, standing) in enumerate(found)
    ]
    title = f"{excerpt(labels[entry.entry_id], 60)} across devices"
    measures = plot.measures(series) if plot.sweep and len(series) > 1 else []
    drawn = [plot.chart("devices", measure, series) for measure in measures]
    return {
        "implementations": list(labels.values()),
        "implementation": labels[entry.entry_id],
        "device_count": len(series),
        "device_charts": [chart for chart in drawn if chart.data["series"]],
        "devices": plot.table("devices", title, scope.measure, series),
    }
