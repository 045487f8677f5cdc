"""Running a plan: the way in for commands, workers and benchmarks alike."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime

from runner import gating, tuning
from runner.launching import launch
from runner.measuring.ceilings import with_ceilings
from runner.measuring.inspection import Inspection, has_cuda_source, metrics_of
from runner.measuring.process import Entrant
from runner.measuring.room import lack_of_room
from runner.measuring.sampling import CHECK_ONLY, StoppingCriterion
from runner.measuring.telling import Soundness
from runner.measuring.torch_reference import open_reference
from runner.measuring.trial import Trial
from runner.measuring.turns import take_turns
from runner.measuring.workload import Inputs, Workload
from runner.plan import Plan, PlanRun, RunOutcome, RunProgress, TuningSweep, Watcher
from runner.programs import ProgramRun
from runner.reasons import Cancelled, CaseFailure, Reason
from runner.records import (
    ImplementationRecord,
    failure_result,
    measured_alone,
    result_of,
    unaccepted,
    untimed,
)
from runner.upload.outbox import save_failure
from zoo.cases import CaseDefinition
from zoo.compare.comparing import compare
from zoo.compare.model import Comparison
from zoo.errors import InputError, some_of
from zoo.problems.reference import Reference
from zoo.results import CANNOT_TELL, RunResult, Status
from zoo.sources import NATIVE_SUFFIXES, read_implementation

_PRINTED_LINES_SHOWN = 12


def run_plans(plans: Sequence[Plan], watcher: Watcher | None = None) -> list[RunOutcome]:
    """Those for GPUs run at the same time. The emulator would disturb the CPU's times."""
    shared = watcher or Watcher()
    if plans and plans[0].host:
        return plans[0].host.run(plans, shared)
    if len(plans) == 1 or any(plan.device.timing is None for plan in plans):
        return [run_plan(plan, shared) for plan in plans]
    with ThreadPoolExecutor(max(len(plans), 1)) as pool:
        try:
            return list(pool.map(lambda plan: run_plan(plan, shared), plans))
        except BaseException:
            shared.cancel.set()
            raise


def run_plan(plan: Plan, watcher: Watcher | None = None) -> RunOutcome:
    """No child outlives this call. It raises only InputError, and only before it measures."""
    watcher, kernel, warm = watcher or Watcher(), plan.kernel, plan.warm
    sandboxed = any(entrant.sandbox for entrant in plan.entrants)
    with warm.serving(kernel, plan.device, sandboxed) if warm else nullcontext():
        if kernel.program:
            return ProgramRun(plan, kernel.program, watcher).run()
        how = watcher.cancel, warm.launcher(watcher.cancel, torch=True) if warm else launch
        with open_reference(kernel, plan.device, plan.timeout_s, *how) as reference:
            return _Suite(plan, watcher, reference).run()


class _Suite(PlanRun):
    def __init__(self, plan: Plan, watcher: Watcher, reference: Reference) -> None:
        super().__init__(plan, watcher)
        self._reference = reference
        self._records = [self._enter(entrant) for entrant in plan.entrants]
        self._baseline = self._enter(plan.baseline) if isinstance(plan.baseline, Entrant) else None
        self._all = [*self._records, *filter(None, [self._baseline])]
        self._baseline_name = self._baseline.name if self._baseline else plan.baseline_name
        self._ran_at, self._turns_id = datetime.now(UTC), uuid.uuid4().hex
        self._sweeps: list[TuningSweep] = []
        self._pool: gating.Pool | None = None
        self._kept: set[str] = set()
        self._soundness = Soundness(plan.kernel, reference, plan.device)
        # Until every case has had its turn, a later one may vouch for those that cannot tell.
        self._is_judged = False
        self._model, self._hash = plan.device.model, plan.kernel.problem_hash(plan.cases)

    def _measure_plan(self) -> None:
        self._tell_results()
        try:
            for records in self._groups():
                self._load(records)
                self._measure_all(records)
            self._soundness.try_other_cases()
            wanted = {c.name for c in self._plan.cases if any(_takes(r, c) for r in self._all)}
            self._is_judged = wanted <= {name for r in self._all for name in r.results}
            self._comparison = self._compare()
        finally:
            _close(self._all)
        # After all timing, and once no implementation is left to disturb them.
        if self._plan.resources and self._plan.device.traits.is_gpu:
            self._add_resources()
        if self._plan.ceilings:
            self._add_ceilings()

    def _outcome(self) -> RunOutcome:
        outcome = self._so_far()
        self._report_unavailable(outcome.unavailable)
        for warning in self._warnings():
            self._watcher.on_note(warning)
        return outcome

    def _so_far(self) -> RunOutcome:
        unavailable = {r.name: why for r in self._all if (why := r.why_unavailable) is not None}
        done = {r.name: self._decided(r) for r in self._all}
        not_run = {
            r.name: sum(_takes(r, c) and c.name not in done[r.name] for c in self._plan.cases)
            for r in self._all
        }
        return RunOutcome(
            device=self._plan.device,
            submissions=self._kept_runs(not_run),
            baseline_name=self._baseline_name,
            unavailable=unavailable,
            not_run=not_run,
            sweeps=self._sweeps,
        )

    def _decided(self, record: ImplementationRecord) -> set[str]:
        """A right answer has no verdict while it is open whether a wrong one would pass too."""
        in_doubt = {} if self._is_judged else self._soundness.unsound
        results = record.results.values()
        return {r.id for r in results if r.id not in in_doubt or r.correctness != "passed"}

    def _kept_runs(self, not_run: Mapping[str, int]) -> list[RunResult]:
        """What a failure has cut short keeps no times.

        They would earn a rank on a preset. And a server that lacks the kernel's folder would take
        those few cases for the whole suite.
        """
        runs, is_cut = [], self._plan.fail_fast and any(r.process.is_stopped for r in self._all)
        for run in self._submissions(self._all):
            if not (is_cut and not_run[run.implementation.name]):
                runs.append(run)
            elif run.implementation.name != self._baseline_name:
                runs.append(run if run.accept else untimed(run))
        # A time of the baseline alone would shift the speed-ups of those it took turns with.
        is_alone = [run.implementation.name for run in runs] == [self._plan.baseline_name]
        return [] if is_alone else runs

    def _warnings(self) -> Iterator[str]:
        if misspelt := self._plan.kernel.baseline_warning(self._plan.device.kind):
            yield f"warning: {misspelt}"
        for record in self._all:
            if record.process.synchronizes and not record.process.declares_synchronizing:
                yield _wait_warning(record.process.entrant)
        if self._is_judged and (why := next(iter(self._soundness.unsound.values()), None)):
            yield f"warning: {CANNOT_TELL}: {why}."

    def _enter(self, entrant: Entrant) -> ImplementationRecord:
        process = self._plan.process(entrant, self._watcher.cancel)
        source = read_implementation(entrant.name, entrant.path)
        return ImplementationRecord(process, source, tuned=dict(entrant.tuned))

    def _groups(self) -> Iterator[list[ImplementationRecord]]:
        """Each group takes turns: all, or one at a time if the device admits a single process."""
        is_exclusive = self._plan.device.exclusive
        for records in [[record] for record in self._all] if is_exclusive else [self._all]:
            yield records
            _close(records)

    def _load(self, records: Sequence[ImplementationRecord]) -> None:
        for record in records:
            record.process.spawn()
        for record in records:
            # Each of its cases meets the failure again, and records it.
            with suppress(CaseFailure):
                record.process.load()
            record.find_commit(self._plan)
            self._show_printed(record)
            if record.tuned and not self._to_tune([record]):
                self._watcher.on_note(_tuned_note(record, self._plan.cases))
        if any(record.process.unloadable for record in records):
            # A solution loads its problem too, and is not to blame for a fault of that.
            self._reference.check_loads()
        for record in self._to_tune(records):
            count, limit = tuning.choice_count(record.process), tuning.MAX_CHOICES
            if count > limit:
                self._fault(f"{record.name} is not tuned: {count} choices are more than {limit}")
            elif not (count or record.process.unloadable):
                self._watcher.on_note(f"{record.name} declares no TUNABLES to sweep.")

    def _to_tune(self, records: Sequence[ImplementationRecord]) -> list[ImplementationRecord]:
        return [record for record in records if self._plan.tune and record is not self._baseline]

    def _measure_all(self, records: Sequence[ImplementationRecord]) -> None:
        plan = self._plan
        rule = CHECK_ONLY if plan.device.timing is None else plan.rule
        if plan.baseline is not None:
            rule = gating.first_rule(rule, len(plan.cases) * len(self._records))
        for case in self._stage("Tuning" if plan.tune else "Measuring", plan.cases, records):
            self._measure(case, records, rule, tune=plan.tune)
            for record in records if plan.fail_fast else ():
                result = record.results.get(case.name)
                if result and result.status is Status.FAILED and record.name != self._baseline_name:
                    record.process.is_stopped = True
                    record.process.close()

    def _taking(
        self, group: Sequence[ImplementationRecord], case: CaseDefinition
    ) -> list[ImplementationRecord]:
        """Once all the others are out of the run, nobody waits for their baseline's times."""
        aside = self._baseline_name if self._plan.fail_fast else self._plan.baseline_name
        others = [record.process for record in self._all if record.name != aside]
        if all(process.unloadable or process.is_stopped for process in others):
            group = [record for record in group if record.name != aside]
        return [
            record for record in group if _takes(record, case) and not record.process.is_stopped
        ]

    def _compare(self) -> Comparison | None:
        if self._plan.baseline is None:
            return None
        gate = gating.Gate(len(self._plan.cases) * len(self._records))
        self._pool = gating.Pool()
        while (sides := self._sides()) is not None:
            comparison = compare(*sides, allow_more_memory=self._plan.allow_more_memory)
            if not (rules := gate.second_looks(comparison)):
                return comparison
            suspects = [case for case in self._plan.cases if case.name in rules]
            # In new processes: one can be unlucky for life, in where its code and memory lie.
            for record in self._all:
                record.process.child.launcher = launch
            for records in self._groups():
                for case in self._stage("Measuring again", suspects, records):
                    rule = gating.at_least(rules[case.name], self._plan.rule)
                    self._measure(case, records, rule, tune=False)
        return None

    def _add_resources(self) -> None:
        """It needs no GPU."""
        for record in self._all:
            try:
                self._inspect(record)
            except (CaseFailure, InputError) as failure:
                why = str(failure).partition("\n")[0]
                self._watcher.on_note(f"{record.name}'s registers are not recorded: {why}")

    def _inspect(self, record: ImplementationRecord) -> None:
        plan, entrant, results = self._plan, record.process.entrant, record.results
        timed = [case for case in plan.cases if case.name in results and results[case.name].samples]
        if not (timed and has_cuda_source(entrant.path)) or record.process.has_other_code():
            return
        target = plan.device.arch, int(plan.device.model.properties.get("multiprocessors", 1))
        how = entrant.path, *target, self._watcher.cancel, entrant.sandbox
        with closing(Inspection(plan.kernel, self._reference, *how)) as inspection:
            for case in timed:
                figures = metrics_of(inspection.kernels(case, record.tuned.get(case.name, {})))
                result = results[case.name]
                results[case.name] = replace(result, metrics=(*result.metrics, *figures))

    def _add_ceilings(self) -> None:
        timed = {name for r in self._all for name, result in r.results.items() if result.samples}
        cases, watcher = [case for case in self._plan.cases if case.name in timed], self._watcher
        self._model = with_ceilings(self._plan.device, cases, watcher.cancel, watcher.on_note).model

    def _sides(self) -> tuple[Sequence[RunResult], Sequence[RunResult]] | None:
        earlier = self._plan.baseline
        base = earlier if isinstance(earlier, Sequence) else self._submissions(self._all[-1:])
        new = self._submissions(self._records)
        return (base, new) if base and new else None

    def _measure(
        self,
        case: CaseDefinition,
        group: Sequence[ImplementationRecord],
        rule: StoppingCriterion,
        *,
        tune: bool,
    ) -> None:
        records = self._taking(group, case)
        rule = replace(rule, budget_s=min(rule.budget_s, self._plan.timeout_s / 4))
        try:
            failures = [record.process.unloadable for record in records]
            if too_large := lack_of_room(case, self._plan.device):
                has_smoke = self._plan.kernel.torch and "smoke" not in case.presets
                hint = " --preset smoke is smaller." if has_smoke else ""
                self._watcher.on_note(f"{case.name} is skipped: {too_large.detail}.{hint}")
                failures = [failure or too_large for failure in failures]
            if not all(failures):
                fit_together = not lack_of_room(case, self._plan.device, len(records))
                make = self._plan.warm.workload if self._plan.warm else Workload
                workload = make(self._plan.kernel, self._reference, case)
                fresh = self._soundness.fresh_draws(workload)
                if tune:
                    self._tune(self._to_tune(records), workload, fresh)
                if fit_together:
                    self._take_turns(records, workload, fresh, rule)
                for record in [] if fit_together else records:
                    self._take_turns([record], workload, fresh, rule)
                    record.results[case.name] = measured_alone(record.results[case.name])
                return
        except MemoryError:
            too_large = CaseFailure(Reason.OUT_OF_MEMORY, "the reference does not fit this machine")
            failures = [too_large] * len(records)
        except InputError as error:
            self._fault(str(error))
            return
        for record, failure in zip(records, failures, strict=True):
            assert failure is not None
            record.results[case.name] = failure_result(case, failure)

    def _take_turns(
        self,
        records: list[ImplementationRecord],
        workload: Workload,
        fresh: Sequence[Inputs],
        rule: StoppingCriterion,
    ) -> None:
        name = workload.case.name
        trials = [Trial(r.process, workload, r.tuned.get(name, {})) for r in records]
        take_turns(trials, workload, fresh, rule, confirms=self._plan.confirms_times)
        if self._pool:
            self._pool.join(trials)
        for record, trial in zip(records, trials, strict=True):
            if self._pool and name in record.results:
                # Chance decides on a further look, whose new process lacks what other cases left.
                trial.peak_bytes = record.results[name].peak_bytes
            if trial.failure and trial.failure.reason is Reason.OUT_OF_MEMORY and len(trials) > 1:
                # The others held memory too.
                self._take_turns([record], workload, fresh, rule)
                record.results[name] = measured_alone(record.results[name])
            else:
                result = result_of(trial)
                reasons = {earlier.accept_reason for earlier in record.results.values()}
                is_news = result.accept_reason not in reasons and not record.process.is_edited
                if result.status is Status.FAILED and is_news:
                    self._watcher.on_note(f"{record.name} failed {name}: {result.accept_reason}")
                is_alone = self._plan.device.exclusive and len(self._all) > 1
                record.results[name] = measured_alone(result) if is_alone else result
                self._keep_failure(record, trial)
                self._show_printed(record)

    def _keep_failure(self, record: ImplementationRecord, trial: Trial) -> None:
        if not self._plan.keep_failures or trial.got_wrong is None or record.name in self._kept:
            return
        arrays = trial.workload.arrays(trial.got_wrong)
        if path := save_failure(f"{self._plan.kernel.name}-{record.name}", arrays):
            self._kept.add(record.name)
            what = f"The inputs of {trial.workload.case.name} that {record.name} got wrong"
            self._watcher.on_note(f"{what}, with the right answer: {path}")

    def _tune(
        self, records: list[ImplementationRecord], workload: Workload, fresh: Sequence[Inputs]
    ) -> None:
        for record in records:
            if 0 < tuning.choice_count(record.process) <= tuning.MAX_CHOICES:
                sweep = tuning.sweep(record.process, workload, fresh)
                if record.process.is_edited:
                    continue
                self._sweeps.append(sweep)
                if sweep.best is not None:
                    record.tuned[workload.case.name] = sweep.best
                    tuning.remember(self._plan, record.implementation, record.tuned)

    def _stage(
        self, stage: str, cases: Sequence[CaseDefinition], records: Sequence[ImplementationRecord]
    ) -> Iterator[CaseDefinition]:
        device = self._plan.device
        for done, case in enumerate(cases):
            if self._watcher.cancel.is_set():
                raise Cancelled
            if taking := self._taking(records, case):
                self._watcher.on_progress(RunProgress(device, stage, done, len(cases), case.name))
                yield case
                for record in (record for record in taking if record.process.is_edited):
                    record.results.pop(case.name, None)
                    record.process.is_stopped = True
                    self._fault(f"{record.name}'s code was edited during the run; run it again")
                self._tell_results()
        self._watcher.on_progress(RunProgress(device, stage, len(cases), len(cases), ""))

    def _tell_results(self) -> None:
        if self._watcher.on_results:
            # These may be the last that arrive, so as many as can be get their verdicts now.
            self._soundness.try_other_cases()
            self._watcher.on_results(self._so_far())

    def _submissions(self, records: Sequence[ImplementationRecord]) -> list[RunResult]:
        submissions, unsound = [], self._soundness.unsound
        for record in records:
            if (decided := self._decided(record)) and record.why_unavailable is None:
                run = record.submission(self._plan.kernel.name, self._ran_at, self._turns_id)
                cases = tuple(
                    unaccepted(c, unsound.get(c.id)) for c in run.cases if c.id in decided
                )
                run = replace(run, device=self._model, problem_hash=self._hash, cases=cases)
                submissions.append(run)
        return submissions

    def _report_unavailable(self, unavailable: Mapping[str, str]) -> None:
        for record in self._all:
            if (why := unavailable.get(record.name)) is not None:
                message = f"{record.name} is unavailable here: {why}"
                if record.process.entrant.required:
                    self._fault(message)
                else:
                    self._watcher.on_note(f"{message}. It is left out.")
        offered = len(self._plan.kernel.implementations(self._plan.device.kind))
        if not self._faults and len(unavailable) == len(self._all) == offered:
            self._fault("no implementation is available")

    def _show_printed(self, record: ImplementationRecord) -> None:
        lines = record.process.take_printed().splitlines()[-_PRINTED_LINES_SHOWN:]
        for line in dict.fromkeys(lines):
            self._watcher.on_note(f"{record.name} printed: {line}")


def _close(records: Sequence[ImplementationRecord]) -> None:
    for record in records:
        record.process.close()


def _tuned_note(record: ImplementationRecord, cases: Sequence[CaseDefinition]) -> str:
    note = f"{record.name} uses the values that it was tuned to; --no-tune runs its defaults."
    if never := [c.name for c in cases if _takes(record, c) and c.name not in record.tuned]:
        note += f" {record.name} was never tuned for {some_of(never)}, and uses its defaults there."
    return note


def _wait_warning(entrant: Entrant) -> str:
    if entrant.path.suffix not in NATIVE_SUFFIXES:
        return (
            f"warning: {entrant.name} waits for the GPU, or launches more kernels in one call than "
            "the launch queue holds. Remove the wait or launch fewer, or set SYNCHRONIZES = True "
            "in its file."
        )
    return (
        f"{entrant.name} waits for the GPU, as cudaDeviceSynchronize, cudaMemcpy and cudaFree do, "
        "so on a GPU its times include the host's delays. The runner needs no such wait."
    )


def _takes(record: ImplementationRecord, case: CaseDefinition) -> bool:
    only, failure = record.process.entrant.only, record.process.unloadable
    is_available = failure is None or failure.reason is not Reason.UNAVAILABLE
    return is_available and (only is None or case.name in only)
