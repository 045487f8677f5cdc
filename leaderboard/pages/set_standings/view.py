"""Which implementation solves most of a problem set, and how often does it beat the baseline?"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from leaderboard.ingest.kernel_sync import sync_for_reader
from leaderboard.models import Device, Kernel
from leaderboard.pages.common.colours import colours_across, load_colours
from leaderboard.pages.set_standings import next_steps, speedup_map
from leaderboard.pages.set_standings.choice import SetChoice, read_choice
from leaderboard.pages.set_standings.tallies import TallyNames, fast_p_chart, tallies_table
from leaderboard.rankings.across_kernels import SetStandings, tally
from leaderboard.rankings.cannot_tell import set_aside
from leaderboard.rankings.kernel_sets import NO_SET, by_set, choose_kernels, public_kernels
from leaderboard.rankings.ranking import fallback_presets
from leaderboard.rankings.set_boards import SetBoards, listed_boards, load_set_boards
from leaderboard.web.responses import page, respond

_TEMPLATE = "pages/standings.html"


@page
def standings(request: HttpRequest) -> HttpResponse:
    choice = read_choice(request)
    # A folder that nobody has run yet counts towards every share.
    sync_for_reader()
    every = public_kernels()
    sets = by_set(every)
    if not (choice.set_name or choice.globs) and len(sets) > 1:
        choice = replace(choice, set_name=_most_measured(sets, choice.device))
    try:
        kernels, aside = set_aside(choose_kernels(every, choice.set_name, choice.globs))
        boards = load_set_boards(kernels, choice.device, choice.timing)
    except Http404 as refusal:
        # With the form and the sets, so that the next try is at hand.
        shown = {"choice": choice, "switches": [choice.set_switch(list(sets))], "refusal": refusal}
        return render(request, _TEMPLATE, shown, status=404)
    choice = replace(choice, device=boards.device.name if boards.device else None)
    found, preset, fallback = _rank(choice, boards)
    colours = colours_across(load_colours([kernel.pk for kernel in kernels]).values())
    names = TallyNames(found.entries, colours, choice.device)
    context = {
        "choice": choice,
        "kernel_count": len(kernels),
        "set_aside": list(aside.items()),
        "switches": [choice.set_switch(list(sets)), *choice.board_switches(boards, preset)],
        **_verdict(found, names),
        **fallback,
        "is_empty": not found.entries and bool(kernels or not aside),
        "has_smoke": "smoke" in boards.presets,
        "run_command": "" if found.entries else next_steps.run_all(kernels, every, boards.device),
        "baselines": next_steps.missing_baselines(found, every, preset),
        "entries": tallies_table(found, names),
        "chart": fast_p_chart(found, names),
        "speedups": speedup_map.speedup_table(found, names, preset, len(boards.timings) > 1),
        "ramp": speedup_map.RAMP,
    }
    return respond(request, _TEMPLATE, context)


def _most_measured(sets: Mapping[str, Sequence[Kernel]], device: str | None) -> str:
    wanted = Device.objects.find(device) if device else None
    measured = {kernel for kernel, on in listed_boards() if not wanted or on == wanted.pk}
    counts = {name: sum(kernel.pk in measured for kernel in sets[name]) for name in sets}
    # Standings are for problem sets. The kernels of none have little in common.
    return max(sets, key=lambda name: (name != NO_SET and counts[name] > 0, counts[name]))


def _rank(choice: SetChoice, boards: SetBoards) -> tuple[SetStandings, str | None, dict[str, Any]]:
    """The standings, the preset that they are over, and what to say of runs of a preset alone."""
    preset, rankings = choice.preset, boards.rank(choice.preset)
    passed = Counter(name for ranking in rankings.values() for name in fallback_presets(ranking))
    notice = {}
    if passed and not preset:
        [(widest, count)] = passed.most_common(1)
        falls_back = not (choice.cases or any(each.ranked for each in rankings.values()))
        if falls_back:
            preset, rankings = widest, boards.rank(widest)
        link = replace(choice, preset=widest, cases=None).link()
        notice = {"widest": widest, "falls_back": falls_back, "partly": count, "widest_link": link}
    return tally(boards.kernels, rankings), preset, notice


def _verdict(found: SetStandings, names: TallyNames) -> dict[str, Any]:
    """What the sentence at the top says."""
    if not (leader := next((entry for entry in found.entries if entry.solved), None)):
        return {}
    return {
        "leader": leader,
        "leader_cell": names.cell(leader)._replace(value=names.label(leader)),
        "level_count": sum(entry.fast_1 == leader.fast_1 for entry in found.entries) - 1,
    }
