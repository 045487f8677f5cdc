"""The kernel, board and branch that an address names, and the links that stay within them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from django.http import HttpRequest

from leaderboard import moderation
from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.models import Board, Kernel, Version
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.measures import Measure, measure_of
from leaderboard.rankings.standings import why_they_cannot_tell
from leaderboard.rankings.types import BoardCase, RankedEntry
from leaderboard.web import links, query
from leaderboard.web.tables import Cell, Mark
from zoo.text import visible

Key = TypeVar("Key")

FILTERS = ("preset", "dtype", "case", "shape", "weight", "cases_of")
_BRANCHES_OFFERED = 5
# These name entries of one board, so they mean nothing on another.
_LEFT_BEHIND = {"cases_of": None, "implementation": None, "from": None, "to": None}


class Option(NamedTuple):
    text: str
    href: str
    current: bool


class EntryName(NamedTuple):
    """How a page calls and colours an entry. The label names the account only where it must."""

    label: str
    implementation: str
    account: str
    colour: int

    def cell(self, marks: Sequence[Mark] = (), href: str | None = None) -> Cell:
        return Cell(self.label, href=href, colour=self.colour, marks=marks)


@dataclass(frozen=True)
class Scope:
    request: HttpRequest
    kernel: Kernel
    # All the kernel's boards that have entries, and the one shown, if there is any.
    boards: Sequence[Board]
    board: Board | None
    branch: str | None
    colours: Mapping[str, int]

    @property
    def measure(self) -> Measure:
        return measure_of(self.kernel)

    @property
    def has_reference(self) -> bool:
        return has_reference(self.kernel)

    @cached_property
    def cannot_tell(self) -> str:
        return why_they_cannot_tell([self.kernel]).get(self.kernel.pk, "").rstrip(".")

    @cached_property
    def arguments(self) -> dict[str, str]:
        """What an address needs in order to name this scope."""
        arguments = {"kernel": self.kernel.name}
        if self.board:
            arguments |= self.naming(self.board)
        return arguments | ({"branch": self.branch} if self.branch else {})

    @cached_property
    def filters(self) -> dict[str, list[str]]:
        """What the address gives of the arguments that choose cases."""
        return {name: given for name in FILTERS if (given := query.texts(self.request, name))}

    def naming(self, board: Board) -> dict[str, str]:
        is_alone = all(b == board or b.device_id != board.device_id for b in self.boards)
        return {"device": board.device.name} | ({} if is_alone else {"timing": board.timing})

    def title_of(self, board: Board) -> str:
        return ", ".join(self.naming(board).values())

    def link(self, route: str, /, **more: links.Argument) -> str:
        return links.page(route, **{**self.arguments, **more})

    def case_cell(self, case: BoardCase, marks: Sequence[Mark] = ()) -> Cell:
        href = self.link("case", case=case.name)
        return Cell(case.name, case.label or None, href, marks=marks)

    def entry_link(self, implementation: str, account: str) -> str:
        return self.link("implementation", name=implementation, account=account, branch=None)

    def entry_cell(self, entry: RankedEntry, marks: Sequence[Mark] = ()) -> Cell:
        name = entry.implementation
        href = self.entry_link(name, entry.account)
        return Cell(name, href=href, colour=self.colour(name), marks=marks)

    def named_cell(self, name: EntryName, marks: Sequence[Mark] = ()) -> Cell:
        return name.cell(marks, self.entry_link(name.implementation, name.account))

    def names(self, entries: Sequence[RankedEntry]) -> dict[int, EntryName]:
        keyed = {entry.entry_id: (entry.implementation, entry.account) for entry in entries}
        return name_entries(keyed, self.colours)

    def colour(self, implementation: str) -> int:
        return self.colours.get(implementation, 0)

    def tabs(self) -> list[Option]:
        is_ranking = self.request.path in (links.page("board"), links.page("workload"))
        kept = self.filters if is_ranking else {}
        tabs = [("Leaderboard", "board", kept), ("Cases", "cases", {}), ("Problem", "problem", {})]
        if self.board:
            tabs[1:1] = [("Rank for my workload", "workload", kept), ("Scaling", "scaling", {})]
        if self.board and self.has_reference:
            tabs.insert(3, ("Roofline", "roofline", {}))
        if moderation.may_promote(self.request.user, self.kernel):
            tabs.append(("Settings", "kernel-settings", {}))
        return [
            Option(text, self.link(route, **more), links.page(route) == self.request.path)
            for text, route, more in tabs
        ]

    def switches(self) -> list[tuple[str, list[Option]]]:
        """The devices, and the timing methods and branches where there is a choice."""
        if not (shown := self.board):
            return []
        fullest = {board.device_id: board.device for board in reversed(self.boards)}
        devices = [
            self._option(device.name, device == shown.device, device=device.name, timing=None)
            for device in sorted(fullest.values(), key=lambda device: device.name)
        ]
        timings = [
            self._option(b.timing, b == shown, device=shown.device.name, timing=b.timing)
            for b in self.boards
            if b.device_id == shown.device_id
        ]
        branches = [
            self._option(name or "default", name == self.branch, branch=name)
            for name in dict.fromkeys([None, *recent_branches(shown), self.branch])
        ]
        optional = [("Timing", timings), ("Branch", branches)]
        return [("Device", devices), *(switch for switch in optional if len(switch[1]) > 1)]

    def _option(self, text: str, current: bool, **changes: str | None) -> Option:
        # A table's order may name a column that the other board lacks.
        orders = dict.fromkeys(name for name in self.request.GET if name.endswith("_sort"))
        href = query.changed(self.request, {**_LEFT_BEHIND, **orders, **changes})
        return Option(text, href, current)


def read_scope(request: HttpRequest) -> Scope:
    kernel = Kernel.objects.find(query.required(request, "kernel"))
    device, timing, branch = (query.text(request, name) for name in ("device", "timing", "branch"))
    counted = Board.objects.with_entry_counts(kernel)
    # Most addresses name a board exactly, which spares the queries for aliases and advice.
    exact = (
        b for b, _ in counted if device in (None, b.device.name) and timing in (None, b.timing)
    )
    board = next(exact, None) or (Board.objects.find(kernel, device, timing) if counted else None)
    boards = [each for each, entry_count in counted if entry_count or each == board]
    return Scope(request, kernel, boards, board, branch, load_colours([kernel.pk])[kernel.pk])


def name_entries(
    entries: Mapping[Key, tuple[str, str]], colours: Mapping[str, int]
) -> dict[Key, EntryName]:
    """From each one's implementation and account."""
    uses = Counter(visible(name) for name, _ in entries.values())
    names = {}
    for key, (name, account) in entries.items():
        label = f"{name} ({account})" if uses[visible(name)] > 1 else name
        names[key] = EntryName(label, name, account, colours.get(name, 0))
    return names


def recent_branches(board: Board) -> list[str]:
    """Each set of edits is a draft of its own, so only the latest is among them."""
    versions = Version.objects.filter(entry__board=board, branch_key__gt="", live=True)
    names = versions.order_by("-dated_at").values_list("submission__branch", "submission__dirty")
    newest: dict[str | None, str] = {}
    for name, is_draft in names[:100]:
        newest.setdefault(None if is_draft else name, name)
    return list(dict.fromkeys(newest.values()))[:_BRANCHES_OFFERED]
