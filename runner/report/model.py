"""What a run found out about each implementation, as plain values for the printers."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Literal

from runner.plan import RunOutcome, TuningSweep
from zoo.catalog import KernelFolder
from zoo.compare.model import Unit
from zoo.results import CANNOT_TELL, CaseResult, RunResult, Status
from zoo.stats.ties import score_noise, speedup_in_turns
from zoo.units import Hint

SOLVED = "solved"


@dataclass(frozen=True, kw_only=True)
class CaseReport:
    case: str
    status: Status
    reason: str
    error: str | None
    time_s: float | None
    baseline_time_s: float | None
    noise: float | None = None
    rate: tuple[Unit, float] | None = None
    # Only a job knows the board's leader, and has a worker whose clock may overrule the code's.
    leader_time_s: float | None = None
    timed_by_worker: bool = False

    @property
    def is_timed(self) -> bool:
        """With a time that counts."""
        return bool(self.time_s) and self.reason != CANNOT_TELL

    @property
    def speedup(self) -> float | None:
        if self.time_s and self.baseline_time_s and not self.error:
            return self.baseline_time_s / self.time_s
        return None


@dataclass(frozen=True, kw_only=True)
class Report:
    """One implementation of one kernel on one device."""

    kernel: str
    # Empty where the kernel did not run at all.
    implementation: str = ""
    device: str = ""
    # The timing method, if the device takes times.
    timing: str | None = None
    status: Literal["passed", "failed", "unavailable"] = "unavailable"
    # The answer in a line: SOLVED, or why not.
    summary: str
    cases: Sequence[CaseReport] = ()
    is_baseline: bool = False
    # Of its speed-up: the larger of its own and the baseline's.
    noise: float = 0.0
    synchronizes: bool = False
    sweeps: Sequence[TuningSweep] = ()

    @property
    def time_s(self) -> float | None:
        """The geometric mean over the timed cases. A wrong implementation earns none."""
        return self._mean([case.time_s for case in self.cases if case.is_timed])

    @property
    def speedup(self) -> float | None:
        return self._mean([case.speedup for case in self.cases])

    @property
    def sure_speedup(self) -> float:
        """Less its margin, as a tie within noise is not faster."""
        return speedup_in_turns([self.speedup or 0.0], self.noise).sure

    def _mean(self, values: Sequence[float | None]) -> float | None:
        known = list(filter(None, values))
        return geometric_mean(known) if known and self.status == "passed" else None


def reports_of(kernel: KernelFolder, outcome: RunOutcome) -> list[Report]:
    """One for each implementation, the unavailable ones last."""
    runs, device = outcome.submissions, outcome.device
    baseline = outcome.baseline_name or kernel.baselines.get(device.kind)
    bases = {run.device.name: run for run in runs if run.implementation.name == baseline}
    reports = []
    for run in runs:
        name, base = run.implementation.name, bases.get(run.device.name)
        base_times_s = {case.id: case.time_s for case in base.cases} if base and base.accept else {}
        report = Report(
            kernel=kernel.name,
            implementation=name,
            device=device.model.name,
            timing=device.timing,
            status="passed" if run.accept else "failed",
            summary=_summary(run),
            cases=tuple(_case(case, base_times_s.get(case.id)) for case in run.cases),
            is_baseline=name == baseline,
            noise=max(_noise(run), _noise(base or run)),
            synchronizes=any(m.name == "synchronizes" for case in run.cases for m in case.metrics),
            sweeps=tuple(sweep for sweep in outcome.sweeps if sweep.implementation == name),
        )
        reports.append(report)
    return reports + [
        Report(
            kernel=kernel.name, implementation=name, device=device.model.name, summary="unavailable"
        )
        for name in outcome.unavailable
    ]


def _summary(run: RunResult) -> str:
    failed = [case for case in run.cases if case.status is Status.FAILED]
    unsolved = [c for c in run.cases if c.correctness != "passed" or c.accept_reason == CANNOT_TELL]
    if unsolved:
        return (failed or unsolved)[0].accept_reason
    return SOLVED if run.accept else run.accept_reason


def _noise(run: RunResult) -> float:
    return score_noise((1 / len(run.cases), case.noise) for case in run.cases)


def _case(case: CaseResult, baseline_time_s: float | None) -> CaseReport:
    return CaseReport(
        case=case.id,
        status=case.status,
        reason=case.accept_reason,
        error=case.error,
        time_s=case.time_s,
        baseline_time_s=baseline_time_s,
        noise=case.noise,
        rate=_rate(case),
    )


def _rate(case: CaseResult) -> tuple[Unit, float] | None:
    values = {metric.name: metric.value for metric in case.metrics}
    # Where both are known, arithmetic is what limits a case that does much of it for each byte.
    if values.get("flops_per_s", 0) > 8 * values.get("bytes_per_s", 0):
        return Unit(Hint.ITEM_RATE, counts_flops=True), values["flops_per_s"]
    if "bytes_per_s" in values:
        return Unit(Hint.BYTE_RATE), values["bytes_per_s"]
    # A folder's own program may give a rate and no time.
    if not case.time_s and (given := case.rate) and given.hint:
        return Unit(given.hint, given.counts_flops), given.value
    return None
