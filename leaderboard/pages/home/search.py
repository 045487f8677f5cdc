"""Finding kernels, boards and entries by typed words."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from leaderboard.models import Entry, Kernel
from leaderboard.rankings.leaders import BoardSummary
from leaderboard.web import links
from leaderboard.web.tables.model import Cell, Column, Table


class FoundEntry(NamedTuple):
    summary: BoardSummary
    implementation: str
    account: str


def matches(words: Sequence[str], kernel: Kernel, *more: str) -> bool:
    parts = [kernel.name, kernel.title, kernel.description, kernel.set_name, *more]
    text = " ".join(parts).casefold()
    return all(word in text for word in words)


def find_entries(words: Sequence[str], summaries: Sequence[BoardSummary]) -> list[FoundEntry]:
    """Those that match every word, and at least one by their own name or account."""
    if not words:
        return []
    boards = {summary.board.pk: summary for summary in summaries}
    entries = Entry.objects.filter(listed=True).order_by("board", "pk")
    return [
        FoundEntry(boards[pk], name, account)
        for pk, name, account in entries.values_list("board", "implementation", "account__username")
        if pk in boards
        and any(word in f"{name} {account}".casefold() for word in words)
        and matches(words, boards[pk].board.kernel, boards[pk].board.device.name, name, account)
    ]


def entries_table(
    found: Sequence[FoundEntry],
    colours: Mapping[int, Mapping[str, int]],
    address_of: Callable[[BoardSummary], str],
) -> Table[FoundEntry]:
    def name(row: FoundEntry) -> Cell:
        board = row.summary.board
        where = {"device": board.device.name, "timing": board.timing}
        href = links.implementation(board.kernel.name, row.implementation, row.account, **where)
        colour = colours[board.kernel_id].get(row.implementation)
        return Cell(row.implementation, href=href, colour=colour)

    def kernel(row: FoundEntry) -> Cell:
        return Cell(row.summary.board.kernel.name, href=address_of(row.summary), css="link")

    columns: list[Column[FoundEntry]] = [
        Column("implementation", "Implementation", name, css="name"),
        Column("account", "Account", lambda row: row.account, css="short"),
        Column("kernel", "Kernel", kernel, css="short"),
        Column("device", "Device", lambda row: row.summary.board.device.name, css="short"),
    ]
    return Table("entries", "Implementations", columns, found, page_size=25)
