"""What bounds each case, and how far is the best entry from that?"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from leaderboard.pages.cases import case_list
from leaderboard.pages.common import charts, commands
from leaderboard.pages.common.charts import Chart, ChartLine
from leaderboard.pages.common.measures import BANDWIDTH, FLOPS, TIME, Measure
from leaderboard.pages.common.ranks import best_on
from leaderboard.pages.common.scope import Scope, read_scope
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.bounds import Bound, bound_of, measured_ceilings
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.types import BoardCase, RankedEntry, Ranking
from leaderboard.web import cells, formats
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Mark, Table
from zoo.ceilings import Ceilings
from zoo.errors import excerpt, some_of

_POINTS_DRAWN = 600
# How far an axis reaches past its outermost point or corner.
_MARGIN = 3
_PAST_IT = Mark(
    "beats it", "warn", "Its data may stay in a cache, or the case's formula be too high"
)


class _CaseBound(NamedTuple):
    case: BoardCase
    bound: Bound | None
    entry: RankedEntry
    time_s: float

    @property
    def least_time_s(self) -> float | None:
        return self.bound.time_s if self.bound else None

    @property
    def distance(self) -> float | None:
        return ratio(self.time_s, self.least_time_s)

    @property
    def intensity(self) -> float | None:
        return ratio(self.case.flops_per_call, self.case.bytes_per_call)

    @property
    def lacks(self) -> str | None:
        """What it would take to know the bound."""
        formulas = {"traffic": self.case.bytes_per_call, "operations": self.case.flops_per_call}
        if missing := [name for name, value in formulas.items() if value is None]:
            return f"a formula for its {' and '.join(missing)}"
        return None if self.bound else f"a measured ceiling for {self.case.dtype}"


@page
def roofline(request: HttpRequest) -> HttpResponse:
    scope = read_scope(request)
    if scope.board is None:
        return case_list(scope)
    ranking, ceilings = rank(scope.board, branch=scope.branch), measured_ceilings(scope.board)
    cases = [*ranking.board_cases, *ranking.optional, *ranking.waiting]
    has_formulas = any(case.bytes_per_call or case.flops_per_call for case in cases)
    can_tell = has_formulas and scope.measure is TIME
    rows = _rows(scope, ranking, cases, ceilings) if ceilings and can_tell else []
    rows.sort(key=lambda row: -(row.distance or 0))
    timed = {row.case.id for row in rows}
    context = {
        "scope": scope,
        "has_formulas": has_formulas,
        "unknown_count": sum(row.bound is None for row in rows),
        "untimed": some_of([case.title for case in cases if case.id not in timed]),
        "ceilings": ceilings,
        "command": commands.run(scope.kernel.name, device=scope.board.device.kind),
        "bounds": _table(scope, rows),
    }
    if ceilings:
        drawn = (draw(scope, rows, ceilings) for draw in (_roofline, _by_size))
        context["charts"] = list(filter(None, drawn))
    if limits := [row.bound.limit for row in rows if row.bound]:
        context |= {
            "limits": Counter(limits).most_common(),
            "typical": median(row.distance or 0 for row in rows if row.bound),
            "farthest": rows[0] if len(limits) > 1 else None,
            "farthest_case": scope.case_cell(rows[0].case),
        }
    return respond(request, "pages/roofline.html", context)


def _rows(
    scope: Scope, ranking: Ranking, cases: Sequence[BoardCase], ceilings: Ceilings
) -> list[_CaseBound]:
    rows = []
    for case in cases:
        bound = bound_of(ceilings, case.dtype, case.bytes_per_call, case.flops_per_call)
        time_s, entry = best_on(scope, ranking, case)
        if time_s and entry:
            rows.append(_CaseBound(case, bound, entry, time_s))
    return rows


def _choose(
    rows: Sequence[_CaseBound], fits: Callable[[_CaseBound], object], why_not: str
) -> tuple[list[_CaseBound], str]:
    """The rows that a chart draws, and what its caption says of the others."""
    fitting, others = [r for r in rows if fits(r)], [r.case.title for r in rows if not fits(r)]
    step = len(fitting) // _POINTS_DRAWN + 1
    left_out = f" Left out, {why_not}: {some_of(others)}." if others else ""
    return fitting[::step], left_out + f" One case in {step} is drawn." * (step > 1)


def _roofline(scope: Scope, rows: Sequence[_CaseBound], ceilings: Ceilings) -> Chart | None:
    why_not = "with no known bound or no operations"
    drawn, left_out = _choose(rows, lambda row: row.bound and row.intensity, why_not)
    if not drawn:
        return None
    dtypes = dict.fromkeys(row.bound.dtype for row in drawn if row.bound)
    tops = {dtype: ceilings.matmul_flops_per_s[dtype] for dtype in dtypes}
    roofs = {f"{dtype} {FLOPS.show(top)}": top for dtype, top in tops.items()}
    data = _plot(scope, drawn, FLOPS, ceilings.copy_bytes_per_s, roofs)
    caption = f"Each case's best entry. The line is the limit.{left_out}"
    return Chart("roofline", "Roofline", caption, data | {"axis": "Operations a byte"})


def _by_size(scope: Scope, rows: Sequence[_CaseBound], ceilings: Ceilings) -> Chart | None:
    drawn, left_out = _choose(rows, lambda row: row.case.bytes_per_call, "with no known traffic")
    if not drawn:
        return None
    roofs = {f"copy {BANDWIDTH.show(ceilings.copy_bytes_per_s)}": ceilings.copy_bytes_per_s}
    data = _plot(scope, drawn, BANDWIDTH, 1 / ceilings.launch_s, roofs)
    caption = f"The line is a copy of that size, with its launch.{left_out}"
    sizes = [(1000.0**power, f" {prefix}B") for power, prefix in enumerate(("", *"KMGT"))]
    return Chart("sizes", "Bandwidth by size", caption, data | {"axis": "Traffic", "x_unit": sizes})


def _plot(
    scope: Scope,
    rows: Sequence[_CaseBound],
    measure: Measure,
    slope: float,
    roofs: dict[str, float],
) -> dict[str, Any]:
    """Each roof rises with the slope until it is flat, at the height that its name gives."""

    def place(row: _CaseBound) -> float | None:
        return row.intensity if measure is FLOPS else row.case.bytes_per_call

    points = defaultdict(list)
    for row in rows:
        case = row.case
        work = case.flops_per_call if measure is FLOPS else case.bytes_per_call
        if rate := ratio(work, row.time_s):
            hint = [excerpt(case.title, 60), measure.show(rate)]
            if row.bound:
                hint.append(f"{formats.factor(row.distance or 0)} its {row.bound.limit} bound")
            point = {"x": place(row), "y": rate, "hint": hint, "href": scope.case_cell(case).href}
            points[row.entry.implementation].append(point)
    series = [ChartLine(name=n, colour=scope.colour(n), points=own) for n, own in points.items()]
    corners = [*(place(row) or 1 for row in rows), *(top / slope for top in roofs.values())]
    low, high = min(corners) / _MARGIN, max(corners) * _MARGIN
    lines = [
        {"text": text, "points": [(low, low * slope), (top / slope, top), (high, top)]}
        for text, top in roofs.items()
    ]
    return charts.lines(series, measure.show, "", None) | {"joined": False, "roofs": lines}


def _table(scope: Scope, rows: Sequence[_CaseBound]) -> Table[_CaseBound]:
    def distance(row: _CaseBound) -> Cell:
        is_past = row.time_s < (row.least_time_s or 0)
        return Cell(row.distance, css="strong", marks=[_PAST_IT] * is_past)

    def limit(row: _CaseBound) -> Cell:
        if row.bound is None:
            return Cell(None, "unknown", css="quiet")
        is_other = row.bound.limit == "arithmetic" and row.bound.dtype != row.case.dtype
        hint = f"No library here has a matrix product in {row.case.dtype}"
        return Cell(row.bound.limit, marks=[Mark(f"as {row.bound.dtype}", hint=hint)] * is_other)

    columns: list[Column[_CaseBound]] = [
        Column("case", "Case", lambda row: scope.case_cell(row.case), css="name"),
        Column("bound", "Bound by", limit),
        Column("distance", "From the bound", distance, formats.factor, hint="Best time over least"),
        Column("time_s", "Best time", lambda row: row.time_s, TIME.show),
        Column("least_time_s", "Least time", lambda row: row.least_time_s, TIME.show),
        Column(
            "implementation", "Best entry", lambda r: scope.entry_cell(r.entry), css="name short"
        ),
        Column(
            "intensity", "Operations a byte", lambda r: r.intensity, formats.number, css="minor"
        ),
        Column("lacks", "Lacks", lambda row: row.lacks, css="prose"),
    ]
    caption = "Farthest first. The least time is the longest of a launch, the copy and the product."
    shown = [*columns[:2], *cells.hide_empty(columns[2:], rows)]
    return Table("bounds", "Bounds", shown, rows, caption=caption)
