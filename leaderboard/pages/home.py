"""Which kernels are there, and who leads on each device?"""

from collections import Counter
from collections.abc import Mapping, Sequence

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse

from leaderboard.models import CaseState, Kernel
from leaderboard.pages.common import commands
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.measures import measure_of
from leaderboard.pages.common.submission_list import listed, submissions_table
from leaderboard.rankings.leaders import BoardSummary, summarise_boards
from leaderboard.web import cells, formats, links, query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables.model import Cell, Column, Mark, Table

_RECENT = 10


@page
def home(request: HttpRequest) -> HttpResponse:
    words = (query.text(request, "q") or "").casefold().split()
    summaries = summarise_boards()
    measured = {summary.board.kernel_id for summary in summaries}
    timings = Counter((summary.board.kernel_id, summary.board.device_id) for summary in summaries)
    found = [
        summary
        for summary in summaries
        if _matches(words, summary.board.kernel, summary.board.device.name, *summary.leaders)
    ]
    found.sort(key=lambda s: (not s.board.kernel.defined, s.board.kernel.name.casefold()))
    idle = [kernel for kernel in _defined_kernels() if kernel[0].pk not in measured]
    recent = list(listed()[:_RECENT])
    colours = load_colours(measured | {submission.kernel_id for submission in recent})
    context = {
        "kernel_count": len(measured),
        "device_count": len({summary.board.device_id for summary in summaries}),
        "latest": recent[0] if recent else None,
        "command": commands.run_kernel("nms"),
        "leaders": _leaders_table(found, timings, colours),
        "idle": _idle_table([kernel for kernel in idle if _matches(words, kernel[0])]),
        "recent": submissions_table("Recent submissions", recent, colours),
    }
    return respond(request, "pages/home.html", context)


def _matches(words: Sequence[str], kernel: Kernel, *more: str) -> bool:
    text = " ".join([kernel.name, kernel.title, kernel.description, *more]).casefold()
    return all(word in text for word in words)


def _defined_kernels() -> list[tuple[Kernel, int]]:
    ranked = Count("cases", filter=Q(cases__state=CaseState.RANKED))
    kernels = Kernel.objects.filter(defined=True).annotate(case_count=ranked).order_by("name")
    return [(kernel, kernel.case_count) for kernel in kernels]


def _leaders_table(
    summaries: Sequence[BoardSummary],
    timings: Mapping[tuple[int, int], int],
    colours: Mapping[int, Mapping[str, int]],
) -> Table[BoardSummary]:
    """`timings` counts the boards by kernel and device."""

    def kernel(summary: BoardSummary) -> Cell:
        shown = summary.board.kernel
        return Cell(shown.name, href=address(summary), hint=shown.title, css="link")

    def device(summary: BoardSummary) -> Cell:
        marks = [Mark(timing[:40])] if (timing := other_timing(summary)) else []
        return Cell(summary.board.device.name, href=address(summary), marks=marks, css="light")

    def other_timing(summary: BoardSummary) -> str | None:
        board = summary.board
        return board.timing if timings[board.kernel_id, board.device_id] > 1 else None

    def address(summary: BoardSummary) -> str:
        board = summary.board
        return links.board(board.kernel.name, board.device.name, other_timing(summary))

    def leader(summary: BoardSummary) -> Cell:
        if not summary.leaders:
            return Cell(None, "none ranked", css="quiet")
        (name, *tied), board = summary.leaders, summary.board
        href = links.implementation(
            board.kernel.name,
            name,
            summary.account,
            device=board.device.name,
            timing=other_timing(summary),
        )
        marks = [Mark(f"tied with {len(tied)} more", hint=", ".join(tied[:20]))] if tied else []
        if summary.preset:
            marks.append(Mark(f"{summary.preset[:20]} only", "warn", "No entry has run every case"))
        return Cell(name, href=href, colour=colours[board.kernel_id].get(name), marks=marks)

    def score(summary: BoardSummary) -> Cell:
        show = measure_of(summary.board.kernel).show
        return Cell(summary.score, show(summary.score) if summary.score else None, css="strong")

    columns: list[Column[BoardSummary]] = [
        Column("kernel", "Kernel", kernel, css="short"),
        Column("device", "Device", device, css="short"),
        Column("timing", "Timing", lambda s: s.board.timing, only="export"),
        Column("leader", "Leader", leader, css="short"),
        Column("score", "Geometric mean", score, formats.number),
        Column("unit", "Unit", lambda s: measure_of(s.board.kernel).key, only="export"),
        Column(
            "speedup", "Speed-up", lambda s: s.speedup, formats.factor, hint="Over the baseline"
        ),
        Column("entries", "Entries", lambda s: s.entry_count, formats.count),
    ]
    shown = cells.hide_empty(columns, summaries)
    return Table("leaders", "Leaders", shown, summaries, empty="No board matches the search.")


def _idle_table(kernels: Sequence[tuple[Kernel, int]]) -> Table[tuple[Kernel, int]]:
    def name(row: tuple[Kernel, int]) -> Cell:
        return Cell(row[0].name, href=links.board(row[0].name), css="link")

    columns: list[Column[tuple[Kernel, int]]] = [
        Column("kernel", "Kernel", name, css="name"),
        Column("title", "Operation", lambda row: row[0].title),
        Column("cases", "Cases", lambda row: row[1], formats.count),
        Column(
            "command", "Command", lambda row: commands.run_kernel(row[0].name), css="mono minor"
        ),
    ]
    return Table("idle", "Not measured yet", columns, kernels)
