"""What a set's standings lack, and the commands that add it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.models import Device, Kernel
from leaderboard.pages.common import commands
from leaderboard.rankings.across_kernels import SetStandings
from leaderboard.rankings.types import Ranking
from leaderboard.web import links

_KERNELS_LINKED = 3
_MOST_COMMANDS = 10


@dataclass(frozen=True)
class MissingBaseline:
    # Empty where the kernels name no baseline for this kind of device.
    name: str
    has_failed: bool
    # The first few kernels, each with the address of its board.
    kernels: Sequence[tuple[str, str]]
    more: int
    command: str
    # The kernels that the command leaves for the next time.
    left: int


def run_all(kernels: Sequence[Kernel], every: Sequence[Kernel], device: Device | None) -> str:
    """Runs the implementations in the kernels' folders. Empty if none has a folder."""
    names = [kernel.name for kernel in kernels if kernel.defined]
    globs, _ = _globs(names, names, every)
    kind = device.kind if device else ""
    return "\n".join(commands.run_rest(glob, kind) for glob in globs)


def missing_baselines(
    standings: SetStandings, every: Sequence[Kernel], preset: str | None
) -> list[MissingBaseline]:
    groups: dict[tuple[str, bool, bool], list[Ranking]] = defaultdict(list)
    for ranking in standings.without_baseline:
        kernel, kind = ranking.board.kernel, ranking.board.device.kind
        name = (
            kernel.baselines.get(kind, "")
            if kind
            else " or ".join(sorted({*kernel.baselines.values()}))
        )
        has_failed = any(entry.is_baseline and entry.failed_cases for entry in ranking.entries)
        can_run = bool(name and kind and has_reference(kernel) and name.isprintable())
        groups[name, has_failed, can_run].append(ranking)
    missing = []
    for (name, has_failed, can_run), rankings in groups.items():
        boards = [ranking.board for ranking in rankings]
        kind, lines, left = boards[0].device.kind, [], 0
        if can_run:
            alike = [k.name for k in standings.kernels if k.baselines.get(kind) == name]
            globs, left = _globs([board.kernel.name for board in boards], alike, every)
            for glob in globs:
                line = commands.run_implementation(glob, name, kind, preset or "")
                # A glob also takes in kernels that have their baseline.
                lines.append(line + " --stale" * (glob.endswith("*") and not has_failed))
        linked = [
            (b.kernel.name, links.board(b.kernel.name, b.device.name, b.timing, preset=preset))
            for b in boards[:_KERNELS_LINKED]
        ]
        more = len(boards) - len(linked)
        missing.append(MissingBaseline(name, has_failed, linked, more, "\n".join(lines), left))
    return missing


def _globs(
    names: Sequence[str], allowed: Sequence[str], every: Sequence[Kernel]
) -> tuple[Sequence[str], int]:
    """For `--kernel`: one glob that stays within the allowed, or else the first names.

    Also how many names that leaves out.
    """
    others = {kernel.name for kernel in every if kernel.defined}.difference(allowed)
    if len(names) > _KERNELS_LINKED and (glob := commands.glob_for(names, others)):
        return [glob], 0
    return names[:_MOST_COMMANDS], len(names[_MOST_COMMANDS:])
