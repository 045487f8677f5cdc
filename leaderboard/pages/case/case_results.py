"""Each entry's result on one case, as charts and as a table."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from leaderboard.models import Case, Device, Result
from leaderboard.models.versions import CaseSummary
from leaderboard.pages.case.case_history import EntryName
from leaderboard.pages.common import charts
from leaderboard.pages.common.charts import Bar, Box, Chart, ChartRow
from leaderboard.pages.common.measures import BANDWIDTH, FLOPS, TIME, Measure, peak_of
from leaderboard.pages.common.scope import Scope
from leaderboard.rankings.arithmetic import l2_bytes_of, memory_rate, ratio, share_of_peak
from leaderboard.rankings.one_case import CaseColumn
from leaderboard.series import quantiles
from leaderboard.series.points import Point
from leaderboard.web import cells, formats, links
from leaderboard.web.tables.model import Cell, Column, Mark, Table
from zoo.errors import some_of
from zoo.stats.ties import RunSpread, Score, is_tied, score_noise
from zoo.units import short_duration

_MAX_BARS = 60
_MIDDLE, _QUARTER = quantiles.STEPS // 2, quantiles.STEPS // 4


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
    run: Hashable = None
    # How many runs the figures are the medians of.
    run_count: int = 1
    # Of its bandwidth, what cannot have stayed in the L2 cache.
    memory_bytes_per_s: float | None = None

    @property
    def contends(self) -> bool:
        return bool(self.value) and not self.fails_elsewhere


def load_outcomes(
    scope: Scope,
    case: Case,
    column: CaseColumn,
    points: Sequence[Point],
    names: Mapping[int, EntryName],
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
        outcomes.append(EntryResult(names[entry_id], result, *shown, to_memory))
    return sorted(
        outcomes,
        key=lambda o: (o.value is None, o.fails_elsewhere, scope.measure.cost(o.value or 0)),
    )


def are_close(one: EntryResult, other: EntryResult, spread: RunSpread | None = None) -> bool:
    """Whether noise could explain the difference between two that count."""
    first, second = (
        Score(value=each.value or 1, noise=score_noise([(1, each.noise)]), run=each.run)
        for each in (one, other)
    )
    return is_tied(first, second, spread or RunSpread())


def result_charts(scope: Scope, device: Device, outcomes: Sequence[EntryResult]) -> list[Chart]:
    measure = scope.measure
    good = [outcome for outcome in outcomes if outcome.contends][:_MAX_BARS]
    readers: dict[Measure, Callable[[EntryResult], float | None]] = {
        BANDWIDTH: lambda outcome: outcome.bytes_per_s,
        FLOPS: lambda outcome: outcome.flops_per_s,
    }
    readers.pop(measure, None)
    found = [
        _bars(scope, measure, good, lambda outcome: outcome.value, peak_of(device, measure)),
        _spread(scope, good),
        *(_bars(scope, rate, good, read, peak_of(device, rate)) for rate, read in readers.items()),
    ]
    return [chart for chart in found if chart.data["rows"]]


def results_table(
    scope: Scope, device: Device, outcomes: Sequence[EntryResult]
) -> Table[EntryResult]:
    measure = scope.measure
    best = outcomes[0].value if outcomes and outcomes[0].contends else None

    def name(outcome: EntryResult) -> Cell:
        label, implementation, account = outcome.name
        marks = [cells.SYNCHRONIZES] if outcome.latest.synchronizes else []
        marks += [Mark("fails another case", "bad")] if outcome.fails_elsewhere else []
        href = scope.entry_link(implementation, account)
        return Cell(label, href=href, colour=scope.colour(implementation), marks=marks)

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


def samples_table(scope: Scope, outcomes: Sequence[EntryResult]) -> Table[EntryResult]:
    def name(outcome: EntryResult) -> Cell:
        return Cell(outcome.name.label, colour=scope.colour(outcome.name.implementation))

    def quantile(key: str, title: str, step: int) -> Column[EntryResult]:
        return Column(key, title, lambda outcome: outcome.quantiles_s[step], short_duration)

    columns: list[Column[EntryResult]] = [
        Column("implementation", "Implementation", name, css="name"),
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


def _row(scope: Scope, outcome: EntryResult, hint: list[str]) -> ChartRow:
    return ChartRow(
        name=outcome.name.label,
        colour=scope.colour(outcome.name.implementation),
        href=links.submission(outcome.latest.submission_id),
        hint=hint,
    )


def _bars(
    scope: Scope,
    measure: Measure,
    outcomes: Sequence[EntryResult],
    read: Callable[[EntryResult], float | None],
    peak: float | None,
) -> Chart:
    rows: list[Bar] = []
    loads = [(o.memory_bytes_per_s if measure is BANDWIDTH else read(o)) or 0 for o in outcomes]
    # A peak that a result beats is another upload's mistake.
    peak = peak if share_of_peak(max(loads, default=0), peak) else None
    for outcome, load in zip(outcomes, loads, strict=True):
        if (value := read(outcome)) and value > 0:
            text, noise = measure.show(value), outcome.noise
            hint = [text, *([f"noise {formats.percent(noise)}"] if noise else [])]
            hint += [f"{formats.percent(load / peak)} of peak"] if peak else []
            rows.append(
                {**_row(scope, outcome, hint), "value": value, "noise": noise, "text": text}
            )
    whiskers = "; whiskers show noise" if any(row["noise"] for row in rows) else ""
    caption = f"{measure.direction.capitalize()}{whiskers}."
    if lacking := [outcome.name.label for outcome in outcomes if not read(outcome)]:
        caption += f" Left out, for want of this figure: {some_of(lacking)}."
    return Chart(measure.key, measure.title, caption, charts.bars(rows, measure.show, peak))


def _spread(scope: Scope, outcomes: Sequence[EntryResult]) -> Chart:
    rows: list[Box] = []
    for outcome in outcomes:
        if times := outcome.quantiles_s:
            offsets = [round(time_s / times[_MIDDLE] - 1, 6) for time_s in times]
            named = (("min", 0), ("median", _MIDDLE), ("max", -1))
            hint = [f"{name} {short_duration(times[step])}" for name, step in named]
            box = (offsets[_QUARTER], offsets[-1 - _QUARTER])
            # One interrupted sample would flatten all the rest, so the extremes are left out.
            rows.append({**_row(scope, outcome, hint), "box": box, "dots": offsets[1:-1]})
    caption = "The latest run: a dot every 5%, the middle half boxed."
    return Chart("spread", "Sample distribution", caption, {"kind": "spread", "rows": rows})
