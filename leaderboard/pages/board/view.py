"""Which implementation is the fastest on this device?"""

import math
from collections import defaultdict
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from leaderboard import moderation
from leaderboard.pages.board import heat_map
from leaderboard.pages.cases import case_list
from leaderboard.pages.common import choosing
from leaderboard.pages.common.scope import Scope, read_scope, standing_labels
from leaderboard.pages.common.standings import ranks_table, unranked_table
from leaderboard.pages.common.wide_table import wide_table
from leaderboard.rankings.types import Ranking
from leaderboard.web import formats
from leaderboard.web.responses import page, refusing, respond


@page
def board(request: HttpRequest) -> HttpResponse:
    scope = read_scope(request)
    if scope.board is None:
        return case_list(scope)
    ranking = choosing.rank_chosen(scope, scope.board)
    context = {
        "scope": scope,
        "ranking": ranking,
        **verdict(scope, ranking),
        "workload": scope.link("workload", **scope.filters),
        "presets": sorted({name for case in ranking.board_cases for name in case.presets}),
        "may_promote": ranking.waiting and moderation.may_promote(request.user, scope.kernel),
        "run_spread": f"{math.expm1(min(ranking.spread.deviation, 10)):.0%}",
        "ranks": ranks_table(scope, ranking),
        "unranked": unranked_table(scope, ranking),
        "gaps": heat_map.heat_table(scope, ranking),
        "ramp": heat_map.RAMP,
        "wide": wide_table(request, scope.kernel, _latest_runs(ranking)),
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


def verdict(scope: Scope, ranking: Ranking) -> dict[str, Any]:
    """What the sentence at the top says."""
    if not (ranked := ranking.ranked):
        return {}
    leader, labels = ranked[0], standing_labels(ranked)
    second = next((entry for entry in ranked if entry.rank != 1), None)
    return {
        "leaders": [
            scope.entry_cell(entry)._replace(value=labels[entry.entry_id])
            for entry in ranked
            if entry.rank == 1
        ],
        "score": scope.measure.show(leader.score or 0),
        "second": second,
        "lead": second and scope.measure.gap(second.score, leader.score),
        "baseline": next(
            (e for e in ranked if e.is_baseline and e.rank != 1 and e != second), None
        ),
        "speedup": leader.speedup,
    }


def _latest_runs(ranking: Ranking) -> dict[int, set[int]]:
    cases: dict[int, set[int]] = defaultdict(set)
    for entry in ranking.entries:
        for case_id, cell in entry.cells.items():
            if case_id in ranking.shares:
                cases[cell.submission_id].add(case_id)
    return cases
