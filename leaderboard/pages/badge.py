"""An entry's rank as an image for a README."""

import unicodedata

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import patch_cache_control

from leaderboard.models import Board, Kernel
from leaderboard.rankings.ranking import rank
from leaderboard.web import query
from leaderboard.web.responses import page
from zoo.errors import excerpt

_PADDING_PX = 7


@page
def badge(request: HttpRequest) -> HttpResponse:
    """Without an implementation, it names the leader."""
    kernel = Kernel.objects.find(query.required(request, "kernel"))
    board = Board.objects.find(kernel, query.text(request, "device"), query.text(request, "timing"))
    name, account = query.text(request, "implementation"), query.text(request, "account")
    ranking = rank(board)
    fitting = (e for e in ranking.entries if name in (None, e.implementation))
    if (entry := next((e for e in fitting if account in (None, e.account)), None)) is None:
        raise Http404(f'This board has no entry "{excerpt(name or account or "")}".')
    # `excerpt` spells out the control characters that XML cannot hold.
    label = f"{excerpt(kernel.name, 30)} on {excerpt(board.device.name, 40)}"
    place = f"#{entry.rank} of {len(ranking.ranked)}" if entry.rank else "unranked"
    message = f"{excerpt(entry.implementation, 30)}: {place}"
    left, right = (_width_px(text) + 2 * _PADDING_PX for text in (label, message))
    context = {
        "parts": [
            (label, 0, left, "#3b4656"),
            (message, left, right, {None: "#6b7480", 1: "#00796b"}.get(entry.rank, "#0b5fc2")),
        ],
        "title": f"{label}, {message}",
        "width": left + right,
        "padding": _PADDING_PX,
        "both_paddings": -2 * _PADDING_PX,
    }
    response = render(request, "pages/badge.svg", context, content_type="image/svg+xml")
    patch_cache_control(response, no_cache=True)
    return response


def _width_px(text: str) -> int:
    """An estimate for 11 px Verdana. The image stretches the text to fit it."""

    def width(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW":
            return 10.5
        return 3.9 if letter in " .,:;!|'()[]-fijlrtI" else 7.5 if letter.isupper() else 6.8

    return round(sum(map(width, text)))
