"""Problem sets as pages name and list them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from leaderboard.models import Kernel
from leaderboard.rankings.kernel_sets import NO_SET, set_of
from leaderboard.rankings.leaders import BoardSummary
from leaderboard.web import cells, formats, links
from leaderboard.web.tables.model import Cell, Column, Table
from zoo.errors import some_of


def title_of_set(name: str) -> str:
    return "Other kernels" if name == NO_SET else name


def sets_table(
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
