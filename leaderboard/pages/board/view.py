"""Which implementation is the fastest on this device?"""

import math
from collections import Counter, defaultdict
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
from leaderboard.models import CaseState, Version
from leaderboard.models.versions import read_cells
from leaderboard.pages.board import heat_map, lone_entry
from leaderboard.pages.board.score_history import score_history
from leaderboard.pages.cases import case_list
from leaderboard.pages.common import choosing, commands
from leaderboard.pages.common.scope import Scope, ranked_labels, read_scope, recent_branches
from leaderboard.pages.common.standings import ranks_table, unranked_table
from leaderboard.pages.common.wide_table import wide_table
from leaderboard.rankings.ranking import case_score, rank, rank_widest
from leaderboard.rankings.types import Ranking
from leaderboard.series import scores
from leaderboard.web import formats, query
from leaderboard.web.responses import page, refusing, respond
from zoo.catalog import near_miss
from zoo.errors import some_of
from zoo.results import Status
from zoo.stats.ties import is_tied

_LEADERS_NAMED, _LOSSES_NAMED = 3, 5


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
        **verdict(scope, ranking),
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
        "gaps": heat_map.heat_table(scope, ranking),
        "ramp": heat_map.RAMP,
        "losses": _losses(scope, ranking),
        "cases": len(ranking.entries) == 1 and lone_entry.cases_table(scope, ranking, runs),
        **score_history(scope, ranking, runs),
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


def verdict(scope: Scope, ranking: Ranking) -> dict[str, Any]:
    """What the sentence at the top says."""
    if not (ranked := ranking.ranked):
        return {}
    leader, labels = ranked[0], ranked_labels(ranked)
    second = next((entry for entry in ranked if entry.rank != 1), None)
    return {
        "leaders": [
            scope.entry_cell(entry)._replace(value=labels[entry.entry_id])
            for entry in ranked[:_LEADERS_NAMED]
            if entry.rank == 1
        ],
        "more_leaders": sum(entry.rank == 1 for entry in ranked[_LEADERS_NAMED:]),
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
        "lacking": some_of(
            [case.label or case.name for case in ranking.cases if case.id not in ran]
        ),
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
        return commands.run_kernel(scope.kernel.name, preset=case.presets[0])
    return commands.run_kernel(scope.kernel.name, case.name)


def _left_behind(scope: Scope, ranking: Ranking) -> str:
    if has_reference(scope.kernel) or not ranking.waiting:
        return ""
    ids = left_behind(scope.kernel, [case.id for case in ranking.waiting])
    return some_of([case.label or case.name for case in ranking.board_cases if case.id in ids])


def _latest_runs(ranking: Ranking) -> dict[int, set[int]]:
    cases: dict[int, set[int]] = defaultdict(set)
    for entry in ranking.entries:
        for case_id, cell in entry.cells.items():
            if case_id in ranking.shares:
                cases[cell.submission_id].add(case_id)
    return cases
