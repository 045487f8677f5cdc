"""An entry's rank as an image for a README."""

import unicodedata
from collections.abc import Sequence
from functools import partial

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import patch_cache_control

from leaderboard.models import Board, Entry, Kernel, key_of
from leaderboard.rankings.ranking import rank, rank_widest
from leaderboard.web import query
from leaderboard.web.responses import page
from zoo.errors import excerpt

_PADDING_PX = 7
_GREY = "#6b7480"


@page
def badge(request: HttpRequest) -> HttpResponse:
    """Without an implementation, it names the leader."""
    kernel = Kernel.objects.find(query.required(request, "kernel"))
    boards = Board.objects.fitting(
        kernel, query.text(request, "device"), query.text(request, "timing")
    )
    name, account = query.text(request, "implementation"), query.text(request, "account")
    board, entry_ids = (
        _find_entries(boards, name, account) if name or account else (boards[0], None)
    )
    preset, ranking = rank_widest(rank(board), partial(rank, board))
    # Only a ranked entry is named without being asked for.
    fitting = (e for e in ranking.entries if entry_ids is None or e.entry_id in entry_ids)
    entry = next((e for e in fitting if name or e.rank), None)
    # `excerpt` spells out the control characters that XML cannot hold.
    label = f"{excerpt(kernel.name, 30)} on {excerpt(board.device.name, 40)}"
    message, colour = "none ranked", _GREY
    if entry:
        place = f"#{entry.rank} of {len(ranking.ranked)}" if entry.rank else "unranked"
        older = " (older version)" if entry.newer_submission_id else ""
        place += f" on {excerpt(preset, 20)}" if preset and entry.rank else ""
        message = f"{excerpt(entry.implementation, 30)}: {place}{older}"
        colour = {None: _GREY, 1: "#00796b"}.get(entry.rank, "#0b5fc2")
    left, right = (_width_px(text) + 2 * _PADDING_PX for text in (label, message))
    context = {
        "parts": [
            (label, 0, left, "#3b4656"),
            (message, left, right, colour),
        ],
        "title": f"{label}, {message}",
        "width": left + right,
        "padding": _PADDING_PX,
        "both_paddings": -2 * _PADDING_PX,
    }
    response = render(request, "pages/badge.svg", context, content_type="image/svg+xml")
    patch_cache_control(response, no_cache=True)
    return response


def _find_entries(
    boards: Sequence[Board], name: str | None, account: str | None
) -> tuple[Board, set[int]]:
    """On the first board that has any. A name alone means the account that used it first."""
    entries = Entry.objects.filter(board__in=boards, listed=True)
    entries = entries.filter(key=key_of(name)) if name else entries
    entries = entries.filter(account__username=account) if account else entries
    if not (first := entries.order_by("pk").first()):
        raise Http404(f'This board has no entry "{excerpt(name or account or "")}".')
    own = dict(entries.filter(account=first.account_id).values_list("pk", "board"))
    board = next(board for board in boards if board.pk in own.values())
    return board, set(own)


def _width_px(text: str) -> int:
    """An estimate for 11 px Verdana. The image stretches the text to fit it."""

    def width(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW":
            return 10.5
        return 3.9 if letter in " .,:;!|'()[]-fijlrtI" else 7.5 if letter.isupper() else 6.8

    return round(sum(map(width, text)))
