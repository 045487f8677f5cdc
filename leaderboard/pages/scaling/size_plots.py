"""Results against size, as charts and tables. A series is an entry, or one entry's device."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import itemgetter
from typing import Any

from leaderboard.models.versions import CaseSummary
from leaderboard.pages.common import charts
from leaderboard.pages.common.charts import Chart, ChartLine
from leaderboard.pages.common.measures import BANDWIDTH, FLOPS, TIME, Measure
from leaderboard.pages.common.scope import Scope
from leaderboard.pages.scaling.sweeps import Sweep
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.types import BoardCase
from leaderboard.web import formats
from leaderboard.web.tables.model import Cell, Column, Table
from zoo.errors import excerpt, some_of

# More lines or points than these cannot be told apart.
_SERIES_ON_A_PAGE, _POINTS_IN_A_CHART = 12, 600
_SIZES_PER_S = Measure("size_per_s", "Throughput", lambda rate: f"{formats.items(rate)}/s")


@dataclass(frozen=True)
class Series:
    name: str
    colour: int
    cells: Mapping[int, CaseSummary]
    # The arguments of an address that name its board.
    board: Mapping[str, str | None]


@dataclass(frozen=True)
class Plot:
    scope: Scope
    sweep: Sweep | None
    cases: Sequence[BoardCase]

    def value(self, measure: Measure, series: Series, case: BoardCase) -> float | None:
        cell = series.cells.get(case.id)
        if cell is None or measure is self.scope.measure:
            return cell.value if cell else None
        if measure is BANDWIDTH:
            return cell.bytes_per_s
        return ratio(case.flops_per_call if measure is FLOPS else self.size(case), cell.value)

    def size(self, case: BoardCase) -> float | None:
        return self.sweep.sizes[case.id] if self.sweep else None

    def measures(self, series: Sequence[Series]) -> list[Measure]:
        """What the board ranks by, and beside a time the throughput that suits the cases."""
        if self.scope.measure is not TIME:
            return [self.scope.measure]

        series = self.drawn(series)

        def known(rate: Measure) -> int:
            return sum(bool(self.value(rate, s, case)) for s in series for case in self.cases)

        rates = (FLOPS, BANDWIDTH) if self.cases[-1].is_compute_heavy else (BANDWIDTH, FLOPS)
        return [TIME, next((rate for rate in rates if known(rate) > len(series)), _SIZES_PER_S)]

    def drawn(self, series: Sequence[Series]) -> list[Series]:
        """Those that are best at the smallest and largest size, and the first of the others."""
        if len(series) <= _SERIES_ON_A_PAGE:
            return list(series)
        ends = [self.best(series, case) for case in (*self.cases[:1], *self.cases[-1:])]
        names = list(dict.fromkeys(each.name for each in (*ends, *series) if each))
        return [each for each in series if each.name in names[:_SERIES_ON_A_PAGE]]

    def chart(
        self, name: str, measure: Measure, series: Sequence[Series], peak: float | None = None
    ) -> Chart:
        axis = self.sweep.dimension if self.sweep else ""
        drawn = self.drawn(series)
        # Evenly spread, with the smallest and the largest among them.
        step = math.ceil(len(self.cases) * len(drawn) / _POINTS_IN_A_CHART) or 1
        cases = [*self.cases[:-1:step], *self.cases[-1:]]
        lines = [
            ChartLine(name=each.name, colour=each.colour, points=points)
            for each in drawn
            if (points := self._points(measure, each, cases))
        ]
        data = charts.lines(lines, measure.show, axis, peak)
        data["joined"] = not (self.sweep and self.sweep.is_scatter)
        caption = f"{measure.direction.capitalize()}."
        if measure is _SIZES_PER_S:
            caption = f"{excerpt(axis, 40)} over the time; higher is better."
        if len(drawn) < len(series):
            caption += f" {len(drawn)} of {len(series):,} are drawn; the exports have all."
        if step > 1:
            caption += f" One case in {step} is drawn."
        if lacking := self._lacking(measure, drawn):
            caption += f" Left out, for want of this figure: {some_of(lacking)}."
        return Chart(f"{name}-{measure.key}", measure.title, caption, data)

    def table(
        self, name: str, title: str, measure: Measure, series: Sequence[Series]
    ) -> Table[BoardCase]:
        shown = {each.name for each in self.drawn(series)}

        @cache
        def winner(case_id: int) -> Series | None:
            return self.best(series, by_id[case_id]) if len(series) > 1 else None

        by_id = {case.id: case for case in self.cases}
        columns: list[Column[BoardCase]] = [
            Column("case", "Case", self.scope.case_cell, css="name"),
            *(
                Column(
                    each.name,
                    each.name,
                    partial(self._cell, measure, each, winner),
                    measure.show,
                    colour=each.colour,
                    reserved=False,
                    only=None if each.name in shown else "export",
                )
                for each in series
            ),
        ]
        if self.sweep:
            columns.insert(1, Column("size", self.sweep.dimension, self.size, formats.number))
        return Table(name, title, columns, self.cases, css="pinned")

    def best(self, series: Sequence[Series], case: BoardCase) -> Series | None:
        offers = [(c.value, s) for s in series if (c := s.cells.get(case.id)) and c.value]
        pick = max if self.scope.measure.higher_is_better else min
        return pick(offers, key=itemgetter(0))[1] if offers else None

    def _lacking(self, measure: Measure, series: Sequence[Series]) -> list[str]:
        """The cases that some line has measured, but cannot show in this measure."""
        return [
            case.label or case.name
            for case in self.cases
            if any(
                self.value(self.scope.measure, each, case) and not self.value(measure, each, case)
                for each in series
            )
        ]

    def _cell(
        self, measure: Measure, own: Series, winner: Callable[[int], Series | None], case: BoardCase
    ) -> Cell:
        is_best = winner(case.id) is own
        return Cell(self.value(measure, own, case), css="strong" if is_best else "")

    def _points(
        self, measure: Measure, series: Series, cases: Sequence[BoardCase]
    ) -> list[dict[str, Any]]:
        return [
            {
                "x": self.size(case),
                "y": value,
                "hint": [measure.show(value), excerpt(case.label or case.name, 60)],
                "href": self.scope.link("case", case=case.name, **series.board),
            }
            for case in cases
            if (value := self.value(measure, series, case)) and value > 0
        ]
