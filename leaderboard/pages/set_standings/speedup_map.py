"""Kernels by entries: each entry's speed-up over the baseline on each kernel."""

from functools import partial

from leaderboard.models import Kernel
from leaderboard.pages.set_standings.tallies import TallyNames
from leaderboard.rankings.across_kernels import Attempt, SetStandings, Tally
from leaderboard.web import formats, links
from leaderboard.web.tables.model import Cell, Column, Table

# Classes of static/css/colours.css.
RAMP = {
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


def speedup_table(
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
                names.label(entry),
                names.label(entry),
                partial(_cell, entry, is_crowded),
                formats.factor,
                hint=names.label(entry),
                css="gap",
                colour=names.colour(entry),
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


def _cell(entry: Tally, is_crowded: bool, row: _KernelRow) -> Cell:
    kernel, href = row
    if (attempt := entry.attempts.get(kernel.pk)) is None:
        return Cell(None)
    entry = attempt.entry
    if entry.rank is None:
        text, css = ("fail", "bad") if entry.failed_cases else ("n/a", "quiet")
        return Cell(None, text, href, css, entry.reason)
    if not entry.speedup:
        return Cell(None, "ok", href, "level", "Right, but there is no baseline")
    terse = _terse(entry.speedup) if is_crowded else None
    return Cell(entry.speedup, terse, href, _shade(attempt))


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
