"""Who is the fastest on this workload, how sure is that, and has it changed?"""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from django.http import HttpRequest, HttpResponse

from leaderboard.models import Board, Case, Device, Document, Result, Submission
from leaderboard.models.versions import CaseSummary
from leaderboard.pages.cases import state_marks
from leaderboard.pages.common import charts, commands, metrics, shapes
from leaderboard.pages.common.charts import RECENT_POINTS, AlertMark, Chart, HistoryAxis
from leaderboard.pages.common.measures import BANDWIDTH, FLOPS, TIME, Measure, peak_of
from leaderboard.pages.common.scope import EntryName, Scope, name_entries, read_scope
from leaderboard.rankings.arithmetic import l2_bytes_of, memory_rate, ratio, share_of_peak
from leaderboard.rankings.bounds import bound_of, measured_ceilings
from leaderboard.rankings.one_case import CaseColumn, read_column
from leaderboard.series import quantiles
from leaderboard.series.points import MAX_POINTS, Point, read_series
from leaderboard.web import cells, formats, links, query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Mark, Table
from zoo.errors import excerpt, some_of
from zoo.metrics import Metric
from zoo.stats.ties import RunSpread, Score, is_tied, learn_spread, score_noise
from zoo.units import short_bytes, short_duration

_Tensor = tuple[str, str, Mapping[str, Any]]
_Names = Mapping[int, EntryName]
_Reader = Callable[["EntryResult"], float | None]

_MAX_BARS = 60
_MIDDLE, _QUARTER = quantiles.STEPS // 2, quantiles.STEPS // 4

_LINES_DRAWN = 60
_ALERTS_LISTED = 5

_ENTRIES_SHOWN, _ENTRIES_ON_REQUEST = 8, 60
# Each entry's figures come from its whole document.
_CASES_READ = 4_000


@dataclass(frozen=True)
class EntryResult:
    """The figures that the board uses, which are None unless `latest` counts."""

    name: EntryName
    latest: Result
    value: float | None
    noise: float | None
    bytes_per_s: float | None
    flops_per_s: float | None
    quantiles_s: Sequence[float]
    # Right here, but wrong on another case, so it is not named the fastest.
    fails_elsewhere: bool
    # Equal for those whose latest runs were one and the same.
    run: Hashable
    # How many runs the figures are the medians of.
    run_count: int
    # Of its bandwidth, what cannot have stayed in the L2 cache.
    memory_bytes_per_s: float | None
    peak_bytes: float | None

    @property
    def contends(self) -> bool:
        return bool(self.value) and not self.fails_elsewhere


@page
def case(request: HttpRequest) -> HttpResponse:
    scope = read_scope(request)
    name, fingerprint = query.required(request, "case"), query.text(request, "fingerprint")
    shown = Case.objects.find(scope.kernel, name, fingerprint)
    definition = shown.definition
    provenance = {k: v for k, v in definition.get("provenance", {}).items() if k != "notes"}
    facts = {**shown.axes, **definition.get("attrs", {}), **definition.get("tunables", {})}
    context = {
        "scope": scope,
        "case": shown,
        "marks": state_marks(shown),
        "shapes": shapes.describe(shapes.shape_of(shown)) if definition else "",
        "command": commands.run(scope.kernel.name, case=shown.name),
        **(_results(scope, scope.board, shown) if scope.board else {}),
        "tensors": _tensors_table(definition),
        "facts": [(name, _plain(value)) for name, value in (facts | provenance).items()],
    }
    return respond(request, "pages/case.html", context)


def _results(scope: Scope, board: Board, shown: Case) -> dict[str, Any]:
    column = read_column(board, shown.pk, scope.branch)
    wants_all = query.choice(scope.request, "runs", ["all"]) or "export" in scope.request.GET
    limit = MAX_POINTS if wants_all else RECENT_POINTS
    found = read_series(board, shown, branch=scope.branch, limit=limit + 1)
    points = found[-limit:]
    # Read last, so that it holds the entry of any upload that lands meanwhile.
    entries = board.entries.order_by("pk").values_list("pk", "implementation", "account__username")
    names = name_entries({pk: (name, account) for pk, name, account in entries}, scope.colours)
    outcomes = _load_outcomes(scope, shown, column, points, names)
    best, second, *_ = [*(outcome for outcome in outcomes if outcome.contends), None, None]
    spread = learn_spread(board.run_offsets())
    order = [None, *(each.name for each in column.cases), None]
    at = order.index(shown.name) if shown.name in order else None
    previous, following = (order[at - 1], order[at + 1]) if at else (None, None)
    return {
        "best": best,
        "best_value": best and scope.measure.show(best.value or 0),
        "second": second,
        "lead": best and second and scope.measure.gap(second.value, best.value),
        "is_close": best and second and _are_close(best, second, spread),
        "previous": previous and scope.link("case", case=previous),
        "next": following and scope.link("case", case=following),
        "charts": _result_charts(scope, board.device, outcomes),
        "results": _results_table(scope, board.device, outcomes),
        "samples": _samples_table(outcomes),
        **_history(scope, points, names, alert_marks(board.pk, shown.pk)),
        "cut_at": len(found) > limit and limit,
        **_side_by_side(scope, shown, outcomes, len(column.cases)),
        **(_bound(board, shown, best.value) if best and scope.measure is TIME else {}),
    }


def _bound(board: Board, case: Case, time_s: float | None) -> dict[str, Any]:
    if case.bytes_per_call is None or not (ceilings := measured_ceilings(board)):
        return {}
    bound = bound_of(ceilings, case.dtype, case.bytes_per_call, case.flops_per_call)
    return {"bound": bound, "distance": bound and ratio(time_s, bound.time_s)}


def _tensors_table(definition: Mapping[str, Any]) -> Table[_Tensor]:
    rows = [
        (name, role, tensor)
        for role in ("input", "output")
        for name, tensor in definition.get(f"{role}s", {}).items()
    ]
    columns: list[Column[_Tensor]] = [
        Column("name", "Tensor", lambda row: row[0], css="name tight"),
        Column("role", "Role", lambda row: row[1], css="tight"),
        Column("dtype", "Type", lambda row: str(row[2]["dtype"]), css="tight"),
        Column("shape", "Shape", lambda row: shapes.lengths(row[2]["shape"]), css="tight"),
        Column("data", "Data", lambda row: _data(row[2].get("data", {})), css="prose"),
    ]
    return Table("tensors", "Tensors", columns, rows, sortable=False)


def _data(data: Mapping[str, Any]) -> str:
    if data.get("kind") == "constant":
        return _plain(data["value"])
    settings = ", ".join(f"{name} {_plain(v)}" for name, v in data.items() if name != "kind")
    return f"{data['kind']}: {settings}".removesuffix(": ") if data else ""


def _plain(value: object) -> str:
    return value if isinstance(value, str) else excerpt(json.dumps(value, ensure_ascii=False), 120)


# Each entry's result on one case, as charts and as a table.


def _load_outcomes(
    scope: Scope, case: Case, column: CaseColumn, points: Sequence[Point], names: _Names
) -> list[EntryResult]:
    """Best first. Where the board's version of an entry has not run the case, its last run."""
    latest = {point.entry_id: point.submission_id for point in points}
    latest |= {entry_id: cell.submission_id for entry_id, cell in column.cells.items()}
    entry_of = {submission_id: entry_id for entry_id, submission_id in latest.items()}
    dates = {point.submission_id: point.ran_at_us for point in points}
    outcomes = []
    l2_bytes = l2_bytes_of(scope.board.device.properties) if scope.board else 0
    for result in Result.objects.filter(submission__in=entry_of, case=case).order_by("pk"):
        entry_id = entry_of[result.submission_id]
        source = column.cells.get(entry_id, result)
        figures: tuple[float | None, ...] = (None,) * 4
        if result.counts:
            by_formula = scope.measure is TIME and ratio(case.flops_per_call, source.value)
            flops = by_formula or result.flops_per_s
            figures = (source.value, source.noise, source.bytes_per_s, flops)
        value, noise, traffic, flops = figures
        spread = quantiles.unpack(result.quantiles)
        suspect = result.counts and entry_id in column.failing
        run = dates.get(result.submission_id, result.submission_id)
        count = source.run_count if isinstance(source, CaseSummary) else 1
        shown = (value, noise, traffic, flops, spread, suspect, run, count)
        time_s = value if scope.measure is TIME else result.time_s
        to_memory = memory_rate(traffic, time_s, case.output_bytes, l2_bytes)
        size = source.peak_bytes if result.counts else None
        outcomes.append(EntryResult(names[entry_id], result, *shown, to_memory, size))
    return sorted(
        outcomes,
        key=lambda o: (o.value is None, o.fails_elsewhere, scope.measure.cost(o.value or 0)),
    )


def _are_close(one: EntryResult, other: EntryResult, spread: RunSpread) -> bool:
    """Whether noise could explain the difference between two that count."""
    first, second = (
        Score(value=each.value or 1, noise=score_noise([(1, each.noise)]), run=each.run)
        for each in (one, other)
    )
    return is_tied(first, second, spread)


def _result_charts(scope: Scope, device: Device, outcomes: Sequence[EntryResult]) -> list[Chart]:
    measure = scope.measure
    good = [outcome for outcome in outcomes if outcome.contends][:_MAX_BARS]
    readers: dict[Measure, _Reader] = {
        BANDWIDTH: lambda outcome: outcome.bytes_per_s,
        FLOPS: lambda outcome: outcome.flops_per_s,
    }
    readers.pop(measure, None)
    found = [
        _bars(measure, good, lambda outcome: outcome.value, peak_of(device, measure)),
        _spread(good),
        *(_bars(rate, good, read, peak_of(device, rate)) for rate, read in readers.items()),
    ]
    return [chart for chart in found if chart.data["rows"]]


def _results_table(
    scope: Scope, device: Device, outcomes: Sequence[EntryResult]
) -> Table[EntryResult]:
    measure = scope.measure
    best = outcomes[0].value if outcomes and outcomes[0].contends else None

    def name(outcome: EntryResult) -> Cell:
        marks = [cells.SYNCHRONIZES] if outcome.latest.synchronizes else []
        marks += [Mark("fails another case", "bad")] if outcome.fails_elsewhere else []
        return scope.named_cell(outcome.name, marks)

    def share(outcome: EntryResult) -> float | None:
        return share_of_peak(outcome.memory_bytes_per_s, device.peak_bytes_per_s)

    rates: list[Column[EntryResult]] = [
        Column(BANDWIDTH.key, BANDWIDTH.title, lambda o: o.bytes_per_s, BANDWIDTH.show),
        Column("share_of_peak", "Of peak", share, formats.percent),
        Column(FLOPS.key, FLOPS.title, lambda o: o.flops_per_s, FLOPS.show),
    ]
    columns: list[Column[EntryResult]] = [
        Column("implementation", "Implementation", name, css="name"),
        Column("status", "Status", lambda o: cells.status_cell(o.latest.status, o.latest.held)),
        Column(measure.key, measure.title, lambda o: Cell(o.value, css="strong"), measure.show),
        Column("noise", "Noise", lambda o: o.noise, formats.percent),
        Column("peak_bytes", "Memory", lambda o: o.peak_bytes, short_bytes),
        Column(
            "run_count",
            "Runs",
            lambda o: o.run_count if o.value else None,
            formats.count,
            hint="How many runs of this version the figures are the medians of; at most five",
        ),
        Column("gap", "Gap", lambda o: measure.gap(o.value, best), formats.factor),
        *(column for column in rates if column.key != measure.key),
        Column("max_abs_err", "Abs. error", lambda o: o.latest.max_abs_err, formats.error),
        Column("max_rel_err", "Rel. error", lambda o: o.latest.max_rel_err, formats.error),
        Column("submission", "Run", lambda o: cells.submission_cell(o.latest.submission_id)),
        Column("reason", "Reason", lambda o: o.latest.reason, css="prose reason"),
    ]
    caption = "Each from one run."
    if any(outcome.run_count > 1 for outcome in outcomes):
        caption = "Medians of as many latest runs as each row says."
    if any(outcome.latest.max_abs_err is not None for outcome in outcomes):
        caption += " Errors are the largest against the reference."
    return Table(
        "results", "Results", cells.hide_empty(columns, outcomes), outcomes, caption=caption
    )


def _samples_table(outcomes: Sequence[EntryResult]) -> Table[EntryResult]:
    def quantile(key: str, title: str, step: int) -> Column[EntryResult]:
        return Column(key, title, lambda outcome: outcome.quantiles_s[step], short_duration)

    columns: list[Column[EntryResult]] = [
        Column("implementation", "Implementation", lambda o: o.name.cell(), css="name"),
        Column("sample_count", "Samples", lambda o: o.latest.sample_count, formats.count),
        quantile("min_s", "Min", 0),
        quantile("p5_s", "5%", 1),
        quantile("p25_s", "25%", _QUARTER),
        quantile("median_s", "Median", _MIDDLE),
        quantile("p75_s", "75%", -1 - _QUARTER),
        quantile("p95_s", "95%", -2),
        quantile("max_s", "Max", -1),
    ]
    sampled = [outcome for outcome in outcomes if outcome.quantiles_s]
    return Table("samples", "Samples as a table", columns, sampled)


def _row(outcome: EntryResult, hint: list[str], **figures: object) -> dict[str, Any]:
    """A bar or a box, as static/js/charts takes it."""
    name, href = outcome.name, links.submission(outcome.latest.submission_id)
    return {"name": name.label, "colour": name.colour, "href": href, "hint": hint, **figures}


def _bars(
    measure: Measure, outcomes: Sequence[EntryResult], read: _Reader, peak: float | None
) -> Chart:
    rows = []
    loads = [(o.memory_bytes_per_s if measure is BANDWIDTH else read(o)) or 0 for o in outcomes]
    # A peak that a result beats is another upload's mistake.
    peak = peak if share_of_peak(max(loads, default=0), peak) else None
    for outcome, load in zip(outcomes, loads, strict=True):
        if (value := read(outcome)) and value > 0:
            text, noise = measure.show(value), outcome.noise
            hint = [text, *([f"noise {formats.percent(noise)}"] if noise else [])]
            hint += [f"{formats.percent(load / peak)} of peak"] if peak else []
            rows.append(_row(outcome, hint, value=value, noise=noise, text=text))
    whiskers = "; whiskers show noise" if any(row["noise"] for row in rows) else ""
    caption = f"{measure.direction.capitalize()}{whiskers}."
    if lacking := [outcome.name.label for outcome in outcomes if not read(outcome)]:
        caption += f" Left out, for want of this figure: {some_of(lacking)}."
    data = {"kind": "bars", "rows": rows, **charts.value_axis(measure.show, peak)}
    return Chart(measure.key, measure.title, caption, data)


def _spread(outcomes: Sequence[EntryResult]) -> Chart:
    rows = []
    for outcome in outcomes:
        if times := outcome.quantiles_s:
            offsets = [round(time_s / times[_MIDDLE] - 1, 6) for time_s in times]
            named = (("min", 0), ("median", _MIDDLE), ("max", -1))
            hint = [f"{name} {short_duration(times[step])}" for name, step in named]
            box = (offsets[_QUARTER], offsets[-1 - _QUARTER])
            # One interrupted sample would flatten all the rest, so the extremes are left out.
            rows.append(_row(outcome, hint, box=box, dots=offsets[1:-1]))
    caption = "The latest run: a dot every 5%, the middle half boxed."
    return Chart("spread", "Sample distribution", caption, {"kind": "spread", "rows": rows})


# A case's runs over time, as a chart and as a table.


def alert_marks(board_id: int, case_id: int) -> list[AlertMark]:
    runs = Submission.objects.active().filter(entry__board=board_id, alert__findings__case=case_id)
    rows = runs.values_list("pk", "alert__findings__ratio", "alert", "alert__state")
    return [
        AlertMark(run, formats.slowdown(ratio) if ratio else "started failing", pk, state)
        for run, ratio, pk, state in rows
    ]


def _history(
    scope: Scope, points: Sequence[Point], names: _Names, marks: Sequence[AlertMark]
) -> dict[str, Any]:
    alerts = {mark.submission_id: mark for mark in marks}
    latest = [point for point in reversed(points) if point.submission_id in alerts][:_ALERTS_LISTED]
    return {
        "history_chart": _history_chart(scope, points, names, marks),
        "runs": _history_table(scope, points, names, alerts),
        "alerts": [(names[point.entry_id].label, alerts[point.submission_id]) for point in latest],
    }


def _history_chart(
    scope: Scope, points: Sequence[Point], names: _Names, marks: Sequence[AlertMark]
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
    lines = [charts.line(name, plotted[pk]) for pk, name in names.items() if pk in drawn]
    caption = axis.caption
    if len(drawn) < len(plotted):
        caption += f" The {len(drawn)} latest entries are drawn; the table has all."
    return Chart("history", "History", caption, axis.chart_data(lines, marks))


def _history_table(
    scope: Scope, points: Sequence[Point], names: _Names, alerts: Mapping[int, AlertMark]
) -> Table[Point]:
    def implementation(point: Point) -> Cell:
        return names[point.entry_id].cell([Mark("branch", "info")] * _is_on_branch(scope, point))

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


def _remark(scope: Scope, point: Point) -> str:
    if not point.counts:
        return f"Does not count: {point.reason[:80]}"
    return f"On the branch {point.branch[:80]}" if _is_on_branch(scope, point) else ""


def _is_on_branch(scope: Scope, point: Point) -> bool:
    return bool(scope.branch) and point.branch == scope.branch


# Registers, occupancy and whatever else the entries report on one case, side by side.


def _side_by_side(
    scope: Scope, case: Case, outcomes: Sequence[EntryResult], case_count: int
) -> dict[str, Any]:
    """For the case's template. `case_count` is how many cases a document is likely to hold."""
    most = min(_ENTRIES_SHOWN, _CASES_READ // max(case_count, 1))
    if (
        query.choice(scope.request, "metrics", ["all"])
        or query.text(scope.request, "table") == "metrics"
    ):
        most = _ENTRIES_ON_REQUEST
    shown = outcomes[:most]
    documents = Document.objects.defer("warnings").in_bulk([o.latest.submission_id for o in shown])
    found = [metrics.of_cause(documents[o.latest.submission_id].read_case(case.pk)) for o in shown]
    examples = {name: metric for own in found for name, metric in own.items()}
    titles = metrics.titles(examples.values())

    def name(metric: Metric) -> Cell:
        hint = metric.description or metric.name
        return Cell(metrics.export_key(metric), titles[metric.name], hint=hint)

    columns: list[Column[Metric]] = [
        Column("metric", "Metric", name, css="name"),
        *(
            Column(
                outcome.name.label,
                outcome.name.label,
                partial(_metric_cell, own),
                formats.number,
                colour=outcome.name.colour,
                reserved=False,
            )
            for outcome, own in zip(shown, found, strict=True)
        ),
    ]
    rows, caption = list(examples.values()), "From each entry's latest run."
    table = Table(
        "metrics", "Metrics", columns, rows, caption=caption, css="pinned", sortable=False
    )
    is_cut = len(shown) < min(len(outcomes), _ENTRIES_ON_REQUEST)
    return {"metrics": table, "has_more_metrics": is_cut and bool(rows or not shown)}


def _metric_cell(own: Mapping[str, Metric], example: Metric) -> Cell:
    return metrics.cell(own.get(example.name))
