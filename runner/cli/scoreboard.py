"""The closing table of a run over many kernels."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.cli.tables import columns
from zoo.catalog import KernelFolder
from zoo.results import CANNOT_TELL, RunResult, Status
from zoo.stats.ties import score_noise, speedup_in_turns
from zoo.units import format_duration

SOLVED = "solved"


@dataclass(frozen=True)
class ScoreLine:
    kernel: str
    # Empty where nothing ran.
    implementation: str
    result: str
    # The geometric mean over its cases.
    time_s: float | None = None
    speedup: float | None = None
    noise: float = 0.0
    is_baseline: bool = False

    def is_over(self, factor: float) -> bool:
        """A tie within noise is not faster."""
        return speedup_in_turns([self.speedup or 0.0], self.noise).sure > factor


def score(kernel: KernelFolder, results: Sequence[RunResult]) -> Iterator[ScoreLine]:
    for run in results:
        name, baseline = run.implementation.name, kernel.baselines.get(run.device.kind or "")
        base = next(
            (r for r in results if (r.implementation.name, r.device) == (baseline, run.device)),
            None,
        )
        bad = sorted(
            (
                case
                for case in run.cases
                if case.correctness != "passed" or case.accept_reason == CANNOT_TELL
            ),
            key=lambda case: case.status is not Status.FAILED,
        )
        time_s, base_s = _time_s(run), _time_s(base) if base else None
        yield ScoreLine(
            kernel=kernel.name,
            implementation=name,
            result=bad[0].accept_reason if bad else SOLVED,
            time_s=time_s,
            speedup=base_s / time_s if time_s and base_s else None,
            noise=max(_noise(each) for each in (run, base or run)),
            is_baseline=name == baseline,
        )


def _time_s(run: RunResult) -> float | None:
    times = [case.time_s for case in run.cases if case.time_s and case.accept_reason != CANNOT_TELL]
    return statistics.geometric_mean(times) if len(times) == len(run.cases) else None


def _noise(run: RunResult) -> float:
    return score_noise((1 / len(run.cases), case.noise) for case in run.cases)


def render(lines: Sequence[ScoreLine], kernel_count: int) -> list[str]:
    """A baseline has a row only where it failed or ran alone."""
    set_aside = {line.kernel for line in lines if line.result == CANNOT_TELL}
    contested = {line.kernel for line in lines if line.implementation and not line.is_baseline}
    shown = [
        line
        for line in lines
        if not (line.is_baseline and line.result == SOLVED and line.kernel in contested)
    ]
    by_name: dict[str, list[ScoreLine]] = defaultdict(list)
    for line in shown:
        if line.implementation and not (line.is_baseline and contested):
            by_name[line.implementation].append(line)
    rows = [("kernel", "implementation", "result", "time", "speed-up")]
    rows += (
        (
            line.kernel,
            line.implementation if len(by_name) > 1 or line.is_baseline else "",
            line.result,
            format_duration(line.time_s) if line.time_s else "",
            f"{line.speedup:.2f}x" if line.speedup and not line.is_baseline else "",
        )
        for line in shown
    )
    totals = [("implementation", "solved", "over 1x", "over 2x", "geometric-mean speed-up")]
    count = kernel_count - len(set_aside)
    totals += (_totals(name, own, count) for name, own in by_name.items() if count)
    left_out = [f"Set aside, as they cannot tell right from wrong: {len(set_aside)}."] * bool(
        set_aside
    )
    return [
        *columns(rows, "<<<>>"),
        "",
        *(columns(totals, "<>>>>") if totals[1:] else []),
        *left_out,
    ]


def _totals(name: str, lines: Sequence[ScoreLine], count: int) -> tuple[str, str, str, str, str]:
    def share(chosen: Iterator[ScoreLine]) -> str:
        kernels = len({line.kernel for line in chosen})
        return f"{kernels} of {count} ({kernels / count:.0%})"

    solved = share(line for line in lines if line.result == SOLVED)
    speedups = [line.speedup for line in lines if line.speedup and not line.is_baseline]
    if not speedups:
        return name, solved, "", "", ""
    fast_1, fast_2 = (share(line for line in lines if line.is_over(p)) for p in (1, 2))
    return name, solved, fast_1, fast_2, f"{statistics.geometric_mean(speedups):.2f}x"
