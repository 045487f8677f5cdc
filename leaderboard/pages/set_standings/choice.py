"""What the standings' address chooses, and the links that change it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from django.http import HttpRequest

from leaderboard.pages.common.scope import Option
from leaderboard.pages.common.sets import title_of_set
from leaderboard.rankings.set_boards import SetBoards
from leaderboard.web import links, query

_OFFERED = 12
Switch = tuple[str, list[Option]]


@dataclass(frozen=True)
class SetChoice:
    set_name: str | None = None
    globs: Sequence[str] = ()
    device: str | None = None
    timing: str | None = None
    preset: str | None = None
    # "all" keeps the page from falling back to a preset.
    cases: str | None = None

    @property
    def title(self) -> str:
        """Empty for all kernels."""
        parts = [self.set_name and title_of_set(self.set_name), *self.globs]
        return ", ".join(part for part in parts if part and part != "*")

    def link(self) -> str:
        board = {"device": self.device, "timing": self.timing, "preset": self.preset}
        return links.page(
            "standings", set=self.set_name, kernel=self.globs, **board, cases=self.cases
        )

    def set_switch(self, sets: Sequence[str]) -> Switch:
        """Other kernels may have other devices, timings and presets, so those are left behind."""
        options = [
            Option(title_of_set(name), SetChoice(name).link(), name == self.set_name)
            for name in sets
            if sets[1:]
        ]
        return "Set", [
            Option("all kernels", SetChoice(globs=["*"]).link(), not self.title),
            *options,
        ]

    def board_switches(self, boards: SetBoards, preset: str | None) -> list[Switch]:
        """`preset` is the one shown, which may be a fallback."""
        devices = {device.name for device in (*boards.devices, boards.device) if device}
        switches = {
            "Device": [
                Option(name, replace(self, device=name, timing=None).link(), name == self.device)
                for name in sorted(devices)
            ],
            "Timing": [
                Option(name or "default", replace(self, timing=name).link(), name == self.timing)
                for name in (None, *boards.timings[:_OFFERED])
                if boards.timings[1:]
            ],
            "Cases": [
                Option(
                    name or "all",
                    replace(self, preset=name, cases=None if name else "all").link(),
                    name == preset,
                )
                for name in dict.fromkeys([None, *boards.presets[:_OFFERED], preset])
                if boards.presets and boards.boards
            ],
        }
        return [(title, options) for title, options in switches.items() if options]


def read_choice(request: HttpRequest) -> SetChoice:
    return SetChoice(
        set_name=query.text(request, "set"),
        globs=[glob for text in query.texts(request, "kernel") if (glob := text.strip())],
        device=query.text(request, "device"),
        timing=query.text(request, "timing"),
        preset=query.text(request, "preset"),
        cases=query.choice(request, "cases", ["all"]),
    )
