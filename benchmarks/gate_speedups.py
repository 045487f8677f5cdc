"""Who counts as faster: copies of a baseline and real gains, each run separately beside it.

The runner measures on the CPU, and the server's own standings judge. Needs Django set up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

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
from zoo import documents, markdown
from zoo.catalog import KernelFolder
from zoo.results import RunResult

QUIET_NOISE = 0.03
# Passes over the data.
_BASELINE, _PASSES = 44, {"copy": 44, "1.1x": 40, "1.3x": 34}
_BASELINES = {"cpu": "baseline"}


def speedups(folder: Path, quick: bool) -> Iterator[tuple[str, bool]]:
    """Every fifth copy is followed by one of each gain."""
    kernel = replace(gate_live.write_kernel(folder / "copies", 2), baselines=_BASELINES)
    copy_count = 5 if quick else 100
    kinds = [kind for n in range(copy_count) for kind in (["copy"] if n % 5 else _PASSES)]
    runs = list(_runs(kernel, kinds))
    faster = {
        "Standings": _faster("turns", runs, "local"),
        "From another account": _faster("others", runs, "other"),
        "Without the turns": _faster(
            "pooled", [[replace(run, turns_id=None) for run in pair] for pair in runs], "local"
        ),
    }
    [device], quiet = find_devices("cpu"), "1.1x, in a quiet run"
    # For each entry of a group, whether each judge counts it as faster.
    groups: dict[str, list[dict[str, bool]]] = {g: [] for g in ("copy", "1.3x", "1.1x", quiet)}
    for kind, pair in zip(kinds, runs, strict=True):
        _, line = reports_of(kernel, RunOutcome(device=device, submissions=pair))
        on_boards = {judge: line.implementation in names for judge, names in faster.items()}
        verdicts = {"Runner": line.sure_speedup > 1, **on_boards}
        groups[kind].append(verdicts)
        noise = max(fmean(case.noise or 0 for case in run.cases) for run in pair)
        if kind == "1.1x" and noise <= QUIET_NOISE:
            groups[quiet].append(verdicts)
    judges = ["Runner", *faster]
    rows = [
        [group, *(f"{sum(each[judge] for each in own)} of {len(own)}" for judge in judges)]
        for group, own in groups.items()
    ]
    print(markdown.table(["Counts as faster", *judges], [False, *[True] * len(judges)], rows))
    copies, large, _, small = ([each["Standings"] for each in own] for own in groups.values())
    yield "at most 5 of 100 copies count as faster", 20 * sum(copies) <= len(copies)
    yield "9 of 10 gains of 1.3x count", sum(large) >= 0.9 * len(large)
    yield "9 of 10 gains of 1.1x in a quiet run count", sum(small) >= 0.9 * len(small) > 0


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
