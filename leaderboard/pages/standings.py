"""Which implementation solves most of a problem set, and how often does it beat the baseline?"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.ingest.kernel_sync import sync_for_reader
from leaderboard.models import Device, Kernel
from leaderboard.pages.common import commands
from leaderboard.pages.common.charts import Chart, line
from leaderboard.pages.common.colours import PALETTE_SIZE, colours_across, load_colours
from leaderboard.pages.common.ranks import account_column
from leaderboard.pages.common.scope import EntryName, Option, name_entries
from leaderboard.rankings.ranking import fallback_presets
from leaderboard.rankings.standings import (
    NO_SET,
    Attempt,
    SetBoards,
    SetStandings,
    Tally,
    by_set,
    choose_kernels,
    listed_boards,
    load_set_boards,
    public_kernels,
    set_aside,
    tally,
)
from leaderboard.rankings.types import Ranking
from leaderboard.web import cells, formats, links, query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Mark, Table

_TEMPLATE = "pages/standings.html"

_OFFERED = 12
Switch = tuple[str, list[Option]]

# The ends of the curves' axis, as powers of two: where it starts, and where it may stop.
_LOWEST, _LEAST_END, _HIGHEST = -3, 2, 7

# Classes of static/css/colours.css.
_RAMP = {
    "h5": "< 0.25×",
    "h3": "< 0.5×",
    "h2": "slower",
    "level": "tie",
    "f1": "faster",
    "f2": "> 2×",
    "f3": "> 4×",
}
_ROOMY_ENTRIES = 8
_ENTRIES_ON_A_PAGE = 40
_CELLS_ON_A_PAGE = 2_500

# A kernel, and the address of its board or, where it has none, of its problem.
_KernelRow = tuple[Kernel, str]

_KERNELS_LINKED = 3
_MOST_COMMANDS = 10


@dataclass(frozen=True)
class SetChoice:
    """What the standings' address chooses, and the links that change it."""

    set_name: str | None = None
    globs: Sequence[str] = ()
    device: str | None = None
    timing: str | None = None
    preset: str | None = None
    # "all" keeps the page from falling back to a preset.
    cases: str | None = None

    @property
    def title(self) -> str:
        """Empty for all kernels."""
        parts = [self.set_name and title_of_set(self.set_name), *self.globs]
        return ", ".join(part for part in parts if part and part != "*")

    def link(self) -> str:
        board = {"device": self.device, "timing": self.timing, "preset": self.preset}
        return links.page(
            "standings", set=self.set_name, kernel=self.globs, **board, cases=self.cases
        )

    def set_switch(self, sets: Sequence[str]) -> Switch:
        """Other kernels may have other devices, timings and presets, so those are left behind."""
        options = [
            Option(title_of_set(name), SetChoice(name).link(), name == self.set_name)
            for name in sets
            if sets[1:]
        ]
        return "Set", [
            Option("all kernels", SetChoice(globs=["*"]).link(), not self.title),
            *options,
        ]

    def board_switches(self, boards: SetBoards, preset: str | None) -> list[Switch]:
        """`preset` is the one shown, which may be a fallback."""
        devices = {device.name for device in (*boards.devices, boards.device) if device}
        switches = {
            "Device": [
                Option(name, replace(self, device=name, timing=None).link(), name == self.device)
                for name in sorted(devices)
            ],
            "Timing": [
                Option(name or "default", replace(self, timing=name).link(), name == self.timing)
                for name in (None, *boards.timings[:_OFFERED])
                if boards.timings[1:]
            ],
            "Cases": [
                Option(
                    name or "all",
                    replace(self, preset=name, cases=None if name else "all").link(),
                    name == preset,
                )
                for name in dict.fromkeys([None, *boards.presets[:_OFFERED], preset])
                if boards.presets and boards.boards
            ],
        }
        return [(title, options) for title, options in switches.items() if options]


class TallyNames:
    """How the page calls, colours and links each entry."""

    def __init__(
        self, entries: Sequence[Tally], colours: Mapping[str, int], device: str | None
    ) -> None:
        keys = [(entry.implementation, entry.account) for entry in entries]
        self._names, self.device = name_entries({key: key for key in keys}, colours), device

    def __getitem__(self, entry: Tally) -> EntryName:
        return self._names[entry.implementation, entry.account]

    def cell(self, entry: Tally) -> Cell:
        label, name, account, colour = self[entry]
        href = links.page("submissions", implementation=name, account=account, device=self.device)
        return Cell(name, label, href, colour=colour)


@dataclass(frozen=True)
class MissingBaseline:
    # Empty where the kernels name no baseline for this kind of device.
    name: str
    has_failed: bool
    # The first few kernels, each with the address of its board.
    kernels: Sequence[tuple[str, str]]
    more: int
    command: str
    # The kernels that the command leaves for the next time.
    left: int


@page
def standings(request: HttpRequest) -> HttpResponse:
    choice = _read_choice(request)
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
        "model": found.model,
        "is_cpu": boards.device and boards.device.kind == "cpu",
        "is_empty": not found.entries and bool(kernels or not aside),
        "has_smoke": "smoke" in boards.presets,
        "run_command": "" if found.entries else _run_all(kernels, every, boards.device),
        "baselines": _missing_baselines(found, every, preset),
        "entries": _tallies_table(found, names),
        "chart": _fast_p_chart(found, names),
        "speedups": _speedup_table(found, names, preset, len(boards.timings) > 1),
        "ramp": _RAMP,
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
        "leader_cell": names.cell(leader)._replace(value=names[leader].label),
        "level_count": sum(entry.fast_1 == leader.fast_1 for entry in found.entries) - 1,
    }


def _read_choice(request: HttpRequest) -> SetChoice:
    return SetChoice(
        set_name=query.text(request, "set"),
        globs=[glob for text in query.texts(request, "kernel") if (glob := text.strip())],
        device=query.text(request, "device"),
        timing=query.text(request, "timing"),
        preset=query.text(request, "preset"),
        cases=query.choice(request, "cases", ["all"]),
    )


# The entries across a set of kernels: their table, and their curves of fast_p.


def _tallies_table(standings: SetStandings, names: TallyNames) -> Table[Tally]:
    entries, total = standings.entries, len(standings.kernels)

    # One number of decimals, so that the digits line up.
    show_share = "{:.1%}".format if 100 % max(total, 1) else formats.share

    def name(entry: Tally) -> Cell:
        marks = [Mark("baseline")] if entry.is_baseline else []
        if entry.unchecked:
            hint = "Timed, but never compared with a reference"
            marks.append(Mark(f"{entry.unchecked:,} unchecked", "warn", hint))
        if (count := entry.library_only) and not entry.is_baseline:
            share = f"{count:,} " if count < entry.solved else ""
            marks.append(cells.LIBRARY_ONLY._replace(text=share + cells.LIBRARY_ONLY.text))
        return names.cell(entry)._replace(marks=marks)

    def bar(entry: Tally) -> Cell | None:
        share = entry.fast_1
        return Cell(share, colour=names[entry].colour, bar=(0, share)) if share else None

    def fast(factor: int, css: str = "") -> Column[Tally]:
        def cell(entry: Tally) -> Cell:
            share = entry.fast(factor)
            return Cell(share, css=css, hint=f"{round(share * total):,} of {total:,} kernels")

        hint = f"fast_{factor}: right, and over {factor}× the baseline by more than noise"
        return Column(f"fast_{factor}", f"Over {factor}×", cell, show_share, hint=hint)

    def speedup(entry: Tally) -> Cell:
        over = formats.counted(len(entry.sure_speedups), "kernel")
        return Cell(entry.speedup, hint=f"Over {over}")

    columns: list[Column[Tally]] = [
        Column("implementation", "Implementation", name, css="name"),
        Column("bar", "", bar, css="bars minor", only="page"),
        fast(1, "strong"),
        fast(2),
        Column("solved", "Solved", lambda e: e.solved, formats.count, hint="Ranked on its board"),
        Column(
            "speedup",
            "Speed-up",
            speedup,
            formats.factor,
            hint="The geometric mean over the kernels that it solved and that have a baseline",
        ),
        Column(
            "model_speedup",
            "Whole model",
            lambda e: Cell(e.model_speedup, css="strong"),
            formats.factor,
            hint="Estimated, for the forward pass. A case it does not win counts as the baseline",
        ),
        Column("best_model_speedup", "", lambda _: standings.model.best_speedup, only="export"),
        Column("failed", "Failed", lambda e: e.failed, formats.count),
        Column("attempted", "Attempted", lambda e: e.attempted, formats.count),
        account_column(entries),
    ]
    caption = (
        f"Shares are of all {formats.counted(total, 'kernel')}, attempted or not. "
        "A tie within noise is not faster."
    )
    shown = cells.hide_empty(columns, entries)
    return Table("entries", "Entries", shown, entries, caption=caption, page_size=20)


def _fast_p_chart(standings: SetStandings, names: TallyNames) -> Chart | None:
    compared = [entry for entry in standings.entries if entry.sure_speedups]
    if not (shown := compared[:PALETTE_SIZE]):
        return None
    fastest = max(entry.sure_speedups[-1] for entry in shown)
    low, high = 2.0**_LOWEST, 2.0 ** min(max(math.ceil(math.log2(fastest)), _LEAST_END), _HIGHEST)
    colours = [names[entry].colour for entry in shown]
    series = [
        # Two accounts' entries of one name have one colour.
        {**line(names[entry], _steps(entry, low, high)), "dashed": colours[at] in colours[:at]}
        for at, entry in enumerate(shown)
    ]
    caption = "fast_p: the share of the kernels that is right, and over p times the baseline."
    if len(compared) > len(shown):
        caption += f" The first {len(shown)} of {len(compared):,} entries."
    data = {"kind": "shares", "series": series, "total": len(standings.kernels)}
    return Chart("fast", "Right and faster", caption, data)


def _steps(entry: Tally, low: float, high: float) -> list[dict[str, Any]]:
    """Each share holds from its point to the next."""
    places = {low, 1.0, 2.0, high, *(sure for sure in entry.sure_speedups if low < sure < high)}
    return [{"x": place, "y": entry.fast(place)} for place in sorted(places)]


# Kernels by entries: each entry's speed-up over the baseline on each kernel.


def _speedup_table(
    standings: SetStandings, names: TallyNames, preset: str | None, names_timing: bool
) -> Table[_KernelRow]:
    def address(kernel: Kernel) -> str:
        if (ranking := standings.rankings.get(kernel.pk)) is None:
            return links.problem(kernel.name)
        timing = ranking.board.timing if names_timing else None
        return links.board(kernel.name, names.device, timing, preset=preset)

    def name(row: _KernelRow) -> Cell:
        return Cell(row[0].name, href=row[1], css="" if standings.entries else "link")

    entries = standings.entries
    shown, is_crowded = min(len(entries), _ENTRIES_ON_A_PAGE), len(entries) > _ROOMY_ENTRIES
    columns: list[Column[_KernelRow]] = [
        Column("kernel", "Kernel", name, css="name"),
        *(
            Column(
                names[entry].label,
                names[entry].label,
                partial(_speedup_cell, entry, is_crowded),
                formats.factor,
                hint=names[entry].label,
                css="gap",
                colour=names[entry].colour,
                reserved=False,
                only=None if index < shown else "export",
            )
            for index, entry in enumerate(entries)
        ),
    ]
    caption = "How many times as fast as the baseline, kernel by kernel."
    if len(entries) > shown:
        caption += f" The first {shown} of {len(entries):,} entries; the exports have all."
    return Table(
        "speedups",
        "Speed-ups" if entries else "Kernels",
        columns,
        [(kernel, address(kernel)) for kernel in standings.kernels],
        caption=caption if entries else "",
        css="pinned heat linked" + " crowded" * is_crowded,
        page_size=min(_CELLS_ON_A_PAGE // max(shown, 1), 250),
    )


def _speedup_cell(tallied: Tally, is_crowded: bool, row: _KernelRow) -> Cell:
    kernel, href = row
    if (attempt := tallied.attempts.get(kernel.pk)) is None:
        return Cell(None)
    entry = attempt.entry
    if entry.rank is None:
        text, css = ("fail", "bad") if entry.failed_cases else ("n/a", "quiet")
        return Cell(None, text, href, css, entry.reason)
    if not entry.speedup:
        return Cell(None, "ok", href, "level", "Right, but there is no baseline")
    terse = _terse(entry.speedup) if is_crowded else None
    hint = "Library only" if entry.library_only else ""
    return Cell(entry.speedup, terse, href, _shade(attempt), hint)


def _shade(attempt: Attempt) -> str:
    sure, speedup = attempt.sure_speedup or 0, attempt.entry.speedup or 0
    if attempt.is_tied:
        return "level"
    if sure > 1:
        return "f3" if sure > 4 else "f2" if sure > 2 else "f1"
    return "h5" if speedup < 0.25 else "h3" if speedup < 0.5 else "h2"


def _terse(speedup: float) -> str:
    """At most four characters."""
    if not 0.005 <= speedup < 9999.5:
        return "<.01" if speedup < 1 else ">10k"
    return f"{speedup:.{2 if speedup < 9.995 else 0}f}"


# What a set's standings lack, and the commands that add it.


def _run_all(kernels: Sequence[Kernel], every: Sequence[Kernel], device: Device | None) -> str:
    """Runs the implementations in the kernels' folders. Empty if none has a folder."""
    names = [kernel.name for kernel in kernels if kernel.defined]
    globs, _ = _globs(names, names, every)
    kind = device.kind if device else ""
    return "\n".join(commands.run_rest(glob, kind) for glob in globs)


def _missing_baselines(
    standings: SetStandings, every: Sequence[Kernel], preset: str | None
) -> list[MissingBaseline]:
    groups: dict[tuple[str, bool, bool], list[Ranking]] = defaultdict(list)
    for ranking in standings.without_baseline:
        kernel, kind = ranking.board.kernel, ranking.board.device.kind
        of_any_kind = " or ".join(sorted({*kernel.baselines.values()}))
        name = kernel.baselines.get(kind, "") if kind else of_any_kind
        has_failed = any(entry.is_baseline and entry.failed_cases for entry in ranking.entries)
        can_run = bool(name and kind and has_reference(kernel) and name.isprintable())
        groups[name, has_failed, can_run].append(ranking)
    missing = []
    for (name, has_failed, can_run), rankings in groups.items():
        boards = [ranking.board for ranking in rankings]
        kind, lines, left = boards[0].device.kind, [], 0
        if can_run:
            alike = [k.name for k in standings.kernels if k.baselines.get(kind) == name]
            globs, left = _globs([board.kernel.name for board in boards], alike, every)
            for glob in globs:
                line = commands.run(glob, implementation=name, device=kind, preset=preset or "")
                # A glob also takes in kernels that have their baseline.
                lines.append(line + " --stale" * (glob.endswith("*") and not has_failed))
        linked = [
            (b.kernel.name, links.board(b.kernel.name, b.device.name, b.timing, preset=preset))
            for b in boards[:_KERNELS_LINKED]
        ]
        more = len(boards) - len(linked)
        missing.append(MissingBaseline(name, has_failed, linked, more, "\n".join(lines), left))
    return missing


def _globs(
    names: Sequence[str], allowed: Sequence[str], every: Sequence[Kernel]
) -> tuple[Sequence[str], int]:
    """For `--kernel`: one glob that stays within the allowed, or else the first names.

    Also how many names that leaves out.
    """
    others = {kernel.name for kernel in every if kernel.defined}.difference(allowed)
    if len(names) > _KERNELS_LINKED and (glob := commands.glob_for(names, others)):
        return [glob], 0
    return names[:_MOST_COMMANDS], len(names[_MOST_COMMANDS:])


def title_of_set(name: str) -> str:
    return "Other kernels" if name == NO_SET else name
