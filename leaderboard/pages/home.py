"""Which kernels are there, and who leads on each device?"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from django.db.models import Count
from django.http import HttpRequest, HttpResponse

from leaderboard.models import Board, Case, CaseState, Entry, Kernel, Submission
from leaderboard.pages.common import commands
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.measures import measure_of
from leaderboard.pages.common.scope import Option
from leaderboard.pages.common.submission_list import change_cell, listed, submissions_table
from leaderboard.pages.standings import title_of_set
from leaderboard.rankings.leaders import BoardSummary, summarise_boards
from leaderboard.rankings.standings import NO_SET, by_set, choose_kernels, public_kernels, set_of
from leaderboard.series.changes import Change, by_entry, changed_runs
from leaderboard.web import cells, formats, links, query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Item, Mark, Table
from zoo.errors import some_of
from zoo.text import natural_key

_RECENT = 10
_LISTED_OF_A_SET = 12

_CHANGES_LISTED = 8
# Enough changed runs to find that many entries among them.
_CHANGES_SEARCHED = 500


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


class _Boards(NamedTuple):
    """How the page links and colours what is on its boards."""

    # How many boards there are, by kernel and device.
    timings: Counter[tuple[int, int]]
    colours: Mapping[int, Mapping[str, int]]

    def other_timing(self, board: Board) -> str | None:
        return board.timing if self.timings[board.kernel_id, board.device_id] > 1 else None

    def address(self, board: Board) -> str:
        return links.board(board.kernel.name, board.device.name, self.other_timing(board))

    def entry_cell(self, board: Board, name: str, account: str, timing: str | None) -> Cell:
        where = {"device": board.device.name, "timing": timing}
        href = links.implementation(board.kernel.name, name, account, **where)
        return Cell(name, href=href, colour=self.colours[board.kernel_id].get(name))


class FoundEntry(NamedTuple):
    board: Board
    implementation: str
    account: str


@page
def home(request: HttpRequest) -> HttpResponse:
    words = (query.text(request, "q") or "").casefold().split()
    set_name, every = query.text(request, "set"), public_kernels()
    sets, is_narrowed = by_set(every), bool(words or set_name)
    kernels = choose_kernels(every, set_name)
    chosen = {kernel.pk for kernel in kernels}
    summaries = [summary for summary in summarise_boards() if summary.board.kernel_id in chosen]
    # A large set is one row of the table of sets, until it is chosen or searched.
    folded = {name for name, own in sets.items() if name != NO_SET and len(own) > _LISTED_OF_A_SET}
    if is_narrowed or "export" in request.GET:
        folded = set()
    shown = [kernel for kernel in kernels if set_of(kernel) not in folded]
    shown.sort(key=lambda kernel: (natural_key(kernel.set_name), not kernel.defined))
    places = {kernel.pk: place for place, kernel in enumerate(shown)}
    measured = {summary.board.kernel_id for summary in summaries}
    timings = Counter((summary.board.kernel_id, summary.board.device_id) for summary in summaries)
    entries = _find_entries(words, summaries)
    with_entries = {entry.board.pk for entry in entries}
    found = [
        summary
        for summary in summaries
        if (board := summary.board).kernel_id in places
        and (board.pk in with_entries or _matches(words, board.kernel, board.device.name))
    ]
    found.sort(key=lambda summary: places[summary.board.kernel_id])
    idle = [k for k in shown if k.defined and k.pk not in measured and _matches(words, k)]
    changed, by_entry = _latest_changes(found if words else summaries, found)
    recent = list(listed()[:_RECENT])
    coloured = [*found, *(change.summary for change in changed)]
    boards = _Boards(timings, load_colours({summary.board.kernel_id for summary in coloured}))
    has_sets = any(name != NO_SET for name in sets)
    caption = "Without the large sets, which are listed above." if folded else ""
    context = {
        "set_name": set_name,
        "set_title": set_name and title_of_set(set_name),
        "is_narrowed": is_narrowed,
        "switches": _set_switch(request, list(sets)) if has_sets and is_narrowed else [],
        "total": len(kernels),
        "kernel_count": len(measured),
        "device_count": len({summary.board.device_id for summary in summaries}),
        "latest": recent[0] if recent else None,
        "command": commands.run("nms"),
        "leaders": replace(_leaders_table(found, boards, by_entry), caption=caption),
        "changes": _changes_table(changed, boards),
        "entries": _entries_table(entries, boards),
        "sets": _sets_table(sets if has_sets else {}, summaries),
        "idle": replace(_idle_table(idle), caption=caption),
        "recent": submissions_table("Recent submissions", recent),
    }
    return respond(request, "pages/home.html", context)


def _set_switch(request: HttpRequest, sets: Sequence[str]) -> list[tuple[str, list[Option]]]:
    words, chosen = query.text(request, "q"), query.text(request, "set")
    titles = {None: "all kernels"} | {name: title_of_set(name) for name in sets}
    options = [
        Option(title, links.page("home", set=name, q=words), name == chosen)
        for name, title in titles.items()
    ]
    return [("Set", options)]


def _set_column(kernel_of: Callable[[Item], Kernel], rows: Sequence[Item]) -> Column[Item]:
    column: Column[Item] = Column("set", "Set", lambda r: kernel_of(r).set_name, css="short minor")
    return cells.hide_uniform(column, rows)


def _problem(kernel: Kernel) -> Cell | None:
    return Cell("Problem", href=links.problem(kernel.name)) if kernel.defined else None


def _leaders_table(
    summaries: Sequence[BoardSummary], boards: _Boards, by_entry: Mapping[int, Sequence[Change]]
) -> Table[BoardSummary]:
    def kernel(summary: BoardSummary) -> Cell:
        board, shown = summary.board, summary.board.kernel
        marks = [Mark(timing[:40])] if (timing := boards.other_timing(board)) else []
        cell = Cell(shown.name, href=boards.address(board), hint=shown.title, css="link")
        return cell._replace(marks=marks, note=board.device.name)

    def trend(summary: BoardSummary) -> Cell | None:
        if len(values := summary.trend) < 2:
            return None
        show = measure_of(summary.board.kernel).show
        hint = f"The leading score, from {show(values[0])} to {show(values[-1])}"
        return Cell(hint, href=f"{boards.address(summary.board)}#history", hint=hint, trend=values)

    def change(summary: BoardSummary) -> Cell | None:
        # An entry that leads has passed again since any failure.
        steps = [each for each in by_entry.get(summary.leader_id or 0, ()) if each.ratio]
        return change_cell(steps) if steps else None

    def leader(summary: BoardSummary) -> Cell:
        if not summary.leaders:
            return Cell(None, "none ranked", css="quiet")
        (name, *tied), board = summary.leaders, summary.board
        cell = boards.entry_cell(board, name, summary.account, boards.other_timing(board))
        marks = [Mark(f"tied with {len(tied)} more", hint=", ".join(tied[:20]))] if tied else []
        if summary.preset:
            marks.append(Mark(f"{summary.preset[:20]} only", "warn", "No entry has run every case"))
        if summary.is_outdated:
            marks.append(Mark("older version", "warn", "Its newest runs lack some ranked cases"))
        return cell._replace(marks=marks)

    def score(summary: BoardSummary) -> Cell:
        show = measure_of(summary.board.kernel).show
        return Cell(summary.score, show(summary.score) if summary.score else None, css="strong")

    columns: list[Column[BoardSummary]] = [
        Column("kernel", "Kernel", kernel, css="short"),
        Column("device", "Device", lambda s: s.board.device.name, only="export"),
        Column("timing", "Timing", lambda s: s.board.timing, only="export"),
        Column("leader", "Leader", leader, css="short"),
        Column("score", "Score", score, formats.number, hint=cells.SCORE_HINT),
        Column("trend", "Trend", trend, css="trends minor", only="page"),
        Column("change", "Its latest change", change, formats.change, only="page"),
        Column("unit", "Unit", lambda s: measure_of(s.board.kernel).key, only="export"),
        Column(
            "speedup", "Speed-up", lambda s: s.speedup, formats.factor, hint="Over the baseline"
        ),
        Column("entries", "Entries", lambda s: s.entry_count, formats.count),
        _set_column(lambda s: s.board.kernel, summaries),
        Column("problem", "", lambda s: _problem(s.board.kernel), css="tight", only="page"),
    ]
    shown = cells.hide_empty(columns, summaries)
    return Table(
        "leaders", "Leaders", shown, summaries, empty="No board matches the search.", css="dense"
    )


def _idle_table(kernels: Sequence[Kernel]) -> Table[Kernel]:
    ranked = Case.objects.filter(kernel__defined=True, state=CaseState.RANKED)
    case_counts = dict(ranked.values_list("kernel").annotate(Count("pk")))

    def name(kernel: Kernel) -> Cell:
        return Cell(kernel.name, href=links.board(kernel.name), css="link")

    def command(kernel: Kernel) -> str:
        return commands.run(kernel.name)

    # One command runs a whole set, and the standings have it.
    in_sets = any(kernel.set_name for kernel in kernels)
    columns: list[Column[Kernel]] = [
        Column("kernel", "Kernel", name, css="name"),
        Column("title", "Operation", lambda kernel: kernel.title, css="prose minor"),
        Column("cases", "Cases", lambda kernel: case_counts.get(kernel.pk, 0), formats.count),
        Column("command", "Command", command, css="mono minor", only="export" if in_sets else None),
        _set_column(lambda kernel: kernel, kernels),
        Column("problem", "", _problem, css="tight", only="page"),
    ]
    return Table("idle", "Not measured yet", columns, kernels)


# The entries' latest changes and the boards' new leaders, as the home page shows them.


def _latest_changes(
    summaries: Sequence[BoardSummary], leaders: Sequence[BoardSummary]
) -> tuple[list[BoardChange], dict[int, list[Change]]]:
    """Those of these boards, newest first. And by entry, the changes of these leaders."""
    boards = {summary.board.pk: summary for summary in summaries}
    newest = changed_runs().filter(entry__board__in=boards).in_order().reverse()
    recent = dict.fromkeys(newest.values_list("entry", flat=True)[:_CHANGES_SEARCHED])
    entry_ids = [*recent][: 2 * _CHANGES_LISTED]
    changes = by_entry({*entry_ids, *filter(None, (summary.leader_id for summary in leaders))})
    events = [(changes[pk][0].submission_id, changes[pk]) for pk in entry_ids if pk in changes]
    events += [(summary.lead_taken_id, []) for summary in summaries if summary.lead_taken_id]
    found = Submission.objects.select_related("entry").defer("environment", "device_facts")
    runs = found.in_bulk([pk for pk, _ in events])
    rows = [BoardChange(boards[runs[pk].entry.board_id], runs[pk], own) for pk, own in events]
    return sorted(rows, key=lambda row: row.run.order, reverse=True)[:_CHANGES_LISTED], changes


def _changes_table(changes: list[BoardChange], boards: _Boards) -> Table[BoardChange]:
    def kernel(row: BoardChange) -> Cell:
        board = row.summary.board
        href = f"{boards.address(board)}#history"
        return Cell(board.kernel.name, href=href, note=board.device.name)

    def implementation(row: BoardChange) -> Cell:
        name = row.run.entry.implementation
        colour = boards.colours[row.run.kernel_id].get(name)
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


# Finding kernels, boards and entries by typed words.


def _matches(words: Sequence[str], kernel: Kernel, *more: str) -> bool:
    parts = [kernel.name, kernel.title, kernel.description, kernel.set_name, *more]
    text = " ".join(parts).casefold()
    return all(word in text for word in words)


def _find_entries(words: Sequence[str], summaries: Sequence[BoardSummary]) -> list[FoundEntry]:
    """Those that match every word, and at least one by their own name or account."""
    if not words:
        return []
    boards = {summary.board.pk: summary.board for summary in summaries}
    entries = Entry.objects.filter(listed=True).order_by("board", "pk")
    return [
        FoundEntry(boards[pk], name, account)
        for pk, name, account in entries.values_list("board", "implementation", "account__username")
        if pk in boards
        and any(word in f"{name} {account}".casefold() for word in words)
        and _matches(words, boards[pk].kernel, boards[pk].device.name, name, account)
    ]


def _entries_table(found: Sequence[FoundEntry], boards: _Boards) -> Table[FoundEntry]:
    def name(row: FoundEntry) -> Cell:
        return boards.entry_cell(row.board, row.implementation, row.account, row.board.timing)

    def kernel(row: FoundEntry) -> Cell:
        return Cell(row.board.kernel.name, href=boards.address(row.board), css="link")

    columns: list[Column[FoundEntry]] = [
        Column("implementation", "Implementation", name, css="name"),
        Column("account", "Account", lambda row: row.account, css="short"),
        Column("kernel", "Kernel", kernel, css="short"),
        Column("device", "Device", lambda row: row.board.device.name, css="short"),
    ]
    return Table("entries", "Implementations", columns, found, page_size=25)


# Problem sets as pages name and list them.


def _sets_table(
    sets: Mapping[str, Sequence[Kernel]], summaries: Sequence[BoardSummary]
) -> Table[str]:
    measured: dict[str, set[int]] = defaultdict(set)
    devices: dict[str, Counter[str]] = defaultdict(Counter)
    for summary in summaries:
        board = summary.board
        measured[set_of(board.kernel)].add(board.kernel_id)
        devices[set_of(board.kernel)][board.device.name] += 1

    def title(name: str) -> Cell:
        return Cell(name, title_of_set(name), links.page("home", set=name), css="link")

    def bar(name: str) -> Cell | None:
        share = len(measured[name]) / len(sets[name])
        return Cell(share, bar=(0, share), css="quiet") if share else None

    def standings(name: str) -> Cell:
        return Cell("Standings", href=links.page("standings", set=name))

    columns: list[Column[str]] = [
        Column("set", "Set", title, css="name"),
        Column("kernels", "Kernels", lambda name: len(sets[name]), formats.count),
        Column("measured", "Measured", lambda name: len(measured[name]), formats.count),
        Column("bar", "", bar, css="bars minor", only="page"),
        Column(
            "devices",
            "Devices",
            lambda name: some_of([device for device, _ in devices[name].most_common()]),
            css="prose minor",
        ),
        Column("standings", "", standings, css="tight", only="page"),
    ]
    return Table("sets", "Problem sets", cells.hide_empty(columns, list(sets)), list(sets))
