from dataclasses import replace
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.ingest.kernel_sync import sync_for_reader
from leaderboard.ingest.problem_versions import read_hashes
from leaderboard.models import Board, Kernel
from leaderboard.models.versions import CaseSummary
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.selection import Selection
from leaderboard.rankings.types import RankedEntry, Ranking, Trust
from leaderboard.web import links
from leaderboard.web.api import MISMATCH, ZooView, errors, names, number, optional, read_query, text
from zoo.results import Status


class BoardQuery(serializers.Serializer[Any]):
    kernel = text(allow_blank=False)
    device = optional("Default: that of the kernel's default board.")
    timing = optional("Default: that of the device's default board.")
    branch = optional("Show this branch's runs too.")


class RankingQuery(BoardQuery):
    preset = optional("Rank on this preset's cases.")
    dtype = optional("Rank on the cases of this dtype.")
    case = names("Rank on these cases. Names or globs.", default=list)
    trust = serializers.ChoiceField(
        ["verified"], required=False, allow_blank=True, help_text="Rank verified runs alone."
    )
    best_of = serializers.ChoiceField(
        ["account"], required=False, allow_blank=True, help_text="Each account's best entry alone."
    )
    results = serializers.BooleanField(default=False, help_text="Add each entry's `results`.")


class CaseResultSerializer(serializers.Serializer[Any]):
    case = text()
    fingerprint = text()
    passed = serializers.BooleanField(help_text="It was checked, is right, and its time counts.")
    value = number("Seconds, or the rate in `ranks_by`.")
    speedup = number("Over the baseline.")
    faster = serializers.BooleanField(help_text="Than the baseline, beyond noise.")
    submission = serializers.IntegerField(help_text="Its latest run of this case.")


class NameField(serializers.CharField):
    def to_representation(self, value: Any) -> str:
        return str(value.name)


class EntrySerializer(serializers.Serializer[Any]):
    rank = serializers.IntegerField(allow_null=True, help_text="Shared by entries within noise.")
    implementation = text()
    score = number("Over the cases, as `score_is` says: seconds, or the rate in `ranks_by`.")
    account = text()
    is_own = serializers.SerializerMethodField(help_text="Of the account whose token asks.")
    noise = number("As a ratio.")
    speedup = number("Over the baseline: in their turns, if they took any.")
    cases_won = serializers.IntegerField()
    share_of_peak = number("Of the device's bandwidth, as a ratio.")
    peak_bytes = number("The most memory that a call held on any case, if it is known on all.")
    trust = serializers.ChoiceField([trust.value for trust in Trust])
    is_baseline = serializers.BooleanField()
    synchronizes = serializers.BooleanField()
    library_only = serializers.BooleanField(help_text="PyTorch's operations do all of its work.")
    flagged = serializers.BooleanField(help_text="A time is too short to be true.")
    on_branch = serializers.BooleanField()
    reason = text("Why it has no rank.")
    mismatch = text(MISMATCH)
    last_good_score = number()
    failed_cases = names()
    missing_cases = serializers.SerializerMethodField(
        help_text="The chosen and the waiting cases that this version has not run."
    )
    skipped_cases = serializers.SerializerMethodField(
        help_text="Those of the missing that it was offered and skipped."
    )
    optional_cases = serializers.SerializerMethodField(
        help_text="Of the cases with `ranked: false`, those that this version has been offered."
    )
    source_hash = text("Of the version shown.")
    commit = text(source="commit_id")
    submission = serializers.IntegerField(
        source="submission_id", help_text="The newest of the version shown."
    )
    newer_submission = serializers.IntegerField(
        source="newer_submission_id",
        allow_null=True,
        help_text="That of a newer version, which is not shown as it lacks cases.",
    )
    failed_submission = serializers.IntegerField(
        source="failed_submission_id",
        allow_null=True,
        help_text="That of code which was submitted later, and is not shown as it failed.",
    )
    ran_at = serializers.DateTimeField()
    results = serializers.SerializerMethodField(
        help_text="On each chosen case that this version has run. Null unless asked for."
    )

    def get_is_own(self, entry: RankedEntry) -> bool:
        return bool(entry.account == self.context["account"])

    @extend_schema_field(CaseResultSerializer(many=True, allow_null=True))
    def get_results(self, entry: RankedEntry) -> list[dict[str, Any]] | None:
        if not self.context["results"]:
            return None
        ranking: Ranking = self.context["ranking"]
        is_judged = not (entry.mismatch or ranking.board.kernel.cannot_tell)
        return [
            {
                "case": case.name,
                "fingerprint": case.fingerprint,
                "passed": is_judged and cell.counts and cell.status is Status.PASSED,
                "value": cell.value,
                "speedup": (found := entry.case_speedups.get(case.id)) and found.ratio,
                "faster": bool(found and found.sure > 1),
                "submission": cell.submission_id,
            }
            for case in ranking.cases
            if (cell := entry.cells.get(case.id))
        ]

    def get_missing_cases(self, entry: RankedEntry) -> list[str]:
        return list(self._lacking(entry))

    def get_skipped_cases(self, entry: RankedEntry) -> list[str]:
        return [name for name, cell in self._lacking(entry).items() if cell]

    def get_optional_cases(self, entry: RankedEntry) -> list[str]:
        return [case.name for case in self.context["ranking"].optional if case.id in entry.cells]

    def _lacking(self, entry: RankedEntry) -> dict[str, CaseSummary | None]:
        ranking: Ranking = self.context["ranking"]
        cells = ((c.name, entry.cells.get(c.id)) for c in (*ranking.cases, *ranking.waiting))
        return {name: cell for name, cell in cells if not cell or cell.status is Status.SKIPPED}


class LeaderboardSerializer(serializers.Serializer[Any]):
    url = serializers.SerializerMethodField(help_text="The board's page.")
    kernel = text(source="board.kernel.name")
    device = text(source="board.device.name")
    timing = text(source="board.timing")
    ranks_by = text("time, or the rate a second of flops, bytes or items.")
    score_is = serializers.SerializerMethodField(
        help_text="`geometric mean`, or `total`: each case's calls times its time, added up."
    )
    cases = serializers.ListField(child=NameField(), help_text="Those ranked on.")
    waiting_cases = serializers.ListField(
        child=NameField(),
        source="waiting",
        help_text="New or edited, and not counted until they are promoted.",
    )
    run_spread = number(
        "The deviation of one code's score between runs, as a ratio.", source="spread.deviation"
    )
    repeats = serializers.IntegerField(
        source="spread.repeats", help_text="The runs it is learnt from; with 0, it is assumed."
    )
    unsteady = serializers.BooleanField(
        source="is_unsteady", help_text="Runs differ by more than ties allow for."
    )
    problem_hashes = serializers.SerializerMethodField(
        help_text="Those whose runs rank, the folder's own first. Empty if it has no reference."
    )
    entries = EntrySerializer(many=True)

    def get_problem_hashes(self, ranking: Ranking) -> list[str]:
        own, hashes = ranking.board.kernel.problem_hash, read_hashes(ranking.board.kernel)
        return [own, *sorted(hashes.accepted - {own})] if hashes.are_binding else []

    def get_score_is(self, ranking: Ranking) -> str:
        return "total" if ranking.shares.calls else "geometric mean"

    def get_url(self, ranking: Ranking) -> str:
        return str(self.context["url"])


class Leaderboard(ZooView):
    @extend_schema(
        operation_id="read_leaderboard",
        parameters=[RankingQuery],
        responses={200: LeaderboardSerializer, **errors(404)},
    )
    def get(self, request: Request) -> Response:
        """The ranking of one kernel on one device model: the ranked, then the unranked."""
        query = read_query(request, RankingQuery)
        # `--stale` may ask right after an edit of the folder.
        sync_for_reader(query["kernel"])
        kernel = Kernel.objects.find(query["kernel"])
        board = Board.objects.find(kernel, query.get("device"), query.get("timing"))
        preset, branch = query.get("preset"), query.get("branch")
        globs = [glob for glob in query["case"] if glob]
        chosen: dict[str, Any] = {"preset": preset, "dtype": query.get("dtype")}
        trust, best_of = query.get("trust"), query.get("best_of")
        selection = Selection(
            globs=globs, **chosen, verified_only=bool(trust), best_of_account=bool(best_of)
        )
        ranking = rank(board, replace(selection, per_case=query["results"]), branch)
        chosen |= {"trust": trust, "best_of": best_of}
        page = links.board(
            kernel.name, board.device.name, board.timing, **chosen, case=globs, branch=branch
        )
        context = {"ranking": ranking, "url": links.absolute_url(request, page)}
        context |= {"results": query["results"], "account": request.user.get_username()}
        return Response(LeaderboardSerializer(ranking, context=context).data)
