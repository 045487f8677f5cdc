"""Who is the fastest on this workload, how sure is that, and has it changed?"""

import json
from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse

from leaderboard.models import Board, Case
from leaderboard.pages.case import case_history, case_metrics, case_results
from leaderboard.pages.case.case_history import EntryName
from leaderboard.pages.cases import state_marks
from leaderboard.pages.common import commands, shapes
from leaderboard.pages.common.history_chart import RECENT_POINTS
from leaderboard.pages.common.measures import TIME
from leaderboard.pages.common.scope import Scope, entry_labels, read_scope
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.bounds import bound_of, measured_ceilings
from leaderboard.rankings.one_case import read_column
from leaderboard.series.reading import MAX_POINTS, read_series
from leaderboard.web import query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables.model import Column, Table
from zoo.errors import excerpt
from zoo.stats.ties import learn_spread

_Tensor = tuple[str, str, Mapping[str, Any]]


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
        "command": commands.run_kernel(scope.kernel.name, shown.name),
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
    entries = list(
        board.entries.order_by("pk").values_list("pk", "implementation", "account__username")
    )
    labels = entry_labels(entries)
    names = {pk: EntryName(labels[pk], name, account) for pk, name, account in entries}
    outcomes = case_results.load_outcomes(scope, shown, column, points, names)
    marks = case_history.read_marks(board.pk, shown.pk)
    best, second, *_ = [*(outcome for outcome in outcomes if outcome.contends), None, None]
    spread = learn_spread(board.run_offsets())
    order = [each.name for each in column.cases]
    position = order.index(shown.name) if shown.name in order else None
    return {
        "best": best,
        "best_value": best and scope.measure.show(best.value or 0),
        "best_colour": best and scope.colour(best.name.implementation),
        "second": second,
        "lead": best and second and scope.measure.gap(second.value, best.value),
        "is_close": best and second and case_results.are_close(best, second, spread),
        "previous": position and scope.link("case", case=order[position - 1]),
        "next": position is not None
        and position + 1 < len(order)
        and scope.link("case", case=order[position + 1]),
        "charts": case_results.result_charts(scope, board.device, outcomes),
        "results": case_results.results_table(scope, board.device, outcomes),
        "samples": case_results.samples_table(scope, outcomes),
        "history_chart": case_history.history_chart(scope, points, names, marks),
        "runs": case_history.history_table(scope, points, names, marks),
        "cut_at": len(found) > limit and limit,
        "alerts": case_history.latest_alerts(points, names, marks),
        **case_metrics.side_by_side(scope, shown, outcomes, len(column.cases)),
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
