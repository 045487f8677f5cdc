"""Standings: how each implementation and account does across a set of kernels.

The kernels are chosen by set and name, their boards on one device are read at once, and the
rankings are tallied.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from itertools import chain
from typing import cast

from django.db.models import Exists, OuterRef
from django.http import Http404

from leaderboard.models import Board, CaseState, Device, Entry, Kernel, Submission
from leaderboard.models.boards import defaults_first
from leaderboard.rankings.loading import Candidate, load_candidates, load_cases
from leaderboard.rankings.ranking import rank_loaded, rank_widest
from leaderboard.rankings.selection import MAX_PATTERN_LENGTH, MAX_PATTERNS, Selection
from leaderboard.rankings.turns import load_turns
from leaderboard.rankings.types import BoardCase, RankedEntry, Ranking, Trust
from zoo.errors import InputError, Problem, excerpt, some_of
from zoo.results import UNKNOWN
from zoo.stats.amdahl import ModelEstimate, TracedCase, estimate_model
from zoo.stats.scoring import geometric_mean
from zoo.stats.ties import Speedup, fast_p
from zoo.text import natural_key, visible

# In an address, the set of the kernels that belong to none.
NO_SET = "-"


def public_kernels() -> list[Kernel]:
    return sorted(Kernel.objects.public(), key=lambda kernel: (natural_key(kernel.name), kernel.pk))


def set_of(kernel: Kernel) -> str:
    return kernel.set_name or NO_SET


def by_set(kernels: Iterable[Kernel]) -> dict[str, list[Kernel]]:
    """The sets in the order of their names, and last the kernels of none."""
    sets: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        sets.setdefault(set_of(kernel), []).append(kernel)
    return {name: sets[name] for name in sorted(sets, key=lambda n: (n == NO_SET, natural_key(n)))}


def choose_kernels(
    kernels: Sequence[Kernel], set_name: str | None, globs: Sequence[str] = ()
) -> list[Kernel]:
    """Those of the set that match any name or glob. Http404 says what there is instead."""
    if set_name:
        sets = by_set(kernels)
        if set_name not in sets:
            known = some_of([name for name in sets if name != NO_SET]) or "none"
            raise Http404(f'There is no problem set "{excerpt(set_name)}". Sets: {known}.')
        kernels = sets[set_name]
    if not globs:
        return list(kernels)
    names = {kernel.name: kernel.pk for kernel in kernels}
    chosen = {names[glob] for glob in globs if glob in names}
    patterns = [glob for glob in globs if glob not in names]
    if len(patterns) > MAX_PATTERNS or any(len(glob) > MAX_PATTERN_LENGTH for glob in patterns):
        message = f"takes up to {MAX_PATTERNS} patterns of {MAX_PATTERN_LENGTH} characters"
        raise InputError(Problem("kernel", message))
    for glob in patterns:
        found = {pk for name, pk in names.items() if fnmatchcase(name.lower(), glob.lower())}
        # A renamed kernel still answers to its old name.
        found = found or {k.pk for k in Kernel.objects.named(glob) if k.name in names}
        if not found and glob != "*":
            advice = f"Kernels: {some_of(list(names)) or 'none'}."
            if any(glob.lower() in name.lower() for name in names):
                advice = f'For a part of a name, write "*{excerpt(glob)}*".'
            raise Http404(f'No kernel matches "{excerpt(glob)}". {advice}')
        chosen |= found
    return [kernel for kernel in kernels if kernel.pk in chosen]


def why_they_cannot_tell(kernels: Sequence[Kernel]) -> dict[int, str]:
    """By kernel id: the cause that its folder states, or else that its latest such run found.

    Any account can upload a run, so that counts only while no entry of the kernel holds a rank.
    """
    stated = {kernel.pk: kernel.cannot_tell for kernel in kernels if kernel.cannot_tell}
    runs = Submission.objects.active().exclude(cannot_tell="").filter(mismatch="", branch_key="")
    others = {kernel.pk for kernel in kernels}.difference(stated)
    rows = sorted(runs.values_list("pk", "kernel", "cannot_tell"))
    if found := {kernel_id: why for _, kernel_id, why in rows if kernel_id in others}:
        boards = Board.objects.filter(kernel__in=found).select_related("kernel", "device")
        cases, candidates = load_cases(found), load_candidates([board.pk for board in boards])
        for board in boards:
            rank_on = partial(rank_loaded, board, cases[board.kernel_id], candidates[board.pk], ())
            if rank_widest(rank_on(), rank_on)[1].ranked:
                found.pop(board.kernel_id, None)
    return stated | found


def set_aside(kernels: Sequence[Kernel]) -> tuple[list[Kernel], dict[str, str]]:
    """Those that count in the standings, and by name why each of the others does not."""
    causes = why_they_cannot_tell(kernels)
    aside = {kernel.name: causes[kernel.pk] for kernel in kernels if kernel.pk in causes}
    return [kernel for kernel in kernels if kernel.pk not in causes], aside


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
                selection = Selection(preset, per_case=bool(board.kernel.traced_device))
                rankings[board.kernel_id] = rank_loaded(board, *own, (), selection, turns)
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


@dataclass(frozen=True, slots=True)
class Attempt:
    """An entry on one kernel's board."""

    entry: RankedEntry
    shares_baselines_rank: bool = False

    @property
    def sure_speedup(self) -> float | None:
        if not (found := self._speedup):
            return None
        return min(found.sure, 1.0) if self.shares_baselines_rank else found.sure

    @property
    def is_tied(self) -> bool:
        return self.shares_baselines_rank or bool(self._speedup and self._speedup.is_tied)

    @property
    def _speedup(self) -> Speedup | None:
        ratio = self.entry.speedup
        return Speedup(ratio, self.entry.speedup_margin) if ratio else None


@dataclass(frozen=True)
class Tally:
    """One account's implementation across the kernels."""

    implementation: str
    account: str
    # By kernel id. The shares are of all `kernel_count` kernels, attempted or not.
    attempts: Mapping[int, Attempt]
    kernel_count: int
    # Of the whole model, if the kernels were traced from one on this device.
    model_speedup: float | None = None

    @property
    def attempted(self) -> int:
        return len(self.attempts)

    @cached_property
    def solved(self) -> int:
        return sum(each.entry.rank is not None for each in self.attempts.values())

    @property
    def failed(self) -> int:
        return sum(bool(each.entry.failed_cases) for each in self.attempts.values())

    @property
    def unchecked(self) -> int:
        """Of the solved, those that were timed but never compared with a reference."""
        entries = (each.entry for each in self.attempts.values())
        return sum(s.rank is not None and s.trust is Trust.UNCHECKED for s in entries)

    @property
    def library_only(self) -> int:
        """Of the solved, those on which no kernel of its own did any of the work."""
        entries = (each.entry for each in self.attempts.values())
        return sum(each.rank is not None and each.library_only for each in entries)

    @property
    def is_baseline(self) -> bool:
        return any(each.entry.is_baseline for each in self.attempts.values())

    @cached_property
    def sure_speedups(self) -> list[float]:
        return sorted(filter(None, (each.sure_speedup for each in self.attempts.values())))

    def fast(self, factor: float) -> float:
        return fast_p(self.sure_speedups, factor, self.kernel_count)

    @property
    def fast_1(self) -> float:
        return self.fast(1)

    @property
    def fast_2(self) -> float:
        return self.fast(2)

    @cached_property
    def speedup(self) -> float | None:
        found = list(filter(None, (each.entry.speedup for each in self.attempts.values())))
        return geometric_mean(found, [1 / len(found)] * len(found)) if found else None


@dataclass(frozen=True)
class SetStandings:
    kernels: Sequence[Kernel]
    # By kernel id, for those that have a board.
    rankings: Mapping[int, Ranking]
    # By fast_1, then by the number solved, then by speed-up.
    entries: Sequence[Tally]
    model: ModelEstimate

    @property
    def without_baseline(self) -> list[Ranking]:
        """The boards on which some entry has a rank, but no baseline has."""
        rankings = filter(None, (self.rankings.get(kernel.pk) for kernel in self.kernels))
        return [each for each in rankings if each.ranked and not _ranked_baseline(each)]


def tally(kernels: Sequence[Kernel], rankings: Mapping[int, Ranking]) -> SetStandings:
    attempts: dict[tuple[str, str], dict[int, Attempt]] = defaultdict(dict)
    for kernel_id, ranking in rankings.items():
        baseline = _ranked_baseline(ranking)
        for entry in ranking.entries:
            attempt = Attempt(entry, baseline is not None and entry.rank == baseline.rank)
            attempts[entry.implementation, entry.account][kernel_id] = attempt
    model = _estimate([each for each in rankings.values() if each.board.kernel.traced_device])
    entries = [
        Tally(*key, own, len(kernels), model.best_speedup and model.speedups.get(key, 1.0))
        for key, own in sorted(attempts.items())
    ]
    entries.sort(key=lambda entry: (-entry.fast_1, -entry.solved, -(entry.speedup or 0)))
    return SetStandings(kernels, rankings, entries, model)


def _estimate(traced: Sequence[Ranking]) -> ModelEstimate:
    find, cases = cache(Device.objects.find), []
    for ranking in traced:
        kernel = ranking.board.kernel
        device = str(find(kernel.traced_device) or kernel.traced_device)
        for case in ranking.cases:
            found: dict[Hashable, Speedup] = {
                (entry.implementation, entry.account): speedup
                for entry in ranking.entries
                if (speedup := entry.case_speedups.get(case.id))
            }
            if case.share:
                cases.append(TracedCase(kernel.set_name or kernel.name, device, case.share, found))
    return estimate_model(cases, traced[0].board.device.name if traced else "")


def _ranked_baseline(ranking: Ranking) -> RankedEntry | None:
    return next((entry for entry in ranking.ranked if entry.is_baseline), None)
