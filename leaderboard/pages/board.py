"""Which implementation is the fastest on this device?"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from leaderboard import moderation
from leaderboard.ingest.case_states import left_behind
from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.models import CaseState, Document, Submission, Version
from leaderboard.models.versions import CaseSummary, read_cells
from leaderboard.pages.cases import case_list
from leaderboard.pages.common import charts, choosing, commands, metrics
from leaderboard.pages.common.charts import RECENT_POINTS, AlertMark, Chart, HistoryAxis
from leaderboard.pages.common.colours import PALETTE_SIZE
from leaderboard.pages.common.measures import BANDWIDTH, FLOPS, TIME, Measure
from leaderboard.pages.common.ranks import ranks_table, unranked_table
from leaderboard.pages.common.scope import EntryName, Scope, read_scope, recent_branches
from leaderboard.pages.common.submission_list import change_cell
from leaderboard.pages.common.wide_table import wide_table
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.leaders import scored_runs
from leaderboard.rankings.ranking import case_score, rank, rank_widest
from leaderboard.rankings.types import BoardCase, RankedEntry, Ranking
from leaderboard.series import changes, scores
from leaderboard.series.points import Point
from leaderboard.series.scores import PackedRun, Scored
from leaderboard.web import cells, formats, query
from leaderboard.web.responses import page, refusing, respond
from leaderboard.web.tables import Cell, Column, Mark, Table
from zoo.catalog import near_miss
from zoo.errors import some_of
from zoo.metrics import Quantity
from zoo.results import Status
from zoo.stats.ties import is_tied
from zoo.units import short_bytes

_LEADERS_NAMED, _LOSSES_NAMED = 3, 5

# The upper ends of the classes h0 to h6 of static/css/colours.css; h7 is the rest.
_STEPS = (1.0, 1.1, 1.25, 1.5, 2.0, 4.0, 10.0)
_RAMP = ("best", *(f"≤ {step:g}×" for step in _STEPS[1:]), f"> {_STEPS[-1]:g}×")

# Above this many, the entries' names are turned on their side and the cells shrink.
_ROOMY_ENTRIES = 8
_ENTRIES_ON_A_PAGE = 60
_CELLS_ON_A_PAGE = 3_000

_Row = tuple[BoardCase, float | None]


@page
def board(request: HttpRequest) -> HttpResponse:
    scope = read_scope(request)
    if scope.board is None:
        return case_list(scope)
    ranking = choosing.rank_chosen(scope, scope.board)
    board, widest = scope.board, ""
    if not (scope.filters or query.choice(request, "cases", ["all"])):
        widest, ranking = rank_widest(
            ranking,
            lambda cases: rank(board, choosing.with_chosen_entries(request, cases), scope.branch),
        )
    may_steer = moderation.may_promote(request.user, scope.kernel)
    offered = (*ranking.board_cases, *ranking.optional)
    runs = scores.read_runs([board.pk], scope.kernel.branch_key_of(scope.branch))[board.pk]
    context = {
        "scope": scope,
        "preset": widest or query.text(request, "preset"),
        "widest": widest,
        "command": commands.run_rest(scope.kernel.name, board.device.kind),
        "mismatches": Counter(entry.mismatch for entry in ranking.unranked if entry.mismatch),
        "misspelt": _misspelt_baseline(ranking),
        "outdated": _outdated(scope, ranking),
        "branches": [] if ranking.entries else recent_branches(board),
        "left_behind": _left_behind(scope, ranking) if may_steer else "",
        "ranking": ranking,
        **_verdict(scope, ranking),
        "workload": scope.link("workload", **scope.filters),
        "presets": sorted({name for case in offered for name in case.presets}),
        "dtypes": choosing.dtypes_of(offered),
        "has_verified": Version.objects.filter(entry__board=board, verified=True).exists(),
        "has_accounts": len({entry.account for entry in ranking.entries}) > 1,
        "case_count": len({case.id for case in (*ranking.board_cases, *ranking.cases)}),
        "optional_command": _optional_command(scope, ranking),
        "may_promote": ranking.waiting and may_steer,
        "run_spread": f"{math.expm1(min(ranking.spread.deviation, 10)):.0%}",
        "ranks": ranks_table(scope, ranking),
        "unranked": unranked_table(scope, ranking),
        "gaps": _heat_table(scope, ranking),
        "ramp": _RAMP,
        "losses": _losses(scope, ranking),
        "cases": len(ranking.entries) == 1 and _lone_entry_table(scope, ranking, runs),
        **_score_history(scope, ranking, runs),
        "wide": wide_table(
            request, scope.kernel, _latest_runs(ranking) if "table" in request.GET else {}
        ),
    }
    return respond(request, "pages/board.html", context)


@require_POST
@refusing
def promote(request: HttpRequest) -> HttpResponse:
    scope = read_scope(request)
    if not moderation.may_promote(request.user, scope.kernel):
        raise PermissionDenied("Only the kernel's owner or an admin may promote its cases.")
    promoted = moderation.promote(scope.kernel)
    messages.success(request, f"Promoted {formats.counted(len(promoted), 'case')}.")
    return redirect(scope.link("board"))


def _verdict(scope: Scope, ranking: Ranking) -> dict[str, Any]:
    """What the sentence at the top says."""
    if not (ranked := ranking.ranked):
        return {}
    leader, names = ranked[0], scope.names(ranked)
    first = [names[entry.entry_id] for entry in ranked if entry.rank == 1]
    second = next((entry for entry in ranked if entry.rank != 1), None)
    return {
        "leaders": [scope.named_cell(name) for name in first[:_LEADERS_NAMED]],
        "more_leaders": len(first[_LEADERS_NAMED:]),
        "score": scope.measure.show(leader.score or 0),
        "second": second,
        "lead": second and (leader.speedup if second.is_baseline else second.gap),
        "baseline": next(
            (e for e in ranked if e.is_baseline and e.rank != 1 and e != second), None
        ),
        "speedup": leader.speedup,
    }


def _losses(scope: Scope, ranking: Ranking) -> dict[str, Any]:
    """The cases on which another ranked entry beats the leader by more than noise, worst first."""
    if len(ranked := ranking.ranked) < 2:
        return {}
    leader, lost = ranked[0], []
    for place, case in enumerate(ranking.cases):
        winner = min(ranked, key=lambda e: scope.measure.cost(e.values[place] * e.correction))
        own, best = case_score(leader, case.id), case_score(winner, case.id)
        if own.value != best.value and not is_tied(own, best, ranking.spread):
            lost.append((scope.measure.gap(own.value, best.value) or math.inf, case, winner))
    lost.sort(key=itemgetter(0), reverse=True)
    return {
        "leader": scope.entry_cell(leader),
        "count": len(lost),
        "worst": [
            (gap, scope.case_cell(c), e.implementation) for gap, c, e in lost[:_LOSSES_NAMED]
        ],
        "more": len(lost[_LOSSES_NAMED:]),
    }


def _outdated(scope: Scope, ranking: Ranking) -> dict[str, Any]:
    """The entries that show an older version, and what the first one's newest version lacks."""
    if not (entries := [entry for entry in ranking.entries if entry.newer_submission_id]):
        return {}
    first = entries[0]
    versions = Version.objects.filter(
        entry=first.entry_id, submission=first.newer_submission_id or 0
    )
    cells = read_cells(versions.values_list("cells", flat=True).first() or ())
    ran = {pk for pk, cell in cells.items() if cell.status is not Status.SKIPPED}
    return {
        "entry": scope.entry_cell(first),
        "others": len(entries) - 1,
        "submission": first.newer_submission_id,
        "lacking": some_of([case.title for case in ranking.cases if case.id not in ran]),
    }


def _misspelt_baseline(ranking: Ranking) -> tuple[str, str] | None:
    """The baseline's name and an entry's that is much like it, if no entry has the name itself."""
    board, names = ranking.board, {entry.implementation for entry in ranking.entries}
    name = board.kernel.baselines.get(board.device.kind)
    close = near_miss(name, sorted(names)) if name and name not in names else None
    return (name, close) if close else None


def _optional_command(scope: Scope, ranking: Ranking) -> str | None:
    """For chosen cases that nobody has a rank on, and that a plain run leaves out."""
    optional = [case for case in ranking.cases if case.state == CaseState.OPTIONAL]
    if ranking.ranked or not (optional and scope.kernel.defined):
        return None
    case = optional[0]
    if case.presets:
        return commands.run(scope.kernel.name, preset=case.presets[0])
    return commands.run(scope.kernel.name, case=case.name)


def _left_behind(scope: Scope, ranking: Ranking) -> str:
    if has_reference(scope.kernel) or not ranking.waiting:
        return ""
    ids = left_behind(scope.kernel, [case.id for case in ranking.waiting])
    return some_of([case.title for case in ranking.board_cases if case.id in ids])


def _latest_runs(ranking: Ranking) -> dict[int, set[int]]:
    cases: dict[int, set[int]] = defaultdict(set)
    for entry in ranking.entries:
        for case_id, cell in entry.cells.items():
            if case_id in ranking.shares:
                cases[cell.submission_id].add(case_id)
    return cases


# Cases by entries: how far each entry is behind the best on each case.


def _heat_table(scope: Scope, ranking: Ranking) -> Table[_Row]:
    measure, entries = scope.measure, ranking.entries
    shown = min(len(entries), _ENTRIES_ON_A_PAGE)
    more = f" The first {shown} of {len(entries):,} entries; the exports have all."
    names, is_crowded = scope.names(entries).values(), len(entries) > _ROOMY_ENTRIES
    columns: list[Column[_Row]] = [
        Column("case", "Case", lambda row: scope.case_cell(row[0]), css="name"),
        Column(f"best_{measure.key}", "Best", lambda row: row[1], measure.show, css="tight minor"),
        *(
            Column(
                name.label,
                name.label,
                partial(_gap, measure, entry, is_crowded),
                formats.factor,
                hint=name.label + ("" if entry.rank else " (unranked)"),
                css="gap" if entry.rank else "gap unranked",
                colour=name.colour,
                reserved=False,
                only=None if index < shown else "export",
            )
            for index, (entry, name) in enumerate(zip(entries, names, strict=True))
        ),
    ]
    return Table(
        "gaps",
        "Gap to the best",
        columns,
        [(case, _best(measure, ranking, case)) for case in ranking.cases],
        caption="How many times slower than the best ranked entry, case by case."
        + more * (len(entries) > shown),
        empty="No case has been measured.",
        css="pinned heat crowded" if is_crowded else "pinned heat",
        page_size=min(max(_CELLS_ON_A_PAGE // max(shown, 1), 10), 100),
    )


def _best(measure: Measure, ranking: Ranking, case: BoardCase) -> float | None:
    """Of the ranked entries, or with none of those that are wrong on no case."""
    if best := ranking.best.get(case.id):
        return best
    found = (entry.cells.get(case.id) for entry in ranking.entries if not entry.failed_cases)
    return min((c.value for c in found if c and c.value), key=measure.cost, default=None)


def _gap(measure: Measure, entry: RankedEntry, is_crowded: bool, row: _Row) -> Cell:
    case, best = row
    cell = entry.cells.get(case.id)
    if cell is None:
        return Cell(None, hint="not run")
    if cell.value and best is None:
        return Cell(None, css="quiet", hint=measure.show(cell.value))
    if cell.value is None or (gap := measure.gap(cell.value, best)) is None:
        return _without_value(cell, is_crowded)
    text = _terse(gap) if is_crowded else None
    # Speed that comes with wrong answers earns no colour.
    shade = "quiet" if entry.failed_cases else f"h{bisect_left(_STEPS, gap)}"
    memory = "" if cell.peak_bytes is None else f", {short_bytes(cell.peak_bytes)}"
    return Cell(gap, text, css=shade, hint=measure.show(cell.value) + memory)


def _without_value(cell: CaseSummary, is_crowded: bool) -> Cell:
    if cell.status is Status.SKIPPED:
        return Cell(None, "skip", css="quiet", hint=cell.reason)
    if cell.status is Status.FAILED:
        return Cell(None, "fail", css="bad", hint=cell.reason)
    short, long = ("flag", "flagged") if cell.held else ("n/a", "not counted")
    return Cell(None, short if is_crowded else long, css="bad", hint=cell.reason)


def _terse(gap: float) -> str:
    """At most four characters."""
    if gap >= 999.5:
        return f"{gap / 1000:.0f}k" if gap < 999_500 else ">1M"
    return f"{gap:.{2 if gap < 9.995 else 0}f}"


# A board with one entry has no rival to hold it against, so each case is held against its past.


def _lone_entry_table(
    scope: Scope, ranking: Ranking, runs: Sequence[PackedRun]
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

    def memory(case: BoardCase) -> float | None:
        return cell.peak_bytes if (cell := entry.cells.get(case.id)) else None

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
        Column("peak_bytes", "Memory", memory, short_bytes),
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


# Each entry's score over time, and the record so far.


def _score_history(scope: Scope, ranking: Ranking, runs: Sequence[PackedRun]) -> dict[str, Any]:
    """For the board's template."""
    if query.text(scope.request, "trust"):
        runs = [run for run in runs if run.verified]
    every = scored_runs(ranking, runs)
    scored = [pair for pair in every if pair[1]]
    trunk = [pair for pair in scored if not pair[0].branch_key]
    records = list(scores.records(trunk, higher_is_better=ranking.higher_is_better))
    names = scope.names(ranking.entries)
    context: dict[str, Any] = {"scores": _scores_table(scope, ranking, scored, records)}
    drawn = scored if query.choice(scope.request, "runs", ["all"]) else scored[-RECENT_POINTS:]
    if len({(run.placed_at, run.dated_at) for run, _ in drawn}) < 2:
        return context
    points = [run.point(score) for run, score in drawn]
    context |= {
        "history_chart": _score_chart(scope, points, records, names),
        "cut_at": len(drawn) < len(scored) and len(drawn),
        "unscored": len(every) - len(scored),
    }
    if records:
        run, score = records[-1]
        context["record"] = {
            "run": run,
            "date": run.placed_at.date().isoformat(),
            "score": scope.measure.show(score),
            "entry": scope.named_cell(names[run.entry_id]),
            "gain": records[1:] and scope.measure.gap(records[0][1], score),
        }
    return context


def _score_chart(
    scope: Scope, points: Sequence[Point], records: Sequence[Scored], names: Mapping[int, EntryName]
) -> Chart:
    axis, present = HistoryAxis(scope, points), {point.entry_id for point in points}
    with_line = [pk for pk in names if pk in present][:PALETTE_SIZE]
    plotted: dict[int | None, list[Any]] = defaultdict(list)
    for point in points:
        if point.entry_id in with_line:
            is_on_branch = scope.branch and scope.kernel.branch_key_of(point.branch)
            remark = f"On the branch {point.branch[:80]}" if is_on_branch else ""
            plotted[point.entry_id].append(axis.plot(point, remark))
        else:
            plotted[None].append(axis.plot(point, names[point.entry_id].label[:80]))
    series = [charts.line(names[pk], plotted[pk]) for pk in with_line]
    if others := plotted.get(None):
        series.append({"name": "Other entries", "colour": "other", "points": others})
    # Those that were set before the first run that is drawn lie at its place.
    first = min(axis.places.values())
    steps = {axis.places.get(run.submission_id, first): score for run, score in records}
    runs = Submission.objects.filter(entry__board=scope.board, pk__gte=min(axis.places))
    raised = runs.filter(alert__retracted=False).values_list("pk", "alert", "alert__state")
    marks = [AlertMark(run, f"#{pk}", pk, state) for run, pk, state in raised]
    data = {**axis.chart_data(series, marks), "record": sorted(steps.items())}
    caption = (
        f"{scope.measure.direction.capitalize()}; the dashed line is the record. {axis.caption}"
    )
    return Chart("history", "Score over time", caption, data)


def _scores_table(
    scope: Scope, ranking: Ranking, runs: Sequence[Scored], records: Sequence[Scored]
) -> Table[Scored]:
    holders, names = {run.submission_id for run, _ in records}, scope.names(ranking.entries)

    def implementation(row: Scored) -> Cell:
        run = row[0]
        marks = [Mark("record", "good")] if run.submission_id in holders else []
        marks += [Mark("branch", "info")] if run.branch_key else []
        return names[run.entry_id].cell(marks)

    columns: list[Column[Scored]] = [
        Column(
            "submission", "Run", lambda r: cells.submission_cell(r[0].submission_id), css="tight"
        ),
        Column("ran_at", "Ran (UTC)", lambda row: row[0].point(row[1]).ran_at),
        Column("implementation", "Implementation", implementation, css="name short"),
        Column(scope.measure.key, ranking.score_title, lambda row: row[1], scope.measure.show),
        Column(
            "commit", "Commit", lambda r: cells.commit_link(r[0].commit_id, r[0].dirty), css="mono"
        ),
        Column("record", "Record", lambda row: row[0].submission_id in holders, only="export"),
    ]
    title = f"As a table: {formats.counted(len(runs), 'run')}"
    return Table("scores", title, columns, runs[::-1], page_size=25)
