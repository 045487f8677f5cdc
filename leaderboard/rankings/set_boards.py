"""The boards that many kernels have on one device, read at once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import cast

from django.db.models import Exists, OuterRef
from django.http import Http404

from leaderboard.models import Board, CaseState, Device, Entry, Kernel
from leaderboard.models.boards import defaults_first
from leaderboard.rankings.loading import Candidate, load_candidates, load_cases
from leaderboard.rankings.ranking import rank_loaded
from leaderboard.rankings.selection import Selection
from leaderboard.rankings.turns import load_turns
from leaderboard.rankings.types import BoardCase, Ranking
from zoo.errors import InputError, Problem, excerpt, some_of
from zoo.results import UNKNOWN
from zoo.text import visible


@dataclass(frozen=True)
class SetBoards:
    kernels: Sequence[Kernel]
    # None while none of the kernels has a result.
    device: Device | None
    # Where these kernels have entries, fullest first; and how they are timed on the device.
    devices: Sequence[Device]
    timings: Sequence[str]
    boards: Sequence[Board]
    # By kernel id, and by board id.
    cases: Mapping[int, Sequence[BoardCase]]
    candidates: Mapping[int, Sequence[Candidate]]

    @property
    def presets(self) -> list[str]:
        cases = (case for own in self.cases.values() for case in own)
        return sorted({name for c in cases if c.state != CaseState.WAITING for name in c.presets})

    def rank(self, preset: str | None) -> dict[int, Ranking]:
        """By kernel id. A kernel with no board, or with no case in the preset, is left out."""
        having = {pk for pk, own in self.cases.items() if any(preset in c.presets for c in own)}
        if preset and not having:
            known = ", ".join(map(excerpt, self.presets[:20])) or "none"
            message = f'no case has the preset "{excerpt(preset)}"; presets: {known}'
            raise InputError(Problem("preset", message))
        rankings, turns = {}, load_turns([*chain.from_iterable(self.candidates.values())])
        for board in self.boards:
            with suppress(InputError):
                own = self.cases[board.kernel_id], self.candidates[board.pk]
                rankings[board.kernel_id] = rank_loaded(board, *own, (), Selection(preset), turns)
        return rankings


def listed_boards() -> list[tuple[int, int]]:
    """The kernel's and the device's id of each board that has entries."""
    has_entries = Exists(Entry.objects.filter(board=OuterRef("pk"), listed=True))
    boards = Board.objects.filter(has_entries, device__alias_of=None).order_by("pk")
    return list(dict.fromkeys(boards.values_list("kernel_id", "device_id")))


def load_set_boards(
    kernels: Sequence[Kernel], device_name: str | None, timing: str | None
) -> SetBoards:
    """Each kernel's default board on the device, or the one with that timing."""
    by_id = {kernel.pk: kernel for kernel in kernels}
    counts = Counter(device for kernel, device in listed_boards() if kernel in by_id)
    public = {device.pk: device for device in Device.objects.public()}
    devices = [public[pk] for pk, _ in counts.most_common() if pk in public]
    devices.sort(key=lambda each: each.name == UNKNOWN)
    device = _find_device(device_name, public) if device_name else next(iter(devices), None)
    on_device = Board.objects.with_runs().filter(device=device).order_by("pk") if device else ()
    boards = [board for board in on_device if board.kernel_id in by_id]
    for board in boards:
        board.kernel, board.device = by_id[board.kernel_id], cast(Device, device)
    timings = list(dict.fromkeys(board.timing for board in boards))
    if timing:
        wanted = timing if timing in timings else visible(timing)
        if not (boards := [board for board in boards if board.timing == wanted]):
            known = some_of(timings) or "none"
            raise Http404(
                f'None of these boards is timed by "{excerpt(timing)}". Timings: {known}.'
            )
    defaults = {board.kernel_id: board for board in reversed(defaults_first(boards))}
    boards = [board for board in boards if board is defaults[board.kernel_id]]
    candidates = load_candidates([board.pk for board in boards])
    return SetBoards(kernels, device, devices, timings, boards, load_cases(by_id), candidates)


def _find_device(name: str, public: Mapping[int, Device]) -> Device:
    if (device := Device.objects.find(name)) and device.pk in public:
        return device
    known = some_of([each.name for each in public.values() if not each.alias_of_id]) or "none"
    raise Http404(f'There are no results on "{excerpt(name)}". Devices: {known}.')
