"""A board with one entry has no rival to hold it against, so each case is held against its past."""

from collections.abc import Sequence
from functools import cache

from leaderboard.models import Document, Submission
from leaderboard.pages.common import metrics
from leaderboard.pages.common.measures import BANDWIDTH, FLOPS, TIME
from leaderboard.pages.common.scope import Scope
from leaderboard.pages.common.submission_list import change_cell
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.types import BoardCase, RankedEntry, Ranking
from leaderboard.series import changes, scores
from leaderboard.web import cells, formats
from leaderboard.web.tables.model import Cell, Column, Table
from zoo.metrics import Quantity


def cases_table(
    scope: Scope, ranking: Ranking, runs: Sequence[scores.PackedRun]
) -> Table[BoardCase]:
    [entry], measure = ranking.entries, scope.measure
    latest = [run for run in runs if run.entry_id == entry.entry_id][-scores.TREND_POINTS :]
    values = [scores.unpack(run.packed) for run in latest]
    steps = changes.by_case(changes.changes_in(Submission.objects.filter(entry=entry.entry_id)))

    @cache
    def past(case_id: int) -> list[float]:
        return [each[case_id] for each in values if case_id in each]

    def value(case: BoardCase) -> Cell:
        if (cell := entry.cells.get(case.id)) is None:
            return Cell(None, hint="not run")
        if cell.value is None:
            return cells.status_cell(cell.status, cell.held)._replace(value=None, hint=cell.reason)
        hint = f"The median of {cell.run_count} runs" * (cell.run_count > 1)
        return Cell(cell.value, css="strong", hint=hint)

    def noise(case: BoardCase) -> Cell | None:
        return Cell(cell.noise, css="quiet") if (cell := entry.cells.get(case.id)) else None

    def trend(case: BoardCase) -> Cell | None:
        if len(own := past(case.id)) < 2:
            return None
        hint = f"{len(own)} runs, from {measure.show(own[0])} to {measure.show(own[-1])}"
        href = f"{scope.link('case', case=case.name)}#history"
        return Cell(
            hint, href=href, hint=hint, trend=own, colour=scope.colour(entry.implementation)
        )

    def change(case: BoardCase) -> Cell | None:
        return change_cell([steps[case.id]]) if case.id in steps else None

    columns: list[Column[BoardCase]] = [
        Column("case", "Case", scope.case_cell, css="name"),
        Column(measure.key, measure.title, value, measure.show),
        *([_rate_column(entry)] if measure is TIME else []),
        Column("noise", "Noise", noise, formats.percent, css="minor"),
        Column("trend", "Trend", trend, css="trends minor", only="page"),
        Column("change", "Latest change", change, formats.change),
    ]
    shown = cells.hide_empty(columns, ranking.cases)
    return Table("cases", "Cases", shown, ranking.cases)


def _rate_column(entry: RankedEntry) -> Column[BoardCase]:
    """By the case's formulas, or else as the latest run states it."""

    @cache
    def stated() -> dict[int, Quantity | None]:
        document = Document.objects.get(pk=entry.submission_id)
        return dict(zip(document.case_ids, (c.rate for c in document.read().cases), strict=True))

    def rate(case: BoardCase) -> Cell | None:
        if not ((cell := entry.cells.get(case.id)) and cell.value):
            return None
        flops = ratio(case.flops_per_call, cell.value)
        if flops and (case.is_compute_heavy or not case.bytes_per_call):
            return Cell(flops, FLOPS.show(flops))
        if cell.bytes_per_s and case.bytes_per_call:
            return Cell(cell.bytes_per_s, BANDWIDTH.show(cell.bytes_per_s))
        own = stated().get(case.id)
        return Cell(own.value, metrics.show_rate(own)) if own else None

    return Column("rate", "Rate", rate, formats.number)
