"""What a run found out about each implementation: the report that every printer shows."""

import json
import math
from bisect import bisect
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, Self

from runner.plan import RunOutcome, TuningSweep, has_failed
from runner.reasons import Reason
from zoo.cases import CaseDefinition
from zoo.catalog import KernelFolder
from zoo.compare import wording
from zoo.compare.default_rule import estimates, gain_of
from zoo.compare.evidence import Estimate
from zoo.compare.model import Unit
from zoo.errors import first_line, shortened
from zoo.metrics import TIMED_BY_WORKER
from zoo.results import CANNOT_TELL, LIBRARY_ONLY, CaseResult, LibraryUse, Status
from zoo.stats.amdahl import ModelEstimate, TracedCase, estimate_model
from zoo.stats.scoring import Shares
from zoo.stats.ties import Gain, Speedup, score_noise, speedup_in_turns
from zoo.units import Hint, short_duration, significant

SOLVED = "solved"
# With the line's end.
MAX_JSON_BYTES = 4096

_NAME_BYTES, _SUMMARY_BYTES, _ERROR_BYTES = 210, 600, 2300
_ADVICE: dict[str, str] = {
    Reason.BUILD: "Fix the first error.",
    Reason.CRASHED: "Fix the error.",
    Reason.WRONG: "Start from the first wrong element.",
    Reason.WRONG_WHEN_FRESH: "Assume nothing of the inputs' values.",
    Reason.FIRST_CALLS_ONLY: "Compute the whole answer in every call.",
    Reason.REPLAY: "Compute the whole answer in every call.",
    Reason.INTERMITTENT: "Look for a race, or for memory that is read before it is written.",
    Reason.WRITES_NOTHING: "Write the outputs or return them, and zero one before adding to it.",
    Reason.WRITES_PART: "Check the loop bounds and the grid, above all at the tail.",
    Reason.NAN: "Look for an overflow, 0/0 or inf - inf.",
    Reason.CHANGES_INPUTS: "Work in a buffer of your own.",
    Reason.OUT_OF_BOUNDS: "Guard the indices.",
    Reason.READS_OUT_OF_BOUNDS: "Guard the indices.",
    Reason.RACE: "Put a barrier between the two accesses, or make them atomic.",
    Reason.FORBIDDEN: "Do that work in a kernel of your own.",
    Reason.LAZY: "Return plain tensors.",
    Reason.SIDE_STREAM: "Launch on the current stream, or make that wait.",
    Reason.THREAD: "Finish all work before the call returns.",
    Reason.TIMED_OUT: "Look for a loop that never ends, or allow more time.",
    Reason.OUT_OF_MEMORY: "Use less memory, or choose smaller cases.",
    Reason.UNSUPPORTED: "Handle these cases too, or choose a preset without them.",
}


@dataclass(frozen=True, kw_only=True)
class CaseReport:
    case: str
    status: Status
    reason: str
    error: str | None
    time_s: float | None
    baseline_time_s: float | None = None
    # What its samples and the baseline's show, if the two were in one run.
    estimate: Estimate | None = None
    noise: float | None = None
    peak_bytes: float | None = None
    baseline_noise: float | None = None
    # As in the kernel's case file.
    calls: int | None = None
    share: float | None = None
    rate: tuple[Unit, float] | None = None
    # Only a job knows the board's leader.
    leader_time_s: float | None = None
    # The clock outside the sandbox has overruled the code's.
    timed_by_worker: bool = False

    @property
    def is_right(self) -> bool:
        """A throttled answer is right all the same."""
        return self.status in (Status.PASSED, Status.NOT_ACCEPTED) and self.reason != CANNOT_TELL

    @property
    def is_timed(self) -> bool:
        """With a time that counts."""
        return bool(self.time_s) and self.reason != CANNOT_TELL

    @property
    def gain(self) -> Gain | None:
        if not (self.time_s and self.baseline_time_s) or self.error:
            return None
        return gain_of(self.baseline_time_s, self.time_s, self.estimate)

    @property
    def speedup(self) -> float | None:
        return self.gain.ratio if self.gain else None


@dataclass(frozen=True, kw_only=True)
class Report:
    """One implementation of one kernel on one device."""

    kernel: str
    # Empty where the kernel did not run at all.
    implementation: str = ""
    device: str = ""
    # The timing method, if the device takes times.
    timing: str | None = None
    cases: Sequence[CaseReport] = ()
    # Why the run as a whole failed, if it did.
    failure: str = ""
    # What kept it from starting, or from ending.
    gap: str = ""
    # How many of the chosen cases it never came to.
    not_run: int = 0
    # A sentence to end the summary, such as its rank.
    remark: str = ""
    is_baseline: bool = False
    synchronizes: bool = False
    library: LibraryUse | None = None
    sweeps: Sequence[TuningSweep] = ()

    @property
    def status(self) -> Literal["passed", "failed", "unavailable"]:
        """It has passed only if every chosen case was checked, and was right."""
        if self.failure:
            return "failed"
        is_whole = self.cases and not (self.gap or self.not_run)
        return "passed" if is_whole and not self._not_right else "unavailable"

    @property
    def verdict(self) -> str:
        """For a table's cell: SOLVED, or why not."""
        if self._not_right:
            return self._not_right[0].reason
        if self.status == "passed":
            return SOLVED
        return self.failure or ("unavailable" if self.implementation else self.remark or "error")

    @property
    def error(self) -> str | None:
        """The root cause."""
        cause = next(filter(None, (case.error for case in self._not_right)), None)
        return ((cause or self.failure) if self.failure else (self.gap or cause)) or None

    @property
    def summary(self) -> str:
        """The answer in a line, with what to change next."""
        sentences = self._success() if self.status == "passed" else self._trouble()
        if self.status == "passed" and self.library and self.library.only and not self.is_baseline:
            sentences.append(LIBRARY_ONLY)
        if self.status == "passed" and (count := sum(c.timed_by_worker for c in self.cases)):
            bound = f"On {_counted(count)} the time is an upper bound from outside the sandbox"
            sentences.append(f"{bound}, as its own could not be confirmed.")
        return " ".join(filter(None, [*sentences, self.remark]))

    @property
    def time_s(self) -> float | None:
        """Its score over the timed cases, as on the board. A wrong implementation earns none."""
        timed = [case for case in self.cases if case.is_timed and not self.failure]
        return _shares(timed).score([case.time_s or 0 for case in timed]) if timed else None

    @property
    def is_total(self) -> bool:
        """Whether `time_s` is the time of all of a model's calls, and no geometric mean."""
        return any(case.calls for case in self.cases if case.is_timed)

    @property
    def speedup(self) -> float | None:
        return self._in_turns.ratio if self._in_turns else None

    @property
    def sure_speedup(self) -> float:
        """Less its margin, as a tie within noise is not faster."""
        return self._in_turns.sure if self._in_turns else 0.0

    @property
    def versus_baseline(self) -> Literal["faster", "slower", "within_noise"] | None:
        found = self._in_turns
        if not (found and self.is_wholly_timed and all(case.estimate for case in self.cases)):
            return None
        return "within_noise" if found.is_tied else "faster" if found.ratio > 1 else "slower"

    @cached_property
    def _in_turns(self) -> Speedup | None:
        return None if self.failure else _speedup(self.cases)

    @property
    def is_wholly_timed(self) -> bool:
        """A mean over fewer cases would reward code that skips the slow ones."""
        return not (self.gap or self.not_run) and all(case.is_timed for case in self.cases)

    def concern(self, case: CaseReport) -> tuple[bool, bool, float, float]:
        """Greatest for a failure, then a skip, the furthest behind the baseline, the longest."""
        lag = 1 / case.speedup if case.speedup and not self.is_baseline else 0.0
        is_skipped = case.status is Status.SKIPPED
        return case.status is Status.FAILED, is_skipped, lag, case.time_s or 0.0

    def untimed(self) -> Self:
        """The few calls of a check say little of its speed."""
        return replace(self, cases=[replace(case, time_s=None) for case in self.cases])

    def without_folder(self, folder: Path) -> Self:
        """With the files of a temporary folder named as their author named them."""
        place = f"{folder}/"
        cases = [replace(c, error=c.error and c.error.replace(place, "")) for c in self.cases]
        return replace(self, cases=cases, gap=self.gap.replace(place, ""))

    def to_document(self) -> dict[str, Any]:
        """With as many cases as leave its JSON within MAX_JSON_BYTES."""
        document: dict[str, Any] = {
            "implementation": _fitted(self.implementation, _NAME_BYTES),
            "kernel": _fitted(self.kernel, _NAME_BYTES),
            "device": _fitted(self.device, _NAME_BYTES),
            "status": self.status,
            "summary": " ".join(_fitted(self.summary, _SUMMARY_BYTES).split()),
            "error": self.error and _fitted(self.error, _ERROR_BYTES),
            "time_s": _number(self.time_s) if self.is_wholly_timed else None,
            "speedup": _number(self.speedup) if self.is_wholly_timed else None,
            "versus_baseline": self.versus_baseline,
            "case_count": len(self.cases) + self.not_run,
            "cases": [],
        }
        room = MAX_JSON_BYTES - len(json.dumps(document))
        for case in sorted(self.cases, key=self.concern, reverse=True):
            row = {
                "case": _fitted(case.case, _NAME_BYTES),
                "status": case.status.value,
                "time_s": _number(case.time_s),
                "baseline_time_s": _number(case.baseline_time_s),
                "peak_bytes": None if case.peak_bytes is None else int(case.peak_bytes),
            }
            if (room := room - len(json.dumps(row)) - len(", ")) < 0:
                break
            document["cases"].append(row)
        return document

    @property
    def _not_right(self) -> list[CaseReport]:
        """The failed ones first."""
        cases = [case for case in self.cases if not case.is_right]
        return sorted(cases, key=lambda case: case.status is not Status.FAILED)

    def _success(self) -> list[str]:
        passed = f"Passed {_counted(len(self.cases))}"
        if not self.time_s:
            return [f"{passed}; not timed."]
        passed += f" at {short_duration(self.time_s)}" + " for all calls" * self.is_total
        if self.is_baseline or not self.speedup:
            return [f"{passed}."]
        passed += f", {significant(self.speedup, 3)}x the speed of the baseline"
        worst = max(self.cases, key=self.concern)
        lag = f"It does worst on {worst.case}, at {significant(worst.speedup or 0, 3)}x."
        is_tie = self.versus_baseline == "within_noise"
        return [f"{passed}{', which is within noise' * is_tie}.", lag * (len(self.cases) > 1)]

    def _trouble(self) -> list[str]:
        total, cause = _counted(len(self.cases) + self.not_run), first_line(self.error or "")
        cause = shortened(cause, 200).rstrip(".:?")
        first = next(iter(self._not_right), None)
        advice = _ADVICE.get(first.reason, "") if first and not self.gap else ""
        if first and first.reason == Reason.BUILD and "```" in (first.error or ""):
            advice = "Leave out Markdown's ``` lines."
        if not self.failure:
            right = sum(case.is_right for case in self.cases)
            lead = f"Right on only {right} of {total}" if right else "Not checked"
            return [f"{lead}: {cause or self.verdict}.", advice]
        failed = sum(case.status is Status.FAILED for case in self.cases)
        lead = f"Failed {failed} of {total}, first {first.case}" if first and failed else "Failed"
        return [
            f"{lead}: {cause}.",
            f"It stopped with {self.not_run} left." * bool(self.not_run),
            advice,
        ]


def model_estimate(kernels: Sequence[KernelFolder], reports: Sequence[Report]) -> ModelEstimate:
    """As the standings would give it from these runs alone, on the first one's device."""
    device, cases = next((report.device for report in reports if report.device), ""), []
    for kernel in (kernel for kernel in kernels if kernel.traced_device):
        own = [r for r in reports if (r.kernel, r.device) == (kernel.name, device)]
        shares = {case.case: case.share for report in own for case in report.cases if case.share}
        found: dict[str, dict[Hashable, Speedup]] = {name: {} for name in shares}
        for report in (report for report in own if not report.failure):
            for case in report.cases:
                if case.share and case.status is Status.PASSED and (speedup := _speedup([case])):
                    found[case.case][report.implementation] = speedup
        model = kernel.set_name or kernel.name, kernel.traced_device
        cases += [TracedCase(*model, shares[name], found[name]) for name in shares]
    return estimate_model(cases, device)


def _shares(cases: Sequence[CaseReport]) -> Shares[int]:
    return Shares.by_calls({place: case.calls for place, case in enumerate(cases)})


def _speedup(cases: Sequence[CaseReport]) -> Speedup | None:
    """Over those that have one, as the board finds it from one run."""
    gains = list(filter(None, (case.gain for case in cases)))
    if not (cases := [case for case in cases if case.gain]):
        return None
    shares, base = _shares(cases), [case.baseline_time_s or 0 for case in cases]
    own = zip(shares.parts([c.time_s or 0 for c in cases]), (c.noise for c in cases), strict=True)
    theirs = zip(shares.parts(base), (case.baseline_noise for case in cases), strict=True)
    gain = Gain._make(shares.speedup(base, column) for column in zip(*gains, strict=True))
    return speedup_in_turns([gain], max(score_noise(own), score_noise(theirs)))


def _counted(count: int) -> str:
    return f"{count:,} case{'s' * (count != 1)}"


def _fitted(text: str, most_bytes: int) -> str:
    """One long line, such as a compiler's command, must not crowd out the rest."""
    if len(json.dumps(text)) > most_bytes:
        text = "\n".join(shortened(line, 400) for line in text.split("\n"))
    if len(json.dumps(text)) <= most_bytes:
        return text
    third = (most_bytes - len('" [...] "')) // 3
    return f"{_start(text, 2 * third)} [...] {_start(text[::-1], third)[::-1]}"


def _start(text: str, most_bytes: int) -> str:
    """In JSON a character takes up to twelve bytes."""
    sizes = (len(json.dumps(character)) - 2 for character in text[:most_bytes])
    return text[: bisect(list(accumulate(sizes)), most_bytes)]


def _number(value: float | None) -> float | None:
    return float(f"{value:.6g}") if value and math.isfinite(value) else None


def reports_of(kernel: KernelFolder, outcome: RunOutcome) -> list[Report]:
    """One for each implementation, those that ran no case last. There is always one."""
    runs, device, compared = outcome.submissions, outcome.device, outcome.comparison
    baseline = outcome.baseline_name or (None if compared else kernel.baselines.get(device.kind))
    bases = {run.device.name: run for run in runs if run.implementation.name == baseline}
    gap = next(iter(outcome.faults), "the run was interrupted" * outcome.cancelled)
    blank = Report(kernel=kernel.name, device=device.model.name, timing=device.timing, gap=gap)
    traced = {(c.name, c.fingerprint): c for c in kernel.readable_cases if c.calls or c.share}
    reports = []
    for run in runs:
        name, base = run.implementation.name, bases.get(run.device.name)
        base_times_s = {case.id: case.time_s for case in base.cases} if base and base.accept else {}
        shown = estimates(base, run) if base and base is not run else {}
        if compared and not baseline and len(runs) == 1:
            base_times_s = {c.id: c.base for c in compared.cases if c.unit.hint is Hint.DURATION}
        noises = {case.id: case.noise for case in base.cases} if base else {}
        cases = [
            replace(
                _case(case, traced.get((case.id, case.fingerprint or ""))),
                baseline_time_s=base_times_s.get(case.id),
                baseline_noise=noises.get(case.id),
                estimate=shown.get(case.id),
            )
            for case in run.cases
        ]
        # A program does not say how many cases it meant to run.
        not_run = outcome.not_run.get(name, 0)
        is_cut_short = not_run or outcome.cancelled or kernel.program
        is_sole_new = compared and name != baseline and len(runs) - len(bases) == 1
        report = replace(
            blank,
            implementation=name,
            cases=tuple(cases),
            failure=(run.accept_reason or "failed") if has_failed(run) else "",
            gap=gap if is_cut_short else "",
            not_run=not_run,
            remark=f"{wording.headline(compared)}." if compared and is_sole_new else "",
            is_baseline=name == baseline,
            synchronizes=any(m.name == "synchronizes" for case in run.cases for m in case.metrics),
            library=run.library,
            sweeps=tuple(sweep for sweep in outcome.sweeps if sweep.implementation == name),
        )
        reports.append(report)
    ran = {report.implementation for report in reports}
    for name in {**outcome.not_run, **outcome.unavailable}:
        if name not in ran and (name in outcome.unavailable or outcome.not_run[name]):
            why = outcome.unavailable.get(name, gap)
            reports.append(
                replace(blank, implementation=name, gap=why, is_baseline=name == baseline)
            )
    return reports or [blank]


def _case(case: CaseResult, traced: CaseDefinition | None) -> CaseReport:
    return CaseReport(
        case=case.id,
        status=case.status,
        reason=case.accept_reason,
        error=case.error,
        time_s=case.time_s,
        calls=traced.calls if traced else None,
        share=traced.share if traced else None,
        noise=case.noise,
        peak_bytes=case.peak_bytes,
        rate=_rate(case),
        timed_by_worker=any(metric.name == TIMED_BY_WORKER for metric in case.metrics),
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
