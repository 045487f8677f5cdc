"""Which implementation solves most of a problem set, and how often does it beat the baseline?"""

from collections import Counter
from collections.abc import Mapping, Sequence

from django.http import HttpRequest, HttpResponse

from leaderboard.ingest.kernel_sync import sync_for_reader
from leaderboard.models import Device, Kernel
from leaderboard.pages.common.colours import colours_across, load_colours
from leaderboard.pages.common.scope import Option
from leaderboard.pages.common.sets import title_of_set
from leaderboard.pages.set_standings import next_steps, speedup_map
from leaderboard.pages.set_standings.tallies import TallyNames, fast_p_chart, tallies_table
from leaderboard.rankings.across_kernels import tally
from leaderboard.rankings.kernel_sets import by_set, choose_kernels, public_kernels
from leaderboard.rankings.ranking import fallback_presets
from leaderboard.rankings.set_boards import SetBoards, listed_boards, load_set_boards
from leaderboard.web import links, query
from leaderboard.web.responses import page, respond

_OFFERED = 12


@page
def standings(request: HttpRequest) -> HttpResponse:
    set_name, device, timing, preset = (
        query.text(request, name) for name in ("set", "device", "timing", "preset")
    )
    globs = [glob for text in query.texts(request, "kernel") if (glob := text.strip())]
    # A folder that nobody has run yet counts towards every share.
    sync_for_reader()
    every = public_kernels()
    sets = by_set(every)
    if not (set_name or globs) and len(sets) > 1:
        set_name = _most_measured(sets, device)
    kernels = choose_kernels(every, set_name, globs)
    boards = load_set_boards(kernels, device, timing)
    rankings = boards.rank(preset)
    partly = Counter(name for each in rankings.values() for name in fallback_presets(each))
    widest, partly_count = partly.most_common(1)[0] if partly and not preset else ("", 0)
    wants_all = query.choice(request, "cases", ["all"])
    if falls_back := bool(
        widest and not wants_all and not any(r.ranked for r in rankings.values())
    ):
        preset, rankings = widest, boards.rank(widest)
    found = tally(kernels, rankings)
    colours = colours_across(load_colours([kernel.pk for kernel in kernels]).values())
    device = boards.device.name if boards.device else None
    names = TallyNames(found.entries, colours, device)
    chosen: dict[str, links.Argument] = {
        "set": set_name,
        "kernel": globs,
        "device": device,
        "timing": timing,
        "preset": None if falls_back else preset,
        "cases": wants_all,
    }
    leader = next((entry for entry in found.entries if entry.solved), None)
    context = {
        "title": ", ".join(
            [title_of_set(set_name)] if set_name else [g for g in globs if g != "*"]
        ),
        "chosen": chosen,
        "kernel_count": len(kernels),
        "switches": _switches(chosen, list(sets), boards, preset),
        "leader": leader,
        "leader_cell": leader and names.cell(leader)._replace(value=names.label(leader)),
        "level_count": leader and sum(e.fast_1 == leader.fast_1 for e in found.entries) - 1,
        "widest": widest,
        "falls_back": falls_back,
        "partly_count": partly_count,
        "widest_link": links.page("standings", **chosen | {"preset": widest, "cases": None}),
        "has_smoke": "smoke" in boards.presets,
        "run_command": next_steps.run_all(kernels, every, boards.device),
        "baselines": next_steps.missing_baselines(found, every, preset),
        "entries": tallies_table(found, names),
        "chart": fast_p_chart(found, names),
        "speedups": speedup_map.speedup_table(found, names, preset, len(boards.timings) > 1),
        "ramp": speedup_map.RAMP,
    }
    return respond(request, "pages/standings.html", context)


def _most_measured(sets: Mapping[str, Sequence[Kernel]], device: str | None) -> str:
    wanted = Device.objects.find(device) if device else None
    measured = {kernel for kernel, on in listed_boards() if not wanted or on == wanted.pk}
    return max(sets, key=lambda name: sum(kernel.pk in measured for kernel in sets[name]))


def _switches(
    chosen: Mapping[str, links.Argument], sets: Sequence[str], boards: SetBoards, preset: str | None
) -> list[tuple[str, list[Option]]]:
    def option(text: str, current: bool, **changes: links.Argument) -> Option:
        return Option(text, links.page("standings", **{**chosen, **changes}), current)

    def of_kernels(text: str, current: bool, **choice: str) -> Option:
        # Other kernels may have other devices, timings and presets.
        return Option(text, links.page("standings", **choice), current)

    is_all = not chosen["set"] and chosen["kernel"] in ([], ["*"])
    devices = sorted({*boards.devices, *filter(None, [boards.device])}, key=lambda d: d.name)
    switches = {
        "Set": [
            of_kernels("all kernels", is_all, kernel="*"),
            *(of_kernels(title_of_set(s), s == chosen["set"], set=s) for s in sets if sets[1:]),
        ],
        "Device": [option(d.name, d == boards.device, device=d.name, timing=None) for d in devices],
        "Timing": [
            option(name or "default", name == chosen["timing"], timing=name)
            for name in (None, *boards.timings[:_OFFERED])
            if boards.timings[1:]
        ],
        "Cases": [
            option(name or "all", name == preset, preset=name, cases=None if name else "all")
            for name in dict.fromkeys([None, *boards.presets[:_OFFERED], preset])
            if boards.presets and boards.boards
        ],
    }
    return [(title, options) for title, options in switches.items() if options]
