from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import orjson
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.api.base import ZooView, absolute_url
from leaderboard.api.fields import errors, number, optional, text
from leaderboard.api.leaderboard import BoardQuery
from leaderboard.api.paging import read_query
from leaderboard.models import Entry, RanksBy
from leaderboard.pages import links
from leaderboard.points import Row
from leaderboard.rankings.boards import find_board, find_kernel
from leaderboard.series import MAX_POINTS, find_case, read_rows


class HistoryQuery(BoardQuery):
    case = text(allow_blank=False)
    fingerprint = optional("Which edit of the case. Default: the ranked one.")
    implementation = optional()
    limit = serializers.IntegerField(
        min_value=1, max_value=MAX_POINTS, default=MAX_POINTS, help_text="Of the newest points."
    )


class PointSerializer(serializers.Serializer[Any]):
    submission = serializers.IntegerField()
    ran_at = serializers.DateTimeField()
    value = number("The time in seconds, or the rate in `ranks_by`.")
    time_s = number("The value, on kernels that rank by time.")
    noise = number()
    status = text("passed, not_accepted, failed, unchecked or skipped.")
    counts = serializers.BooleanField(help_text="Whether it can earn a rank.")
    reason = text("Why it does not count.")
    source_hash = text()
    commit = text()
    branch = text()
    dirty = serializers.BooleanField()


class SeriesSerializer(serializers.Serializer[Any]):
    implementation = text()
    account = text()
    points = PointSerializer(many=True, help_text="Oldest first.")


class HistorySerializer(serializers.Serializer[Any]):
    url = text("The case's page.")
    kernel = text()
    case = text()
    fingerprint = text()
    device = text()
    timing = text()
    ranks_by = text()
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
        kernel = find_kernel(query["kernel"])
        board = find_board(kernel, query.get("device"), query.get("timing"))
        case = find_case(kernel, query["case"], query.get("fingerprint") or None)
        branch, only = query.get("branch"), query.get("implementation")
        rows = read_rows(board, case, branch=branch, implementation=only, limit=query["limit"])
        points = _by_entry(rows, by_time=kernel.ranks_by == RanksBy.TIME)
        entries = Entry.objects.filter(board=board).values_list(
            "implementation", "account__username", "pk"
        )
        page = links.case(kernel.name, case.name, board.device.name, board.timing, branch=branch)
        return Response(
            {
                "url": absolute_url(request, page),
                "kernel": kernel.name,
                "case": case.name,
                "fingerprint": case.fingerprint,
                "device": board.device.name,
                "timing": board.timing,
                "ranks_by": kernel.ranks_by,
                "series": [
                    {"implementation": name, "account": account, "points": points[pk]}
                    for name, account, pk in sorted(entries)
                    if pk in points
                ],
            }
        )


def _by_entry(rows: Iterable[Row], by_time: bool) -> dict[int, list[dict[str, Any]]]:
    points = defaultdict(list)
    for _, at, run, entry, source, commit, branch, dirty, status, ok, _, value, noise, why in rows:
        points[entry].append(
            {
                "submission": run,
                "ran_at": at,
                "value": value,
                "time_s": value if by_time else None,
                "noise": noise,
                "status": status,
                "counts": ok,
                "reason": why,
                "source_hash": source,
                "commit": commit,
                "branch": branch,
                "dirty": dirty,
            }
        )
    return points
