"""Who counts as faster: copies of a baseline and real gains, each run separately beside it.

The runner measures on the CPU, and the server's own standings judge. Needs Django set up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import gate_live
from leaderboard.ingest.upload import ingest
from leaderboard.models import Board, Kernel
from leaderboard.models.tokens import account_named
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.standings import tally
from runner.console import say
from runner.devices.discovery import find_devices
from runner.plan import Plan, RunOutcome
from runner.report.model import reports_of
from zoo import documents
from zoo.catalog import KernelFolder
from zoo.results import RunResult

QUIET_NOISE = 0.03
# Passes over the data.
_BASELINE, _PASSES = 44, {"copy": 44, "1.1x": 40, "1.3x": 34}
_BASELINES = {"cpu": "baseline"}


@dataclass(frozen=True)
class Entry:
    kind: str
    # The larger of its own and the baseline's, in their run.
    noise: float
    # By judge: whether it counts as faster.
    is_faster: dict[str, bool]


def measure(folder: Path, copy_count: int) -> list[Entry]:
    """Every fifth copy is followed by one of each gain."""
    kernel = replace(gate_live.write_kernel(folder / "copies", 2), baselines=_BASELINES)
    kinds = [kind for n in range(copy_count) for kind in (["copy"] if n % 5 else _PASSES)]
    runs = list(_runs(kernel, kinds))
    faster = {
        "Standings": _faster("turns", runs, "local"),
        "From another account": _faster("others", runs, "other"),
        "Without the turns": _faster(
            "pooled", [[replace(run, turns_id=None) for run in pair] for pair in runs], "local"
        ),
    }
    [device], entries = find_devices("cpu"), []
    for kind, pair in zip(kinds, runs, strict=True):
        _, line = reports_of(kernel, RunOutcome(device=device, submissions=pair))
        on_boards = {judge: line.implementation in names for judge, names in faster.items()}
        entries.append(Entry(kind, line.noise, {"Runner": line.sure_speedup > 1, **on_boards}))
    return entries


def _runs(kernel: KernelFolder, kinds: Sequence[str]) -> Iterator[Sequence[RunResult]]:
    [device] = find_devices("cpu")
    baseline = gate_live.write_entrant(kernel, "baseline", _BASELINE)
    for number, kind in enumerate(kinds, start=1):
        say(f"{kind}: run {number} of {len(kinds)}")
        entrants = [baseline, gate_live.write_entrant(kernel, f"entry{number}", _PASSES[kind])]
        plan = Plan(
            kernel=kernel, cases=kernel.cases, entrants=entrants, device=device, rule=gate_live.RULE
        )
        yield gate_live.run_cleanly(plan).submissions


def _faster(name: str, runs: Sequence[Sequence[RunResult]], account: str) -> set[str]:
    """Each entry is judged as it arrives, on a board whose baseline is the account local's."""
    found = set()
    for number, (baseline, entry) in enumerate(runs):
        # Another account's board needs a baseline that is kept up to date too.
        earlier = [(replace(runs[max(number - 1, 0)][0], turns_id=None), "local")] * (
            account != "local"
        )
        for run, by in (*earlier, (baseline, account), (entry, account)):
            ingest(documents.dumps(replace(run, kernel_id=name)).encode(), account_named(by))
        Kernel.objects.filter(name=name).update(baselines=_BASELINES)
        board = Board.objects.get(kernel__name=name)
        standings = tally([board.kernel], {board.kernel_id: rank(board)})
        found |= {e.implementation for e in standings.entries if e.fast_1} & {
            entry.implementation.name
        }
    return found
