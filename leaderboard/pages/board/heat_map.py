"""Cases by entries: how far each entry is behind the best on each case."""

from bisect import bisect_left
from functools import partial

from leaderboard.models.versions import CaseSummary
from leaderboard.pages.common.measures import Measure
from leaderboard.pages.common.scope import Scope, ranked_labels
from leaderboard.rankings.types import BoardCase, RankedEntry, Ranking
from leaderboard.web import formats
from leaderboard.web.tables.model import Cell, Column, Table
from zoo.results import Status

# The upper ends of the classes h0 to h6 of static/css/colours.css; h7 is the rest.
_STEPS = (1.0, 1.1, 1.25, 1.5, 2.0, 4.0, 10.0)
RAMP = ("best", *(f"≤ {step:g}×" for step in _STEPS[1:]), f"> {_STEPS[-1]:g}×")

# Above this many, the entries' names are turned on their side and the cells shrink.
_ROOMY_ENTRIES = 8
_ENTRIES_ON_A_PAGE = 60
_CELLS_ON_A_PAGE = 3_000

_Row = tuple[BoardCase, float | None]


def heat_table(scope: Scope, ranking: Ranking) -> Table[_Row]:
    measure, entries = scope.measure, ranking.entries
    labels = ranked_labels(entries)
    shown = {entry.entry_id for entry in entries[:_ENTRIES_ON_A_PAGE]}
    more = f" The first {len(shown)} of {len(entries):,} entries; the exports have all."
    is_crowded = len(entries) > _ROOMY_ENTRIES
    columns: list[Column[_Row]] = [
        Column("case", "Case", lambda row: scope.case_cell(row[0]), css="name"),
        Column(f"best_{measure.key}", "Best", lambda row: row[1], measure.show, css="tight minor"),
        *(
            Column(
                labels[entry.entry_id],
                labels[entry.entry_id],
                partial(_gap, measure, entry, is_crowded),
                formats.factor,
                hint=labels[entry.entry_id] + ("" if entry.rank else " (unranked)"),
                css="gap" if entry.rank else "gap unranked",
                colour=scope.colour(entry.implementation),
                reserved=False,
                only=None if entry.entry_id in shown else "export",
            )
            for entry in entries
        ),
    ]
    return Table(
        "gaps",
        "Gap to the best",
        columns,
        [
            (case, ranking.best.get(case.id) or _best(measure, ranking, case))
            for case in ranking.cases
        ],
        caption="How many times slower than the best ranked entry, case by case."
        + more * (len(entries) > len(shown)),
        empty="No case has been measured.",
        css="pinned heat crowded" if is_crowded else "pinned heat",
        page_size=min(max(_CELLS_ON_A_PAGE // max(len(shown), 1), 10), 100),
    )


def _best(measure: Measure, ranking: Ranking, case: BoardCase) -> float | None:
    """For a board on which no entry is ranked. One that is wrong on any case sets no best."""
    found = (entry.cells.get(case.id) for entry in ranking.entries if not entry.failed_cases)
    return min((c.value for c in found if c and c.value), key=measure.cost, default=None)


def _gap(measure: Measure, entry: RankedEntry, is_crowded: bool, row: _Row) -> Cell:
    case, best = row
    cell = entry.cells.get(case.id)
    if cell is None:
        return Cell(None, hint="not run")
    if cell.value and best is None:
        return Cell(None, css="quiet", hint=measure.show(cell.value))
    if cell.value is None or (gap := measure.gap(cell.value, best)) is None:
        return _without_value(cell, is_crowded)
    text = _terse(gap) if is_crowded else None
    # Speed that comes with wrong answers earns no colour.
    shade = "quiet" if entry.failed_cases else f"h{bisect_left(_STEPS, gap)}"
    return Cell(gap, text, css=shade, hint=measure.show(cell.value))


def _without_value(cell: CaseSummary, is_crowded: bool) -> Cell:
    if cell.status is Status.SKIPPED:
        return Cell(None, "skip", css="quiet", hint=cell.reason)
    if cell.status is Status.FAILED:
        return Cell(None, "fail", css="bad", hint=cell.reason)
    short, long = ("flag", "flagged") if cell.held else ("n/a", "not counted")
    return Cell(None, short if is_crowded else long, css="bad", hint=cell.reason)


def _terse(gap: float) -> str:
    """At most four characters."""
    if gap >= 999.5:
        return f"{gap / 1000:.0f}k" if gap < 999_500 else ">1M"
    return f"{gap:.{2 if gap < 9.995 else 0}f}"
