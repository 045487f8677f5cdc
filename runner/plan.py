"""What a run is to measure, what it tells on the way, and what comes of it."""

import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from runner.console import printable
from runner.devices.base import DeviceInfo
from runner.isolation import Launcher
from runner.launching import launch
from runner.measuring.process import (
    DEFAULT_BUILD_TIMEOUT_S,
    Entrant,
    ImplementationProcess,
    Tunables,
)
from runner.measuring.sampling import StoppingCriterion
from runner.measuring.warm import WarmPool, imports_torch
from runner.measuring.worker_clock import measure_hand_over
from runner.reasons import Cancelled
from zoo.cases import CaseDefinition
from zoo.catalog import MANIFEST, PROGRAM, KernelFolder
from zoo.compare.model import Comparison
from zoo.device_traits import TRAITS
from zoo.errors import InputError, excerpt
from zoo.results import DeviceKind, RunResult, Scalar, Status
from zoo.solution_files import SOLUTION_SUFFIX, read_solution
from zoo.sources import CPP_SUFFIXES, CUDA_SUFFIX, NATIVE_SUFFIXES

DEFAULT_TIMEOUT_S = 60.0
# Of an implementation's file.
SUFFIXES = (".py", *NATIVE_SUFFIXES)


@dataclass(frozen=True)
class Loaded:
    """What only an implementation's own process can tell."""

    declared_tunables: Mapping[str, Sequence[Scalar]] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    is_unavailable: bool = False


class Host(Protocol):
    """Another machine, which runs `tuning.loaded` and `suite.run_plans` in place of this one."""

    def load(self, entrant: Entrant, plan: "Plan", cancel: threading.Event) -> Loaded: ...

    def run(self, plans: Sequence["Plan"], watcher: "Watcher") -> list["RunOutcome"]: ...


@dataclass(frozen=True, kw_only=True)
class Plan:
    kernel: KernelFolder
    cases: Sequence[CaseDefinition]
    entrants: Sequence[Entrant]
    device: DeviceInfo
    timeout_s: float = DEFAULT_TIMEOUT_S
    build_timeout_s: float = DEFAULT_BUILD_TIMEOUT_S
    rule: StoppingCriterion = field(default_factory=StoppingCriterion)
    # What to compare the entrants with: one more that takes turns with them, or earlier results.
    baseline: Entrant | Sequence[RunResult] | None = None
    allow_more_memory: bool = False
    # The entrant that is there only to give the others a speed-up, if one is.
    baseline_name: str | None = None
    # Whether an entrant stops at its first failed case.
    fail_fast: bool = False
    tune: bool = False
    # Whether the inputs of each entrant's first wrong answer are saved, for its author to debug.
    keep_failures: bool = False
    commit: str | None = None
    # None is each file's own, as git or the CI system has it. "" is the default branch.
    branch: str | None = None
    # Whether the documents also get the device's ceilings, which takes about a second.
    ceilings: bool = False
    # Whether they get the registers and spills of CUDA kernels, which takes a compilation.
    resources: bool = False
    # Whether this process times them from outside too. Only on the CPU, under Linux.
    confirms_times: bool = False
    # What earlier runs have left to start from.
    warm: WarmPool | None = None
    # Where the device is, if not in this machine.
    host: Host | None = None

    def process(
        self, entrant: Entrant, cancel: threading.Event, *, timed: bool = True
    ) -> ImplementationProcess:
        launcher: Launcher = launch
        if self.warm and not entrant.checkout:
            launcher = self.warm.launcher(cancel, torch=imports_torch(entrant.path, self.kernel))
        return ImplementationProcess(
            entrant,
            self.device,
            self.timeout_s,
            cancel,
            timed=timed,
            kernel=self.kernel,
            build_timeout_s=self.build_timeout_s,
            before_load=measure_hand_over if self.confirms_times else None,
            launcher=launcher,
        )

    def not_begun(self) -> "RunOutcome":
        not_run = {entrant.name: len(self.cases) for entrant in self.entrants}
        return RunOutcome(device=self.device, baseline_name=self.baseline_name, not_run=not_run)


@dataclass(frozen=True)
class RunProgress:
    device: DeviceInfo
    # "Tuning", "Measuring" or "Measuring again".
    stage: str
    done: int
    total: int
    # The case that begins now; empty when the stage is over.
    case: str


@dataclass(frozen=True, kw_only=True)
class Watcher:
    """With several devices, the callbacks are called from several threads."""

    on_progress: Callable[[RunProgress], None] = lambda progress: None
    on_note: Callable[[str], None] = lambda text: None
    # At the start and after each case, with all that is finished.
    on_results: Callable[["RunOutcome"], None] | None = None
    # Set it from any thread or a signal handler: the run ends, and keeps its finished cases.
    cancel: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class TuningSweep:
    """One implementation's tunables on one case. Its times serve only to choose."""

    implementation: str
    case: str
    best: Tunables | None
    tried: int
    # The slowest right choice's time over the best's.
    spread: float | None
    # The choices that failed, each with its reason.
    failed: Sequence[tuple[Tunables, str]]


@dataclass(frozen=True, kw_only=True)
class RunOutcome:
    device: DeviceInfo
    # One for each entrant that ran a case, and last the baseline's, if it took turns.
    submissions: Sequence[RunResult] = ()
    baseline_name: str | None = None
    # Name to why.
    unavailable: Mapping[str, str] = field(default_factory=dict)
    # Name to how many of its cases it never came to.
    not_run: Mapping[str, int] = field(default_factory=dict)
    # Bad cases, required implementations that are unavailable, and faults of the machine.
    faults: Sequence[str] = ()
    # Why the times of submitted code are not confirmed.
    doubts: Sequence[str] = ()
    cancelled: bool = False
    comparison: Comparison | None = None
    sweeps: Sequence[TuningSweep] = ()

    @property
    def failed(self) -> bool:
        """Whether any case or whole run failed, the baseline's aside."""
        # Where nothing is timed, a sweep is there to check every choice.
        if self.device.timing is None and any(sweep.failed for sweep in self.sweeps):
            return True
        judged = (run for run in self.submissions if run.implementation.name != self.baseline_name)
        return any(map(has_failed, judged))


def has_failed(run: RunResult) -> bool:
    return not (run.accept and run.build_ok) or any(c.status is Status.FAILED for c in run.cases)


class PlanRun(ABC):
    """However the measuring ends, what it has finished is kept."""

    def __init__(self, plan: Plan, watcher: Watcher) -> None:
        self._plan, self._watcher = plan, watcher
        self._faults: list[str] = []
        self._comparison: Comparison | None = None

    def run(self) -> RunOutcome:
        cancelled = False
        try:
            self._measure_plan()
        except (Cancelled, KeyboardInterrupt):
            cancelled = True
        except (InputError, OSError) as error:
            self._fault(str(error))
        except Exception:
            self._fault(f"the runner failed; the finished cases are kept\n{traceback.format_exc()}")
        found = self._outcome()
        return replace(found, faults=self._faults, cancelled=cancelled, comparison=self._comparison)

    @abstractmethod
    def _measure_plan(self) -> None: ...

    @abstractmethod
    def _outcome(self) -> RunOutcome: ...

    def _fault(self, message: str) -> None:
        if (message := printable(message)) not in self._faults:
            self._faults.append(message)
            self._watcher.on_note(f"error: {message}")


def choose_entrants(
    kernel: KernelFolder, kind: DeviceKind, wanted: Sequence[str] = ()
) -> list[Entrant]:
    """Those named, each by its name in the kernel's folder or its file; else all for the device."""
    entrants: list[Entrant] = []
    for text in wanted:
        entrant = find_entrant(kernel, kind, text)
        entrants.append(renamed(entrant, {other.name for other in entrants}))
    entrants = entrants or [Entrant(*found) for found in kernel.implementations(kind).items()]
    if not entrants:
        raise InputError(
            f"{kernel.name} has no implementation for the {kind} device; "
            "name a file with --implementation, or choose another --device"
        )
    return entrants


def find_entrant(kernel: KernelFolder, kind: DeviceKind, text: str) -> Entrant:
    bundled, path = kernel.implementations(kind), Path(text)
    if text in bundled:
        return Entrant(text, bundled[text], required=True)
    if kernel.program and path.is_file():
        if path.suffix != ".py" and path.name != MANIFEST:
            raise InputError(f"{kernel.name} runs its own program; name a .py file or a {MANIFEST}")
        return Entrant(PROGRAM, path.resolve(), required=True)
    if path.is_file() and path.suffix == SOLUTION_SUFFIX:
        return Entrant(printable(read_solution(path).name), path.resolve(), required=True)
    if path.is_file():
        if path.suffix not in SUFFIXES:
            raise InputError(
                f"{text} is not a .py file, a .cu file, a .cpp file or a .json solution; name the "
                "Python file that has prepare(), or the CUDA or C++ file that has solution()"
            )
        if path.suffix in CPP_SUFFIXES and path.suffix not in TRAITS[kind].native_suffixes:
            raise InputError(f"{text} is C++, which runs on the CPU; give --device cpu")
        if path.suffix == CUDA_SUFFIX and path.suffix not in TRAITS[kind].native_suffixes:
            raise InputError(
                f"{text} is CUDA; give --device cuda, or --device emulated to check it"
            )
        return Entrant(printable(path.stem), path.resolve(), required=True)
    if path.suffix in SUFFIXES or len(path.parts) > 1:
        raise InputError(f"there is no file {text}")
    other: DeviceKind = "cuda" if kind == "cpu" else "cpu"
    if text in kernel.implementations(other):
        devices = "cuda or --device emulated" if other == "cuda" else "cpu"
        raise InputError(f'"{text}" does not run on the {kind} device; give --device {devices}')
    raise InputError(
        f'{kernel.name} has no implementation "{excerpt(text)}" for the {kind} device; '
        f"it has {', '.join(bundled) or 'none'}"
    )


def with_kernels_baseline(plan: Plan) -> Plan:
    """With that taking turns too, if there is one, times are taken and it is no entrant yet."""
    name = plan.kernel.baselines.get(plan.device.kind, "")
    path = plan.kernel.implementations(plan.device.kind).get(name)
    is_entered = path and any(each.path.resolve() == path.resolve() for each in plan.entrants)
    if not (path and plan.device.timing) or is_entered or plan.kernel.program:
        return plan
    baseline = renamed(Entrant(name, path), {each.name for each in plan.entrants}, "baseline")
    return replace(plan, entrants=[*plan.entrants, baseline], baseline_name=baseline.name)


def renamed(entrant: Entrant, taken: Collection[str], suffix: str = "") -> Entrant:
    """With a name that is not taken: `name`, else `name-2`, or `name-SUFFIX` if one is given."""
    name, number = entrant.name, 1
    if suffix and name in taken:
        name = f"{entrant.name}-{suffix}"
    while name in taken:
        number += 1
        name = f"{entrant.name}-{number}"
    return replace(entrant, name=name)
