from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.api.base import ZooView, absolute_url
from leaderboard.api.fields import errors, names, number, optional, text
from leaderboard.api.paging import read_query
from leaderboard.pages import links
from leaderboard.rankings.boards import find_board, find_kernel
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.selection import Selection
from leaderboard.rankings.types import Ranking, Standing, Trust
from zoo.results import Status


class BoardQuery(serializers.Serializer[Any]):
    kernel = text(allow_blank=False)
    device = optional("Default: the one with most entries.")
    timing = optional("Default: the one with most entries.")
    branch = optional("Show this branch's runs too.")


class RankingQuery(BoardQuery):
    preset = optional("Rank on this preset's cases.")
    case = names("Rank on these cases. Names or globs.", default=list)


class EntrySerializer(serializers.Serializer[Any]):
    rank = serializers.IntegerField(allow_null=True, help_text="Shared by entries within noise.")
    implementation = text()
    score = number("The geometric mean over the cases: seconds, or the rate in `ranks_by`.")
    account = text()
    noise = number("As a ratio.")
    speedup = number("Over the baseline.")
    cases_won = serializers.IntegerField()
    share_of_peak = number("Of the device's bandwidth, as a ratio.")
    trust = serializers.ChoiceField([trust.value for trust in Trust])
    is_baseline = serializers.BooleanField()
    synchronizes = serializers.BooleanField()
    flagged = serializers.BooleanField(help_text="A time is zero or beats the device's peak.")
    on_branch = serializers.BooleanField()
    reason = text("Why it has no rank.")
    last_good_score = number()
    failed_cases = names()
    missing_cases = names("The chosen and the waiting cases that this version has not run.")
    skipped_cases = names("Those of the missing that it was offered and skipped.")
    source_hash = text("Of the version shown.")
    commit = text()
    submission = serializers.IntegerField(help_text="The newest of the version shown.")
    ran_at = serializers.DateTimeField()


class LeaderboardSerializer(serializers.Serializer[Any]):
    url = text("The board's page.")
    kernel = text()
    device = text()
    timing = text()
    ranks_by = text("time, or the rate a second of flops, bytes or items.")
    cases = names("Those ranked on.")
    waiting_cases = names("New or edited, and not counted until they are promoted.")
    run_spread = number("The deviation of one code's score between runs, as a ratio.")
    repeats = serializers.IntegerField(
        help_text="The runs it is learnt from; with 0, it is assumed."
    )
    unsteady = serializers.BooleanField(help_text="Runs differ by more than ties allow for.")
    entries = EntrySerializer(many=True)


class Leaderboard(ZooView):
    @extend_schema(
        operation_id="read_leaderboard",
        parameters=[RankingQuery],
        responses={200: LeaderboardSerializer, **errors(404)},
    )
    def get(self, request: Request) -> Response:
        """The ranking of one kernel on one device model: the ranked, then the unranked."""
        query = read_query(request, RankingQuery)
        kernel = find_kernel(query["kernel"])
        board = find_board(kernel, query.get("device"), query.get("timing"))
        preset, branch = query.get("preset"), query.get("branch")
        globs = [glob for glob in query["case"] if glob]
        ranking = rank(board, Selection(preset=preset, globs=globs), branch)
        page = links.board(
            kernel.name, board.device.name, board.timing, preset=preset, case=globs, branch=branch
        )
        return Response(
            {
                "url": absolute_url(request, page),
                "kernel": kernel.name,
                "device": board.device.name,
                "timing": board.timing,
                "ranks_by": ranking.ranks_by,
                "cases": [case.name for case in ranking.cases],
                "waiting_cases": [case.name for case in ranking.waiting],
                "run_spread": ranking.spread.deviation,
                "repeats": ranking.spread.repeats,
                "unsteady": ranking.is_unsteady,
                "entries": [_describe(entry, ranking) for entry in ranking.entries],
            }
        )


def _describe(entry: Standing, ranking: Ranking) -> dict[str, Any]:
    cells = [(case.name, entry.cells.get(case.id)) for case in (*ranking.cases, *ranking.waiting)]
    lacking = {name: cell for name, cell in cells if not cell or cell.status is Status.SKIPPED}
    derived = {
        "missing_cases": list(lacking),
        "skipped_cases": [name for name, cell in lacking.items() if cell],
        "commit": entry.commit_id,
        "submission": entry.submission_id,
    }
    return {
        name: derived[name] if name in derived else getattr(entry, name)
        for name in EntrySerializer._declared_fields
    }
