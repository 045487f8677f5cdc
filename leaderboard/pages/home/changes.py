"""The boards' latest changes, as the home page shows them."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from leaderboard.rankings.leaders import BoardSummary
from leaderboard.series.progress import ScoreChange
from leaderboard.web import cells, formats, links
from leaderboard.web.tables.model import Cell, Column, Table, Tone

_LISTED = 8
_TONES: dict[str, Tone] = {"slower": "bad", "fails": "bad", "faster": "good", "won": "info"}


class BoardChange(NamedTuple):
    summary: BoardSummary
    change: ScoreChange

    @property
    def implementation(self) -> str:
        return self.summary.names[str(self.change["entry_id"])]

    @property
    def placed_at(self) -> datetime:
        return datetime.fromisoformat(self.change["placed_at"])

    @property
    def words(self) -> str:
        kind, ratio = self.change["kind"], self.change["ratio"]
        return {"won": "took the lead", "fails": "fails"}.get(kind) or formats.change(ratio or 1)

    @property
    def address(self) -> str:
        new, old = self.change["submission_id"], self.change["previous_id"]
        is_compared = old and self.change["kind"] != "fails"
        return links.compare(old, new) if old and is_compared else links.submission(new)

    def cell(self) -> Cell:
        kind = self.change["kind"]
        hint = f"{self.implementation}, {self.placed_at.date()}"
        return Cell(kind, self.words, self.address, tone=_TONES[kind], hint=hint)


def latest(summaries: Iterable[BoardSummary]) -> list[BoardChange]:
    """Newest first."""
    found = [BoardChange(summary, change) for summary in summaries for change in summary.changes]
    return sorted(found, key=lambda each: each.change["placed_at"], reverse=True)[:_LISTED]


def changes_table(
    changes: list[BoardChange],
    colours: Mapping[int, Mapping[str, int]],
    address_of: Callable[[BoardSummary], str],
) -> Table[BoardChange]:
    def kernel(row: BoardChange) -> Cell:
        return Cell(row.summary.board.kernel.name, href=f"{address_of(row.summary)}#history")

    def implementation(row: BoardChange) -> Cell:
        colour = colours[row.summary.board.kernel_id].get(row.implementation)
        href = links.submission(row.change["submission_id"])
        return Cell(row.implementation, href=href, colour=colour)

    def former(row: BoardChange) -> Cell | None:
        if row.change["kind"] != "won":
            return None
        name = row.summary.names[str(row.change["previous_entry_id"])]
        return Cell(name, f"{formats.change(row.change['ratio'] or 1)} than {name}", css="quiet")

    columns: list[Column[BoardChange]] = [
        Column("kernel", "Kernel", kernel, css="short"),
        Column("implementation", "Implementation", implementation, css="short"),
        Column("change", "Change", BoardChange.cell),
        Column("ratio", "Ratio", lambda row: row.change["ratio"], formats.factor, only="export"),
        Column("former_leader", "", former, css="short minor"),
        Column("device", "Device", lambda row: row.summary.board.device.name, css="short"),
        Column("commit", "Commit", lambda r: cells.commit_link(r.change["commit_id"]), css="mono"),
        Column("date", "Date", lambda row: Cell(row.placed_at, str(row.placed_at.date()))),
    ]
    caption = "Scores that moved by more than noise, and new leaders."
    shown = cells.hide_empty(columns, changes)
    return Table("changes", "Latest changes", shown, changes, caption=caption, sortable=False)
