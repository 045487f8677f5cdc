"""The entries' latest changes and the boards' new leaders, as the home page shows them."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from leaderboard.models import Submission
from leaderboard.pages.common.submission_list import change_cell
from leaderboard.rankings.leaders import BoardSummary
from leaderboard.series.changes import Change, by_entry, changed_runs
from leaderboard.web import cells, formats, links
from leaderboard.web.tables.model import Cell, Column, Table

_LISTED = 8
# Enough changed runs to find that many entries among them.
_SEARCHED = 500


class BoardChange(NamedTuple):
    summary: BoardSummary
    run: Submission
    # Worst first. With none, the run took the lead.
    changes: Sequence[Change] = ()

    def cell(self) -> Cell:
        if not self.changes:
            href = links.compare(self.summary.overtaken_id or 0, self.run.pk)
            return Cell("won", "took the lead", href, tone="info")
        return change_cell(self.changes)._replace(value=self.changes[0].kind)


def latest(
    summaries: Sequence[BoardSummary], leaders: Sequence[BoardSummary]
) -> tuple[list[BoardChange], dict[int, list[Change]]]:
    """Those of these boards, newest first. And by entry, the changes of these leaders."""
    boards = {summary.board.pk: summary for summary in summaries}
    newest = changed_runs().filter(entry__board__in=boards).in_order().reverse()
    recent = dict.fromkeys(newest.values_list("entry", flat=True)[:_SEARCHED])
    entry_ids = [*recent][: 2 * _LISTED]
    changes = by_entry({*entry_ids, *filter(None, (summary.leader_id for summary in leaders))})
    events = [(changes[pk][0].submission_id, changes[pk]) for pk in entry_ids if pk in changes]
    events += [(summary.lead_taken_id, []) for summary in summaries if summary.lead_taken_id]
    found = Submission.objects.select_related("entry").defer("environment", "device_facts")
    runs = found.in_bulk([pk for pk, _ in events])
    rows = [BoardChange(boards[runs[pk].entry.board_id], runs[pk], own) for pk, own in events]
    return sorted(rows, key=lambda row: row.run.order, reverse=True)[:_LISTED], changes


def changes_table(
    changes: list[BoardChange],
    colours: Mapping[int, Mapping[str, int]],
    address_of: Callable[[BoardSummary], str],
) -> Table[BoardChange]:
    def kernel(row: BoardChange) -> Cell:
        board, href = row.summary.board, f"{address_of(row.summary)}#history"
        return Cell(board.kernel.name, href=href, note=board.device.name)

    def implementation(row: BoardChange) -> Cell:
        name = row.run.entry.implementation
        colour = colours[row.run.kernel_id].get(name)
        return Cell(name, href=links.submission(row.run.pk), colour=colour)

    def ratio(row: BoardChange) -> float | None:
        return row.changes[0].ratio if row.changes else None

    def date(row: BoardChange) -> Cell:
        return Cell(row.run.placed_at, str(row.run.placed_at.date()))

    columns: list[Column[BoardChange]] = [
        Column("kernel", "Kernel", kernel, css="short"),
        Column("device", "Device", lambda row: row.summary.board.device.name, only="export"),
        Column("implementation", "Implementation", implementation, css="short"),
        Column("change", "Change", BoardChange.cell),
        Column("ratio", "Ratio", ratio, formats.factor, only="export"),
        Column(
            "commit",
            "Commit",
            lambda row: cells.commit_link(row.run.commit_id, row.run.dirty),
            css="mono minor",
        ),
        Column("date", "Date", date, css="minor"),
    ]
    caption = "Lasting changes in an entry's cases, and new leaders."
    shown = cells.hide_empty(columns, changes)
    return Table(
        "changes", "Latest changes", shown, changes, caption=caption, css="dense", sortable=False
    )
