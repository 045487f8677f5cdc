"""How do time and throughput grow with size, and how do they differ between devices?"""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from django.http import HttpRequest, HttpResponse

from leaderboard.pages.cases import case_list
from leaderboard.pages.common.colours import PALETTE_SIZE
from leaderboard.pages.common.devices import standings_of
from leaderboard.pages.common.measures import peak_of
from leaderboard.pages.common.scope import ranked_labels, read_scope
from leaderboard.pages.common.shapes import load_shapes
from leaderboard.pages.scaling.size_plots import Plot, Series
from leaderboard.pages.scaling.sweeps import Sweep, find_sweeps
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.types import BoardCase, Ranking
from leaderboard.web import formats, query
from leaderboard.web.responses import page, respond
from zoo.errors import excerpt

# Of sweeps, and of implementations.
_OFFERED = 200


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
    like = excerpt(cases[first].label or cases[first].name, 48)
    return f"{excerpt(sweep.dimension, 40)} from {span}: {len(sweep.sizes)} cases like {like}"


def _by_size(plot: Plot, ranking: Ranking) -> dict[str, Any]:
    labels, scope = ranked_labels(ranking.entries), plot.scope
    series = [
        Series(labels[entry.entry_id], scope.colour(entry.implementation), entry.cells, {})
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
    scope, labels = plot.scope, ranked_labels(ranking.entries)
    label = query.choice(scope.request, "implementation", list(labels.values()))
    entry = next((e for e in ranking.entries if label in (None, labels[e.entry_id])), None)
    if entry is None:
        return {}
    found = standings_of(scope, entry.implementation, entry.account)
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
    title = f"{excerpt(labels[entry.entry_id], 60)} across devices"
    measures = plot.measures(series) if plot.sweep and len(series) > 1 else []
    drawn = [plot.chart("devices", measure, series) for measure in measures]
    return {
        "implementations": list(
            dict.fromkeys([*islice(labels.values(), _OFFERED), labels[entry.entry_id]])
        ),
        "implementation": labels[entry.entry_id],
        "device_count": len(series),
        "device_charts": [chart for chart in drawn if chart.data["series"]],
        "devices": plot.table("devices", title, scope.measure, series),
    }
