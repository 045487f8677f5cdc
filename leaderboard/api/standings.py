from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.ingest.kernel_sync import sync_for_reader
from leaderboard.rankings.standings import (
    NO_SET,
    choose_kernels,
    load_set_boards,
    public_kernels,
    set_aside,
    tally,
)
from leaderboard.web import links
from leaderboard.web.api import (
    BulkSerializer,
    ZooView,
    errors,
    names,
    number,
    optional,
    read_query,
    text,
)

_FAST = "The share of all the kernels on which it is right, and over {}x the baseline beyond noise."


class StandingsQuery(serializers.Serializer[Any]):
    device = optional("Default: the one on which most of the kernels have results.")
    kernel = names("Names or globs. Default: all.", default=list)
    set = optional(f'Only the kernels of this problem set; "{NO_SET}" for those of none.')
    preset = optional("Rank each kernel on this preset's cases.")
    timing = optional("Default: that of each kernel's default board on the device.")


class TallySerializer(BulkSerializer):
    implementation = text()
    account = text()
    solved = serializers.IntegerField(help_text="The kernels on whose board it has a rank.")
    fast_1 = serializers.FloatField(help_text=_FAST.format(1))
    fast_2 = serializers.FloatField(help_text=_FAST.format(2))
    speedup = number("The geometric mean over the kernels that it solved and that have a baseline.")
    model_speedup = number("Estimated for the whole of `model`.")
    attempted = serializers.IntegerField(help_text="The kernels on whose board it is listed.")
    failed = serializers.IntegerField(help_text="The kernels on which it fails a case.")
    unchecked = serializers.IntegerField(help_text="Of the solved, those that were only timed.")
    library_only = serializers.IntegerField(help_text="Of the solved, those left to PyTorch.")
    is_baseline = serializers.BooleanField(help_text="Of any of the kernels.")


class ModelSerializer(serializers.Serializer[Any]):
    name = text("Empty unless the kernels were traced from one model.")
    share = number("The part of its time that these kernels' cases take.")
    best_speedup = number("Estimated, with the best entry of each case.")
    why_not = text("Why traced kernels give no estimate.")


class StandingsSerializer(serializers.Serializer[Any]):
    url = text("The standings' page.")
    device = text("Null while none of the kernels has a result.", allow_null=True)
    preset = text(allow_null=True)
    presets = names("Those that could be chosen.")
    kernels = names("Those that count, with results or without.")
    set_aside = serializers.DictField(
        child=text(),
        help_text="By kernel that counts for nobody: why it cannot tell right from wrong.",
    )
    without_baseline = names("The kernels on which an entry has a rank, but the baseline has none.")
    model = ModelSerializer()
    entries = TallySerializer(many=True)


class Standings(ZooView):
    @extend_schema(
        operation_id="read_standings",
        parameters=[StandingsQuery],
        responses={200: StandingsSerializer, **errors(404)},
    )
    def get(self, request: Request) -> Response:
        """Each implementation and account across many kernels on one device model, best first."""
        query = read_query(request, StandingsQuery)
        set_name, preset, timing = (query.get(name) or None for name in ("set", "preset", "timing"))
        globs = [glob for glob in query["kernel"] if glob] or ([] if set_name else ["*"])
        # A folder that nobody has run yet counts towards every share.
        sync_for_reader()
        kernels, aside = set_aside(choose_kernels(public_kernels(), set_name, globs))
        boards = load_set_boards(kernels, query.get("device"), timing)
        standings = tally(kernels, boards.rank(preset))
        device = boards.device.name if boards.device else None
        page = links.page(
            "standings", set=set_name, kernel=globs, device=device, timing=timing, preset=preset
        )
        answer = {
            "url": links.absolute_url(request, page),
            "device": device,
            "preset": preset,
            "presets": boards.presets,
            "kernels": [kernel.name for kernel in kernels],
            "set_aside": aside,
            "without_baseline": [each.board.kernel.name for each in standings.without_baseline],
            "model": standings.model,
            "entries": standings.entries,
        }
        return Response(StandingsSerializer(answer).data)
