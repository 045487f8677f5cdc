"""From trials to result documents."""

import hashlib
import json
import platform
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from runner.console import printable
from runner.measuring.process import Entrant, ImplementationProcess, Tunables
from runner.measuring.trial import Trial
from runner.plan import Plan
from runner.provenance.git import find_commit, repository_of
from runner.reasons import SKIPS, CaseFailure, Reason
from zoo.cases import CaseDefinition
from zoo.catalog import BUNDLED
from zoo.compare.matching import MEASURED_ALONE
from zoo.errors import shortened
from zoo.metrics import (
    NOISE,
    PEAK_BYTES,
    SAMPLE_COUNT,
    TICK,
    TIME,
    TIMED_BY_WORKER,
    WORKER_TIME,
    Metric,
)
from zoo.results import (
    CANNOT_TELL,
    OWN_RUNNER_ID,
    CaseResult,
    Commit,
    Implementation,
    RunResult,
    Status,
)
from zoo.software import HOST, IMPORTED_CODE, SOURCE_FILE
from zoo.stats import central_time, relative_noise
from zoo.units import Hint

THROTTLED = "throttled"
TUNED_FILE = "tunables.json"

_MAX_ERROR_CHARACTERS = 8000


@dataclass
class ImplementationRecord:
    """What one implementation has done so far."""

    process: ImplementationProcess
    implementation: Implementation
    commit: Commit = field(default_factory=Commit)
    results: dict[str, CaseResult] = field(default_factory=dict)
    # By case name: the values that tuning chose.
    tuned: dict[str, Tunables] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.implementation.name

    @property
    def why_unavailable(self) -> str | None:
        """Its file cannot be imported here, or the device could run none of its cases."""
        failure = self.process.unloadable
        if failure and failure.reason is Reason.UNAVAILABLE:
            return failure.detail
        reasons = {result.accept_reason for result in self.results.values()}
        if Reason.UNAVAILABLE in reasons and reasons <= SKIPS:
            first = next(r for r in self.results.values() if r.accept_reason == Reason.UNAVAILABLE)
            return (first.error or "").removeprefix(f"{Reason.UNAVAILABLE}: ")
        return None

    def find_commit(self, plan: Plan) -> None:
        """Once it is loaded. Code that could not be may have failed in any file of its project."""
        process = self.process
        uses_project = bool(process.unloadable) or IMPORTED_CODE in process.environment
        self.commit = commit_of(process.entrant, plan, uses_project=uses_project)

    @cached_property
    def origin(self) -> dict[str, str]:
        return origin_of(self.process.entrant)

    @property
    def environment(self) -> dict[str, str]:
        device = self.process.device
        environment = {
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.release()}",
            **self.origin,
            **self.process.environment,
            **device.environment,
            **({"busy": device.busy} if device.busy else {}),
        }
        # That code may use any other file of the project, so every commit may change it.
        if IMPORTED_CODE in environment and self.commit.id:
            environment[IMPORTED_CODE] += f" at commit {self.commit.id}"
        return {printable(name): printable(value) for name, value in environment.items()}

    def submission(self, kernel_id: str, ran_at: datetime, turns_id: str | None) -> RunResult:
        device, cases = self.process.device, tuple(self.results.values())
        failed = [case for case in cases if case.status is Status.FAILED]
        return RunResult(
            kernel_id=kernel_id,
            ran_at=ran_at,
            runner_id=OWN_RUNNER_ID,
            arch=device.arch,
            implementation=with_tuning(self.implementation, self.tuned),
            device=device.model,
            cases=cases,
            accept=not failed,
            accept_reason=_overall_reason(failed, len(cases), device.busy),
            build_ok=all(case.accept_reason != Reason.BUILD for case in failed),
            commit=self.commit,
            timing=device.timing or "none",
            environment=self.environment,
            turns_id=turns_id,
            library=self.process.library,
        )


def commit_of(entrant: Entrant, plan: Plan, *, uses_project: bool) -> Commit:
    # Submitted files could pose as a repository, whose settings make git run a program.
    if entrant.sandbox:
        return Commit()
    if entrant.origin:
        return entrant.origin.project_commit if uses_project else entrant.origin.commit
    if entrant.checkout:
        # It goes where the code that it is compared with goes.
        branch = commit_of(plan.entrants[0], plan, uses_project=uses_project).branch
        return replace(entrant.checkout.commit, branch=branch)
    # --commit names the code under test, which a loose baseline is not.
    is_other_code = entrant is plan.baseline and not entrant.path.is_relative_to(BUNDLED)
    given_id = None if is_other_code else plan.commit
    return find_commit(entrant.path, given_id, plan.branch, uses_project=uses_project)


def origin_of(entrant: Entrant) -> dict[str, str]:
    """Entries for a document's environment: this machine, and the file within its repository."""
    origin = {HOST: platform.node()}
    if entrant.origin:
        origin |= {SOURCE_FILE: entrant.origin.source_file} if entrant.origin.source_file else {}
    elif entrant.checkout:
        origin[SOURCE_FILE] = entrant.checkout.file
    elif not entrant.sandbox and (repository := repository_of(entrant.path)):
        folder = entrant.path.parent.resolve().relative_to(repository)
        origin[SOURCE_FILE] = (folder / entrant.path.name).as_posix()
    return {name: printable(value) for name, value in origin.items()}


def result_of(trial: Trial) -> CaseResult:
    case = trial.workload.case
    if trial.failure:
        result = failure_result(case, trial.failure)
        if trial.failure.reason is not Reason.WRONG or not trial.max_abs_err:
            return result
    else:
        # Seven digits are finer than any clock, and halve the document.
        times_s = [trial.worker_time_s or 0.0] if trial.is_overruled else trial.samples
        samples = tuple(float(f"{time_s:.7g}") for time_s in times_s)
        choice = f", with {printable(describe(trial.tunables))}" if trial.tunables else ""
        result = CaseResult(
            id=case.name,
            correctness="passed",
            accept=not trial.is_throttled,
            accept_reason=THROTTLED if trial.is_throttled else f"ok{choice}",
            metrics=tuple(_metrics(trial, samples)),
            samples=samples,
            fingerprint=case.fingerprint,
        )
    return replace(result, max_abs_err=trial.max_abs_err, max_rel_err=trial.max_rel_err)


def measured_alone(result: CaseResult) -> CaseResult:
    """Marks samples that pair up with no other implementation's, despite the shared `turns_id`."""
    mark = Metric(MEASURED_ALONE, 1)
    is_due = result.samples and mark not in result.metrics
    return replace(result, metrics=(*result.metrics, mark)) if is_due else result


def unaccepted(result: CaseResult, blind_spot: str | None) -> CaseResult:
    """A right answer earns nothing where a wrong one would pass too."""
    if not (blind_spot and result.correctness == "passed"):
        return result
    error = printable(f"{CANNOT_TELL}: {blind_spot}")
    return replace(result, accept=False, accept_reason=CANNOT_TELL, error=error)


def untimed(run: RunResult) -> RunResult:
    none = (Metric(SAMPLE_COUNT, 0, Hint.SAMPLE_SIZE),)
    return replace(run, cases=tuple(replace(case, metrics=none, samples=()) for case in run.cases))


def failure_result(case: CaseDefinition, failure: CaseFailure) -> CaseResult:
    return CaseResult(
        id=case.name,
        correctness="skipped" if failure.reason in SKIPS else "failed",
        accept=False,
        accept_reason=failure.reason.value,
        metrics=(Metric(SAMPLE_COUNT, 0, Hint.SAMPLE_SIZE),),
        error=printable(shortened(str(failure), _MAX_ERROR_CHARACTERS)).rstrip(),
        fingerprint=case.fingerprint,
    )


def describe(tunables: Tunables) -> str:
    return " ".join(f"{name}={value}" for name, value in tunables.items())


def _metrics(trial: Trial, samples: Sequence[float]) -> Iterator[Metric]:
    count = Metric(SAMPLE_COUNT, len(samples), Hint.SAMPLE_SIZE)
    memory = [] if trial.peak_bytes is None else [Metric(PEAK_BYTES, trial.peak_bytes, Hint.BYTES)]
    if not samples:
        yield from (count, *memory)
        return
    case, process = trial.workload.case, trial.process
    time_s = central_time(samples, process.tick_s)
    yield Metric(TIME, time_s, Hint.DURATION)
    yield from (count, *memory)
    optional = (
        (NOISE, relative_noise(samples, process.tick_s), Hint.PERCENTAGE),
        ("min_s", min(samples), Hint.DURATION),
        ("max_s", max(samples), Hint.DURATION),
        ("mean_s", statistics.fmean(samples), Hint.DURATION),
        ("warm_time_s", None if trial.is_overruled else trial.warm_time_s, Hint.DURATION),
        (WORKER_TIME, trial.worker_time_s, Hint.DURATION),
        ("floor_s", process.floor_s, Hint.DURATION),
        (TICK, process.tick_s or None, Hint.DURATION),
        ("bytes_per_s", _rate(case.bytes_per_call, time_s), Hint.BYTE_RATE),
        ("flops_per_s", _rate(case.flops_per_call, time_s), Hint.ITEM_RATE),
    )
    yield from (Metric(name, value, hint) for name, value, hint in optional if value is not None)
    if process.device.traits.is_gpu or trial.throttled_count:
        yield Metric("throttled_count", trial.throttled_count, Hint.SAMPLE_SIZE)
    if trial.is_overruled:
        yield from (Metric(TIMED_BY_WORKER, 1), Metric(MEASURED_ALONE, 1))
    if process.synchronizes:
        yield Metric("synchronizes", 1)


def _rate(per_call: float | None, time_s: float) -> float | None:
    return per_call / time_s if per_call and per_call / time_s < float("inf") else None


def _overall_reason(failed: Sequence[CaseResult], total: int, busy: str | None) -> str:
    if failed:
        reasons = ", ".join(dict.fromkeys(case.accept_reason for case in failed))
        return f"{len(failed)} of {total} cases failed: {reasons}"
    return f"ok, but the device was busy: {printable(busy)}" if busy else "ok"


def with_tuning(implementation: Implementation, tuned: Mapping[str, Tunables]) -> Implementation:
    """Tuned times are not those of the source alone, so the choices are part of the version."""
    if not tuned:
        return implementation
    choices = json.dumps(tuned, indent=2, sort_keys=True) + "\n"
    source_hash = hashlib.sha256(f"{implementation.source_hash}{choices}".encode()).hexdigest()
    source = {**implementation.source, TUNED_FILE: choices}
    return replace(implementation, source_hash=source_hash, source=source)
