"""The entries across a set of kernels: their table, and their curves of fast_p."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from leaderboard.pages.common.charts import Chart
from leaderboard.pages.common.colours import PALETTE_SIZE
from leaderboard.pages.common.scope import entry_labels
from leaderboard.pages.common.standings import account_column
from leaderboard.rankings.across_kernels import SetStandings, Tally
from leaderboard.web import cells, formats, links
from leaderboard.web.tables.model import Cell, Column, Mark, Table

# The ends of the curves' axis, as powers of two: where it starts, and where it may stop.
_LOWEST, _HIGHEST = -3, (2, 7)


class TallyNames:
    """How the page calls, colours and links each entry."""

    def __init__(
        self, entries: Sequence[Tally], colours: Mapping[str, int], device: str | None
    ) -> None:
        keys = [(entry.implementation, entry.account) for entry in entries]
        labels = entry_labels((index, *key) for index, key in enumerate(keys))
        self._labels = dict(zip(keys, labels.values(), strict=True))
        self._colours, self.device = colours, device

    def label(self, entry: Tally) -> str:
        return self._labels[entry.implementation, entry.account]

    def colour(self, entry: Tally) -> int:
        return self._colours.get(entry.implementation, 0)

    def cell(self, entry: Tally) -> Cell:
        name = entry.implementation
        href = links.page(
            "submissions", implementation=name, account=entry.account, device=self.device
        )
        return Cell(name, self.label(entry), href, colour=self.colour(entry))


def tallies_table(standings: SetStandings, names: TallyNames) -> Table[Tally]:
    entries, total = standings.entries, len(standings.kernels)

    # One number of decimals, so that the digits line up.
    show_share = "{:.1%}".format if 100 % max(total, 1) else formats.share

    def name(entry: Tally) -> Cell:
        marks = [Mark("baseline")] if entry.is_baseline else []
        if entry.unchecked:
            hint = "Timed, but never compared with a reference"
            marks.append(Mark(f"{entry.unchecked:,} unchecked", "warn", hint))
        return names.cell(entry)._replace(marks=marks)

    def bar(entry: Tally) -> Cell | None:
        share = entry.fast_1
        return Cell(share, colour=names.colour(entry), bar=(0, share)) if share else None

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


def fast_p_chart(standings: SetStandings, names: TallyNames) -> Chart | None:
    compared = [entry for entry in standings.entries if entry.sure_speedups]
    if not (shown := compared[:PALETTE_SIZE]):
        return None
    fastest = max(entry.sure_speedups[-1] for entry in shown)
    low, high = (
        2.0**_LOWEST,
        2.0 ** min(max(math.ceil(math.log2(fastest)), _HIGHEST[0]), _HIGHEST[1]),
    )
    colours = list(map(names.colour, shown))
    series = [
        {
            "name": names.label(entry),
            "colour": colour,
            # Two accounts' entries of one name have one colour.
            "dashed": colour in colours[:index],
            "points": _steps(entry, low, high),
        }
        for index, (entry, colour) in enumerate(zip(shown, colours, strict=True))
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
