"""Each entry's score over time, and the record so far."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from leaderboard.models import Submission
from leaderboard.pages.common.charts import Chart
from leaderboard.pages.common.colours import PALETTE_SIZE
from leaderboard.pages.common.history_chart import RECENT_POINTS, HistoryAxis
from leaderboard.pages.common.scope import Scope, ranked_labels
from leaderboard.rankings.leaders import scored_runs
from leaderboard.rankings.types import Ranking
from leaderboard.series import scores
from leaderboard.series.points import Point
from leaderboard.series.scores import PackedRun, Scored
from leaderboard.web import cells, formats, query
from leaderboard.web.tables.model import Cell, Column, Mark, Table


def score_history(scope: Scope, ranking: Ranking, runs: Sequence[PackedRun]) -> dict[str, Any]:
    """For the board's template."""
    if query.text(scope.request, "trust"):
        runs = [run for run in runs if run.verified]
    every = scored_runs(ranking, runs)
    scored = [pair for pair in every if pair[1]]
    trunk = [pair for pair in scored if not pair[0].branch_key]
    records = list(scores.records(trunk, higher_is_better=ranking.higher_is_better))
    labels = ranked_labels(ranking.entries)
    context: dict[str, Any] = {"scores": _table(scope, ranking, scored, records, labels)}
    drawn = scored if query.choice(scope.request, "runs", ["all"]) else scored[-RECENT_POINTS:]
    if len({(run.placed_at, run.dated_at) for run, _ in drawn}) < 2:
        return context
    points = [run.point(score) for run, score in drawn]
    context |= {
        "history_chart": _chart(scope, ranking, points, records, labels),
        "cut_at": len(drawn) < len(scored) and len(drawn),
        "unscored": len(every) - len(scored),
    }
    if records:
        run, score = records[-1]
        entry = next(entry for entry in ranking.entries if entry.entry_id == run.entry_id)
        context["record"] = {
            "run": run,
            "date": run.placed_at.date().isoformat(),
            "score": scope.measure.show(score),
            "entry": scope.entry_cell(entry)._replace(value=labels[entry.entry_id]),
            "gain": records[1:] and scope.measure.gap(records[0][1], score),
        }
    return context


def _chart(
    scope: Scope,
    ranking: Ranking,
    points: Sequence[Point],
    records: Sequence[Scored],
    labels: Mapping[int, str],
) -> Chart:
    axis, present = HistoryAxis(scope, points), {point.entry_id for point in points}
    named = [entry for entry in ranking.entries if entry.entry_id in present][:PALETTE_SIZE]
    plotted: dict[int | None, list[Any]] = defaultdict(list)
    has_line = {entry.entry_id for entry in named}
    for point in points:
        if point.entry_id in has_line:
            is_on_branch = scope.branch and scope.kernel.branch_key_of(point.branch)
            remark = f"On the branch {point.branch[:80]}" if is_on_branch else ""
            plotted[point.entry_id].append(axis.plot(point, remark))
        else:
            plotted[None].append(axis.plot(point, labels[point.entry_id][:80]))
    series: list[dict[str, Any]] = [
        {
            "name": labels[entry.entry_id],
            "colour": scope.colour(entry.implementation),
            "points": plotted[entry.entry_id],
        }
        for entry in named
    ]
    if others := plotted.get(None):
        series.append({"name": "Other entries", "colour": "other", "points": others})
    # Those that were set before the first run that is drawn lie at its place.
    first = min(axis.places.values())
    steps = {axis.places.get(run.submission_id, first): score for run, score in records}
    data = {
        **axis.chart_data(series),
        "record": sorted(steps.items()),
        "marks": _marks(scope, axis),
    }
    caption = (
        f"{scope.measure.direction.capitalize()}; the dashed line is the record. {axis.caption}"
    )
    return Chart("history", "Score over time", caption, data)


def _marks(scope: Scope, axis: HistoryAxis) -> list[dict[str, Any]]:
    runs = Submission.objects.filter(entry__board=scope.board, pk__gte=min(axis.places))
    raised = runs.filter(alert__retracted=False)
    return [
        {"time": axis.places[run], "submission": run, "text": f"#{pk}", "open": state == "open"}
        for run, pk, state in raised.values_list("pk", "alert", "alert__state")
        if run in axis.places
    ]


def _table(
    scope: Scope,
    ranking: Ranking,
    scored: Sequence[Scored],
    records: Sequence[Scored],
    labels: Mapping[int, str],
) -> Table[Scored]:
    holders = {run.submission_id for run, _ in records}
    names = {entry.entry_id: entry.implementation for entry in ranking.entries}

    def implementation(row: Scored) -> Cell:
        run = row[0]
        marks = [Mark("record", "good")] if run.submission_id in holders else []
        marks += [Mark("branch", "info")] if run.branch_key else []
        return Cell(labels[run.entry_id], colour=scope.colour(names[run.entry_id]), marks=marks)

    columns: list[Column[Scored]] = [
        Column(
            "submission", "Run", lambda r: cells.submission_cell(r[0].submission_id), css="tight"
        ),
        Column("ran_at", "Ran (UTC)", lambda row: row[0].point(row[1]).ran_at),
        Column("implementation", "Implementation", implementation, css="name short"),
        Column(scope.measure.key, "Geometric mean", lambda row: row[1], scope.measure.show),
        Column(
            "commit", "Commit", lambda r: cells.commit_link(r[0].commit_id, r[0].dirty), css="mono"
        ),
        Column("record", "Record", lambda row: row[0].submission_id in holders, only="export"),
    ]
    title = f"As a table: {formats.counted(len(scored), 'run')}"
    return Table("scores", title, columns, scored[::-1], page_size=25)
