from collections import defaultdict
from operator import attrgetter
from typing import Any

import orjson
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.api.leaderboard import BoardQuery
from leaderboard.models import Board, Case, Kernel, RanksBy
from leaderboard.series.points import MAX_POINTS, Point, read_series
from leaderboard.web import links
from leaderboard.web.api import BulkSerializer, ZooView, errors, number, optional, read_query, text


class HistoryQuery(BoardQuery):
    case = text(allow_blank=False)
    fingerprint = optional("Which edit of the case. Default: the ranked one.")
    implementation = optional()
    limit = serializers.IntegerField(
        min_value=1, max_value=MAX_POINTS, default=MAX_POINTS, help_text="Of the newest points."
    )


class PointSerializer(BulkSerializer):
    submission = serializers.IntegerField(source="submission_id")
    ran_at = serializers.DateTimeField(source="ran_at_text")
    value = number("The time in seconds, or the rate in `ranks_by`.")
    time_s = number("The value, on kernels that rank by time.", source="value")
    noise = number()
    status = text("passed, not_accepted, failed, unchecked or skipped.")
    counts = serializers.BooleanField(help_text="Whether it can earn a rank.")
    reason = text("Why it does not count.")
    source_hash = text()
    commit = text(source="commit_id")
    branch = text()
    dirty = serializers.BooleanField()

    def to_representation(self, instance: Point) -> dict[str, Any]:
        shown = super().to_representation(instance)
        return shown if self.context["by_time"] else shown | {"time_s": None}


class SeriesSerializer(serializers.Serializer[Any]):
    implementation = text(source="entry.implementation")
    account = text(source="entry.account.username")
    points = PointSerializer(many=True, help_text="Oldest first.")


class HistorySerializer(serializers.Serializer[Any]):
    url = text("The case's page.")
    kernel = text(source="board.kernel.name")
    case = text(source="case.name")
    fingerprint = text(source="case.fingerprint")
    device = text(source="board.device.name")
    timing = text(source="board.timing")
    ranks_by = text(source="board.kernel.ranks_by")
    series = SeriesSerializer(many=True)


class BulkRenderer(JSONRenderer):
    """The standard encoder takes a third of the answer's time on a series of 2,000 runs."""

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return orjson.dumps(data)


class History(ZooView):
    renderer_classes = [BulkRenderer]

    @extend_schema(
        operation_id="read_history",
        parameters=[HistoryQuery],
        responses={200: HistorySerializer, **errors(404)},
    )
    def get(self, request: Request) -> Response:
        """One case over time, with a series for each entry."""
        query = read_query(request, HistoryQuery)
        kernel = Kernel.objects.find(query["kernel"])
        board = Board.objects.find(kernel, query.get("device"), query.get("timing"))
        case = Case.objects.find(kernel, query["case"], query.get("fingerprint") or None)
        branch, only = query.get("branch"), query.get("implementation")
        points = defaultdict(list)
        limit = query["limit"]
        for point in read_series(board, case, branch=branch, implementation=only, limit=limit):
            points[point.entry_id].append(point)
        entries = sorted(
            board.entries.filter(pk__in=points).select_related("account"),
            key=attrgetter("implementation", "account.username"),
        )
        page = links.case(kernel.name, case.name, board.device.name, board.timing, branch=branch)
        history = {
            "url": links.absolute_url(request, page),
            "board": board,
            "case": case,
            "series": [{"entry": entry, "points": points[entry.pk]} for entry in entries],
        }
        context = {"by_time": kernel.ranks_by == RanksBy.TIME}
        # With `.data`, the serializer would keep the points until a full garbage collection.
        return Response(HistorySerializer(context=context).to_representation(history))
