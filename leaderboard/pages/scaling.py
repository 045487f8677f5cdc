"""How do time and throughput grow with size, and how do they differ between devices?"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from django.http import HttpRequest, HttpResponse

from leaderboard.models.versions import CaseSummary
from leaderboard.pages.cases import case_list
from leaderboard.pages.common import charts
from leaderboard.pages.common.charts import Chart, ChartLine
from leaderboard.pages.common.colours import PALETTE_SIZE
from leaderboard.pages.common.measures import BANDWIDTH, FLOPS, TIME, Measure, peak_of
from leaderboard.pages.common.scope import Scope, read_scope
from leaderboard.pages.common.shapes import Shape, as_number, load_shapes
from leaderboard.pages.implementation import places_of
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.types import BoardCase, Ranking
from leaderboard.web import formats, query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Table
from zoo.errors import excerpt, some_of
from zoo.results import Scalar

# Of sweeps, and of implementations.
_OFFERED = 200

# The search takes cases times dimensions squared.
_MAX_DIMENSIONS = 24
_ALL = "all"
_WORD_AND_NUMBER = re.compile(r"([A-Za-z]*)[._-]?([0-9]+)")

# More lines or points than these cannot be told apart.
_SERIES_ON_A_PAGE, _POINTS_IN_A_CHART = 12, 600
_SIZES_PER_S = Measure("size_per_s", "Throughput", lambda rate: f"{formats.items(rate)}/s")


@dataclass(frozen=True)
class Sweep:
    # Names the sweep in an address: its dimension and its first case.
    key: str
    dimension: str
    # By case id, smallest first.
    sizes: Mapping[int, float]

    @property
    def is_scatter(self) -> bool:
        """Whether the cases differ in more than size, so that no line may join them."""
        return self.key == _ALL


@dataclass(frozen=True)
class Series:
    """An entry, or one entry's device."""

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

        winners = {case.id: self.best(series, case) for case in self.cases if series[1:]}

        def cell(own: Series, case: BoardCase) -> Cell:
            return Cell(
                self.value(measure, own, case), css="strong" * (winners.get(case.id) is own)
            )

        columns: list[Column[BoardCase]] = [
            Column("case", "Case", self.scope.case_cell, css="name"),
            *(
                Column(
                    each.name,
                    each.name,
                    partial(cell, each),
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
            case.title
            for case in self.cases
            if any(
                self.value(self.scope.measure, each, case) and not self.value(measure, each, case)
                for each in series
            )
        ]

    def _points(
        self, measure: Measure, series: Series, cases: Sequence[BoardCase]
    ) -> list[dict[str, Any]]:
        return [
            {
                "x": self.size(case),
                "y": value,
                "hint": [measure.show(value), excerpt(case.title, 60)],
                "href": self.scope.link("case", case=case.name, **series.board),
            }
            for case in cases
            if (value := self.value(measure, series, case)) and value > 0
        ]


@page
def scaling(request: HttpRequest) -> HttpResponse:
    scope = read_scope(request)
    if scope.board is None:
        return case_list(scope)
    shapes = load_shapes(scope.kernel)
    ranking = rank(scope.board, branch=scope.branch)
    cases = {case.id: case for case in (*ranking.board_cases, *ranking.waiting, *ranking.optional)}
    measured = {pk for entry in ranking.entries for pk, cell in entry.cells.items() if cell.value}
    # Sweeps are the kernel's, so that one keeps its name from device to device.
    sweeps = find_sweeps({pk: shape for pk, shape in shapes.items() if pk in cases})
    sweeps.sort(key=lambda sweep: len(measured.intersection(sweep.sizes)) < 2)
    key = query.choice(request, "sweep", [sweep.key for sweep in sweeps])
    sweep = next((sweep for sweep in sweeps if key in (None, sweep.key)), None)
    plot = Plot(scope, sweep, [cases[pk] for pk in sweep.sizes] if sweep else ranking.cases)
    offered = [*sweeps[:_OFFERED], *(s for s in sweeps[_OFFERED:] if s is sweep)]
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
    like = excerpt(cases[first].title, 48)
    return f"{excerpt(sweep.dimension, 40)} from {span}: {len(sweep.sizes)} cases like {like}"


def _by_size(plot: Plot, ranking: Ranking) -> dict[str, Any]:
    names = plot.scope.names(ranking.entries)
    series = [
        Series(names[entry.entry_id].label, names[entry.entry_id].colour, entry.cells, {})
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


def _across_devices(plot: Plot, ranking: Ranking) -> dict[str, Any]:
    scope, names = plot.scope, plot.scope.names(ranking.entries).values()
    labels = [name.label for name in names]
    label = query.choice(scope.request, "implementation", labels)
    if not (entry := next((name for name in names if label in (None, name.label)), None)):
        return {}
    found = places_of(scope, entry.implementation, entry.account, ranking)
    series = [
        # From the palette's far end, which implementations reach last.
        Series(
            scope.title_of(other.board),
            (-1 - index) % PALETTE_SIZE,
            ranked.cells,
            {"timing": None, **scope.naming(other.board)},
        )
        for index, (other, ranked, _) in enumerate(found)
    ]
    title = f"{excerpt(entry.label, 60)} across devices"
    measures = plot.measures(series) if plot.sweep and len(series) > 1 else []
    drawn = [plot.chart("devices", measure, series) for measure in measures]
    return {
        "implementations": list(dict.fromkeys([*labels[:_OFFERED], entry.label])),
        "implementation": entry.label,
        "device_count": len(series),
        "device_charts": [chart for chart in drawn if chart.data["series"]],
        "devices": plot.table("devices", title, scope.measure, series),
    }


# Finding the groups of cases that differ in one dimension or axis alone.


def find_sweeps(shapes: Mapping[int, Shape]) -> list[Sweep]:
    """Those with the most cases first, and among them the widest. All cases by their input size
    come after the curves, but before mere pairs.
    """
    values = {pk: shape.values or _named_sizes(shape.name) for pk, shape in shapes.items()}
    kinds = {pk: _kind(shape) for pk, shape in shapes.items()}
    sweeps = []
    for names in _dimensions(values):
        groups: dict[Hashable, dict[float, int]] = defaultdict(dict)
        for pk, own in values.items():
            if names[0] in own and (size := as_number(own[names[0]])) is not None:
                rest = frozenset(item for item in own.items() if item[0] not in names)
                groups[kinds[pk], rest].setdefault(size, pk)
        for group in (group for group in groups.values() if len(group) > 1):
            sizes = {pk: size for size, pk in sorted(group.items())}
            key = f"{names[0]}:{shapes[next(iter(sizes))].name}"
            sweeps.append(Sweep(key, " = ".join(names), sizes))
    sweeps.sort(key=lambda sweep: (-len(sweep.sizes), -_span(sweep)))
    position = sum(len(sweep.sizes) > 2 for sweep in sweeps)
    return [*sweeps[:position], *_by_input_size(shapes), *sweeps[position:]]


def _by_input_size(shapes: Mapping[int, Shape]) -> Iterator[Sweep]:
    totals = [
        (sum(math.prod(tensor["shape"]) for tensor in shape.tensors.values()), pk)
        for pk, shape in shapes.items()
    ]
    sizes = {pk: total for total, pk in sorted(totals) if total}
    if len(set(sizes.values())) > 1:
        yield Sweep(_ALL, "input elements", sizes)


def _dimensions(values: Mapping[int, Mapping[str, Scalar]]) -> Iterator[list[str]]:
    """Names that are equal in every case are one dimension, as are boxes[1] and scores[2]."""
    columns: dict[str, list[tuple[int, Scalar]]] = defaultdict(list)
    for pk, own in values.items():
        for name, value in own.items():
            columns[name].append((pk, value))
    alike: dict[Hashable, list[str]] = defaultdict(list)
    for name, column in columns.items():
        if len({value for _, value in column}) > 1:
            alike[tuple(column)].append(name)
    yield from list(alike.values())[:_MAX_DIMENSIONS]


def _kind(shape: Shape) -> str:
    """What must be the same throughout a sweep, besides the other values."""
    if shape.tensors:
        return json.dumps(
            [
                (name, t["dtype"], {k: v for k, v in t["data"].items() if k != "seed"})
                for name, t in shape.tensors.items()
            ],
            sort_keys=True,
        )
    if not shape.values:
        return re.sub("[0-9]+", "#", shape.name)
    # nvbench names the benchmark only in the label, before the axes.
    heads = [f" {shape.label}".partition(f" {axis}=") for axis in shape.values]
    return min((head for head, found, _ in heads if found), key=len, default="")


def _named_sizes(name: str) -> dict[str, Scalar]:
    """For a case with neither shapes nor axes: n1024_k16 has n and k."""
    sizes: dict[str, Scalar] = {}
    for word, digits in _WORD_AND_NUMBER.findall(name[:200]):
        # The 16 of f16 is a type.
        is_type = word.lower() in ("f", "fp", "bf", "float", "i", "u", "int", "uint")
        is_type = is_type and digits in ("8", "16", "32", "64")
        key = word if 0 < len(word) <= 4 else "size"
        key = f"{key} {len(sizes) + 1}" if key in sizes else key
        sizes[key] = f"{word}{digits}" if is_type else int(digits)
    return sizes


def _span(sweep: Sweep) -> float:
    return max(sweep.sizes.values()) / max(min(sweep.sizes.values()), 1)
