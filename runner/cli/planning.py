"""From the flags of `run_benchmarks` to plans: which code runs on which cases and devices."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

from runner.cli import selection, stopping
from runner.cli.command import first_given
from runner.console import say
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices, is_for_gpu, probe_gpus
from runner.measuring.process import Entrant
from runner.plan import (
    DEFAULT_TIMEOUT_S,
    SUFFIXES,
    Plan,
    choose_entrants,
    find_entrant,
    renamed,
    with_kernels_baseline,
)
from runner.problem_sets.matching import match_solutions
from runner.provenance.checkout import check_out
from runner.provenance.git import chosen_branch
from runner.remote.ssh import SshHost
from runner.tuning import with_first_declared
from zoo.cases import CaseDefinition
from zoo.catalog import MANIFEST, KernelFolder, kernel_paths, load_kernel
from zoo.errors import InputError, excerpt, some_of
from zoo.problem_kinds import ProgramProblem
from zoo.results import DeviceKind, RunResult
from zoo.solution_files import is_solution
from zoo.sources import CPP_SUFFIXES
from zoo.text import decode

_GIT = "git:"
_ONE_KERNEL_FLAGS = ("baseline", "report", "cases", "profile", "adopt_cases")
_NOT_FOR_A_PROGRAM = ("tune", "profile", "fail_fast", "min_samples", "min_time", "max_noise")


class Planner:
    def __init__(
        self,
        options: Namespace,
        note: Callable[[str], None] = say,
        host: SshHost | None = None,
        find_gpus: Callable[[], list[DeviceInfo]] = probe_gpus,
    ) -> None:
        self._host = host
        # Of the kernel that was planned last: each entrant's place among those named and, by their
        # places, why some cannot run. With --json these get a report, and do not stop the others.
        self.places: dict[tuple[DeviceKind, str], int] = {}
        self.refused: dict[int, str] = {}
        self._options, self.kernels = options, selection.kernels(options, note)
        given = options.implementation or []
        for_cpu = self.kernels[0].implementations("cpu") if given else {}
        for_cuda = self.kernels[0].implementations("cuda") if given else {}
        # One of the kernel's own implementations keeps its name, whatever folders lie here.
        folders = [text for text in given if Path(text).is_dir() and text not in for_cpu | for_cuda]
        self.named = [text for text in given if text not in folders]
        self.is_many = selection.is_glob(options.kernel) or bool(folders)
        if self.is_many:
            self._check_many()
        self.solutions = _solutions(folders, self.kernels) if folders else {}
        files = [entrant.path for own in self.solutions.values() for entrant in own]
        # One C++ file among a hundred in PyTorch must not put them all on the CPU.
        if len({file.suffix for file in files}) > 1:
            files = [Path() if file.suffix in CPP_SUFFIXES else file for file in files]
        # A name stands for its CUDA file, unless the CPU has another.
        meant = {name: file for name, file in for_cuda.items() if for_cpu.get(name, file) == file}
        self._meant = {text: Path(meant.get(text, text)) for text in self.named}
        find = host.find_devices if host else partial(find_devices, find_gpus=find_gpus)
        self.devices = find(options.device, note, list(map(str, [*self._meant.values(), *files])))
        # The CPU and the emulator each take their own share of the implementations.
        self._is_split = len({device.kind for device in self.devices}) > 1

    def _check_many(self) -> None:
        if flag := first_given(self._options, _ONE_KERNEL_FLAGS):
            raise InputError(f"{flag} is for one kernel, and not for a glob or a folder")
        for text in () if self._options.json else self.named:
            if (os.sep in text or Path(text).suffix in SUFFIXES) and not Path(text).exists():
                raise InputError(f"there is no file or folder {text}")

    def named_for(self, kind: DeviceKind) -> list[str]:
        return [text for text in self.named if self._takes(kind, self._meant[text])]

    def _takes(self, kind: DeviceKind, file: Path) -> bool:
        return not self._is_split or is_for_gpu(file) == (kind == "emulated")

    def entrants(self, kernel: KernelFolder, kind: DeviceKind) -> list[Entrant]:
        """A folder's solutions take turns with the baseline, which their speed-up is against."""
        named = self.named_for(kind)
        if not self.solutions:
            return self._named_entrants(kernel, kind) if named else choose_entrants(kernel, kind)
        if kernel.name not in self.solutions:
            return []
        entrants = self._named_entrants(kernel, kind)
        own = [each for each in self.solutions[kernel.name] if self._takes(kind, each.path)]
        baseline = kernel.baselines.get(kind, "")
        if own and (path := kernel.implementations(kind).get(baseline)) and baseline not in named:
            entrants.append(Entrant(baseline, path))
        for entrant in own:
            entrants.append(renamed(entrant, {other.name for other in entrants}))
        return entrants

    def _named_entrants(self, kernel: KernelFolder, kind: DeviceKind) -> list[Entrant]:
        entrants: list[Entrant] = []
        for place, text in enumerate(self.named):
            try:
                if self._takes(kind, self._meant[text]):
                    entrant = renamed(find_entrant(kernel, kind, text), {e.name for e in entrants})
                    entrants.append(entrant)
                    self.places[kind, entrant.name] = place
            except InputError as error:
                if not (self._options.json and self.named[1:]):
                    raise
                self.refused[place] = str(error)
        return entrants

    def plans(self, kernel: KernelFolder) -> list[Plan]:
        """One for each device, or none if the folders hold no solution of this kernel."""
        self.places, self.refused = {}, {}
        cases = selection.cases(kernel, self._options)
        shares = [(self.entrants(kernel, device.kind), device) for device in self.devices]
        return [self._plan(kernel, cases, own, device) for own, device in shares if own]

    def _plan(
        self,
        kernel: KernelFolder,
        cases: Sequence[CaseDefinition],
        entrants: Sequence[Entrant],
        device: DeviceInfo,
    ) -> Plan:
        options = self._options
        if device.timing is None and (options.stale or options.baseline is not None):
            raise InputError(
                "the emulated device takes no times, so it has no board and no baseline"
            )
        is_kept = bool(options.output or not options.no_upload)
        plan = Plan(
            kernel=kernel,
            cases=cases,
            entrants=entrants,
            device=device,
            timeout_s=options.timeout or DEFAULT_TIMEOUT_S,
            build_timeout_s=options.build_timeout,
            rule=stopping.rule_of(options),
            tune=options.tune,
            fail_fast=options.fail_fast,
            allow_more_memory=options.allow_more_memory,
            keep_failures=True,
            commit=options.commit,
            branch=chosen_branch(options.branch),
            ceilings=is_kept,
            resources=is_kept,
            host=self._host,
        )
        if kernel.program:
            plan = _for_program(plan, kernel.program, options)
        if options.baseline is not None:
            return plan if _is_commit(options.baseline) else _with_baseline(plan, options)
        needs_speedup = options.json and self.named and not (options.stale or self.solutions)
        return with_kernels_baseline(plan) if needs_speedup else plan


def _solutions(folders: Sequence[str], kernels: Sequence[KernelFolder]) -> dict[str, list[Entrant]]:
    """The files in the folders, by the name of the kernel that each is for."""
    every = []
    for path in kernel_paths().values():
        with suppress(InputError):
            every.append(load_kernel(path))
    solutions: dict[str, list[Entrant]] = {}
    for folder in folders:
        found = match_solutions(Path(folder), kernels, every)
        if not found.entrants:
            raise InputError(
                f"no file in {folder} is for one of these kernels; name each after its kernel, "
                f"as in {kernels[0].name}.py, or after its problem's number"
            )
        if found.unmatched:
            names = some_of(list(map(str, found.unmatched)))
            say(f"warning: these are for none of the chosen kernels: {names}")
        for name, entrants in found.entrants.items():
            solutions.setdefault(name, []).extend(entrants)
    return solutions


def _for_program(plan: Plan, program: ProgramProblem, options: Namespace) -> Plan:
    if flag := first_given(options, _NOT_FOR_A_PROGRAM):
        raise InputError(f"{plan.kernel.name} runs its own program, so it has no {flag}")
    only = frozenset(options.case) if options.case else None
    program = replace(program, timeout_s=options.timeout or program.timeout_s)
    kernel = replace(plan.kernel, problem=program)
    return replace(plan, kernel=kernel, entrants=[replace(e, only=only) for e in plan.entrants])


def _with_baseline(plan: Plan, options: Namespace) -> Plan:
    path = Path(options.baseline)
    is_bundled = options.baseline in plan.kernel.implementations(plan.device.kind)
    is_code = is_bundled or path.suffix in SUFFIXES or path.name == MANIFEST
    if path.exists() and not (is_code or is_solution(path)):
        is_narrowed = bool(options.case or options.preset) and not plan.kernel.program
        return replace(plan, baseline=_earlier_results(path, plan.cases if is_narrowed else None))
    try:
        baseline = find_entrant(plan.kernel, plan.device.kind, options.baseline)
    except InputError as error:
        advice = f"If it is a commit or a branch, write --baseline git:{excerpt(options.baseline)}"
        raise (error if is_code else InputError(*error.problems, advice)) from None
    entrants = [e for e in plan.entrants if e.required or e.path != baseline.path]
    if not entrants:
        raise InputError(f"there is nothing to compare with {baseline.name}; give --implementation")
    baseline = renamed(baseline, {entrant.name for entrant in entrants}, "baseline")
    return replace(plan, entrants=entrants, baseline=baseline)


def _earlier_results(path: Path, only: Sequence[CaseDefinition] | None) -> list[RunResult]:
    """Cases that the user chose to leave out have not gone missing."""
    from zoo.importers.reading import read_path  # late, as most runs read no file

    reading = read_path(path, to_text=decode)
    for warning in reading.warnings:
        say(f"warning: {warning}")
    if only is None:
        return list(reading.submissions)
    wanted = {key for case in only for key in (case.name, case.fingerprint)}
    return [
        replace(s, cases=tuple(c for c in s.cases if c.id in wanted or c.fingerprint in wanted))
        for s in reading.submissions
    ]


def _is_commit(baseline: str) -> bool:
    return baseline.startswith(_GIT) and not Path(baseline).exists()


@contextmanager
def with_git_baseline(plans: Sequence[Plan], baseline: str | None) -> Iterator[Sequence[Plan]]:
    """For git:REF, the implementation as it was then. Its files last as long as the block."""
    if baseline is None or not _is_commit(baseline):
        yield plans
        return
    entrant, *others = plans[0].entrants
    if others:
        names = some_of([each.name for each in plans[0].entrants])
        raise InputError(
            f"--baseline {excerpt(baseline)} compares one implementation with its earlier self; "
            f"give --implementation with one of {names}"
        )
    folders = plans[0].kernel.implementation_folders(plans[0].device.kind)
    places = [folder / entrant.path.name for folder in folders if entrant.path.parent in folders]
    with tempfile.TemporaryDirectory(prefix="kernel-zoo-baseline-") as scratch:
        try:
            checkout = check_out(entrant.path, baseline.removeprefix(_GIT), Path(scratch), places)
        except InputError as error:
            raise error.within(f"--baseline {excerpt(baseline)}") from None
        earlier = replace(
            entrant,
            name=f"{entrant.name}-baseline",
            path=(checkout.root / checkout.file).resolve(),
            required=True,
            checkout=checkout,
        )
        # With the same tuned values, or the comparison would be of those and not of the code.
        yield [
            replace(p, baseline=with_first_declared(earlier, [p.entrants[0].tuned], p, Event()))
            for p in plans
        ]
