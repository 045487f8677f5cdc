"""The child that runs an implementation: one device, one file, one case at a time."""

import gc
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.child import loading, operations
from runner.child.bench import Bench, run_calls
from runner.child.memory import Holdings, Meter
from runner.child.requests import (
    Answer,
    BaseSession,
    declared_tunables,
    read_case,
    read_problem,
    read_scalars,
)
from runner.child.tripwire import Tripwire
from runner.devices.base import ComputeDevice, backend
from runner.native.solution import Solution
from runner.provenance import dependencies
from runner.reasons import CaseFailure, Reason
from zoo.cases.arguments import Argument
from zoo.cases.passes import gradients
from zoo.errors import InputError
from zoo.results import DeviceKind
from zoo.sources import native_code

_NEEDS_VERDICT = ("new", "inputs_changed", "late", "hold_expired")


class Session(BaseSession):
    device: ComputeDevice | None = None
    tripwire: Tripwire | None = None
    _module: Any
    _bench: Bench

    def open(self, kind: DeviceKind, index: int, timed: bool = True) -> Answer:
        self._kind, self._index = kind, index
        self.device = backend(kind).open_device(index, timed)
        clock = {"floor_s": None, "tick_s": 0.0}
        if timed:
            clock = {"floor_s": self.device.floor_s(), "tick_s": self.device.tick_s()}
        self.tripwire = Tripwire(self.device.guarded())
        self._own_threads = _thread_count()
        # This hides the device's own arrays from the Holdings.
        gc.freeze()
        return clock

    def load(
        self, path: str, problem: Mapping[str, Any] | None = None, is_fallback: bool = False
    ) -> Answer:
        loading.set_up_extensions(Path(path))
        self._loaded_before = set(sys.modules)
        self._module, self._path = loading.load(Path(path), self._kind, self._index, problem)
        self._is_fallback, self._modules_seen = is_fallback, 0
        self._problem = problem and read_problem(problem)
        self._refuse_gpu_kernels(has_run=False)
        self._declared = declared_tunables(self._module)
        assert self.device is not None
        self._holdings = Holdings(self.device, self._kind, self._path)
        # What is loaded by now stays, and need not be walked by each collection.
        gc.freeze()
        synchronizes = bool(getattr(self._module, "SYNCHRONIZES", False))
        return {"synchronizes": synchronizes, "tunables": self._declared}

    def _refuse_gpu_kernels(self, *, has_run: bool = True) -> None:
        """On a CPU that nobody asked for, code that has one would pass on its fallback."""
        if not self._is_fallback or self._modules_seen == len(sys.modules):
            return
        theirs = self._problem[1].files(self._problem[0].resolve().parent) if self._problem else []
        how = self._path, self._loaded_before, set(theirs)
        if why := dependencies.unchecked_on_cpu(*how, has_run=has_run):
            advice = "give --device emulated to check it, or --device cpu to time the rest"
            detail = f"{why}, which the CPU would leave unchecked; {advice}"
            raise CaseFailure(Reason.UNAVAILABLE, detail)
        self._modules_seen = len(sys.modules) * has_run

    def software(self) -> Answer:
        if isinstance(self._module, Solution):
            return {"environment": self._module.environment()}
        return {"environment": dependencies.describe(self._path, self._loaded_before)}

    def prepare(
        self,
        case: Mapping[str, Any],
        scalars: Mapping[str, str],
        arguments: Sequence[Any],
        habits: Mapping[str, Any],
        way: int,
        forbidden: Sequence[str] = (),
    ) -> Answer:
        assert self.device is not None
        vars(self).pop("_bench", None)
        self._dataflow: Any = None
        self._weight_bytes: int = habits.get("weight_bytes", 0)
        # Of the recorded call: the bytes that it took, and the blocks that it held already.
        self._usage: tuple[int, list[range]] | None = None
        try:
            operations.Forbidden(forbidden)
        except InputError as error:
            return {"misnamed": str(error)}
        if torch := sys.modules.get("torch"):
            operations.follow_captures(torch)
        module, given, ways, hint = self._module, read_case(case, self._declared), 1, ""
        if self._problem and gradients(given) and isinstance(module, ModuleType | Solution):
            why = "a backward case needs autograd; call the kernel from a torch.autograd.Function"
            raise CaseFailure(Reason.UNSUPPORTED, why)
        if isinstance(module, ModuleType):
            run = module.prepare(given)
        elif isinstance(module, Solution):
            run = module.prepare(given, list(map(Argument._make, arguments)))
        else:
            run, ways, hint = module.prepare(given, habits, way)
        if not callable(run):
            raise CaseFailure(Reason.CRASHED, "prepare(case) must return run(inputs, outputs)")
        # Another copy, which the implementation has not had in its hands.
        signature = read_case(case)
        values, layouts = read_scalars(scalars, signature), habits.get("strides", {})
        self._bench = Bench(self.device, signature, values, run, self.transfer_fd, layouts)
        return {"ways": ways, "hint": hint}

    def profile(self, label: str, poison: int) -> None:
        self._bench.profile(label, poison)

    def lay_out_batch(self, count: int, copies: bool) -> None:
        self._bench.lay_out_batch(count, copies=copies)

    def run_batch(self) -> None:
        """Of no calls, before a case is prepared."""
        if hasattr(self, "_bench"):
            self._bench.batch.run(self.channel_fd)
        else:
            run_calls((), self.channel_fd)

    def call(self, **how: Any) -> Answer:
        solution = self._module
        if not (how["hold"] and isinstance(solution, Solution) and solution.has_waited):
            return self._bench.call(**how)
        # It would wait for the blocking kernel, or on a stream of its own run ahead of it.
        how["hold"] = False
        return self._bench.call(**how) | {"hold_expired": solution.has_waited}

    def burst(self, poisons: Sequence[int], load: bool, fetch: bool, **how: Any) -> Answer:
        """A call for each poison, or fewer if one needs the parent's verdict.

        `load` and `fetch` apply to the last. The answer is that of the last call made.
        """
        assert self.tripwire is not None
        for number, poison in enumerate(poisons, start=1):
            is_last = number == len(poisons)
            answer = self.call(poison=poison, load=load and is_last, fetch=fetch and is_last, **how)
            if is_last or any(answer[flag] for flag in _NEEDS_VERDICT):
                break
            self.tripwire.check()
        self._refuse_gpu_kernels()
        if load:
            self._holdings.note_writes()
        is_python = not isinstance(self._module, Solution)
        used = {f"has_{name}": is_python and name in sys.modules for name in ("torch", "cupy")}
        return {**answer, "calls": number, **used}

    def record(self, forbidden: Sequence[str], **burst: Any) -> Answer:
        """A burst of one call, with the library operations that it ran."""
        rule, record = operations.Forbidden(forbidden), operations.Record()
        meter = Meter(record, rule.has_functions, self._kind)
        held = self._holdings.find(self._bench.let_go(burst["poisons"][0]))
        answer = self.burst(within=meter.recording(), **burst)
        rule.check(record)
        # On the CPU, `prepare` gets NumPy's arrays. A graph's memory lies in a pool of its own.
        is_numpy = self._kind == "cpu" and isinstance(self._module, ModuleType)
        is_seen = bool(record.nested) if is_numpy else not isinstance(self._module, Solution)
        if is_seen and self._holdings.is_known and not (record.has_graph or meter.has_threads):
            self._usage = meter.peak_bytes + self._bench.given_bytes(), list(held)
        ran = sorted(record.operations)
        return answer | {"operations": ran, "has_compiled": operations.has_compiled()}

    def peak_bytes(self) -> Answer:
        """Of the recorded call, once all of the case's calls have shown what they write to."""
        if self._usage is None:
            return {}
        kept = self._holdings.bytes_in_use(self._usage[1])
        return {"peak_bytes": self._usage[0] + max(kept - self._weight_bytes, 0)}

    def rehearse(self, forbidden: Sequence[str], poison: int) -> Answer:
        """One of the two calls that say whose work the outputs are: see Dataflow."""
        from runner.child.dataflow import Dataflow

        flow = self._dataflow = self._dataflow or Dataflow()
        self._bench.rehearse(flow.follow, poison)
        operations.Forbidden(forbidden).check(flow.record)
        only = flow.is_library_only(native_code(self._path))
        return {"operations": sorted(flow.record.operations), "only": only}

    def watch(self, wait_s: float) -> Answer:
        has_threads = _thread_count() > self._own_threads
        is_late = self._bench.changes_later(wait_s if has_threads else 0)
        return {"late": is_late, **self._suspicions()}

    def _suspicions(self) -> Answer:
        assert self.device is not None
        found = self.device.suspicions()
        texts = [str(each) for each in found]
        if isinstance(self._module, Solution) and self._module.last_error:
            texts.append(f"a launch or another CUDA call failed: {self._module.last_error}")
        is_race = any(self.device.classify(each) is Reason.RACE for each in found)
        return {"suspicions": "\n".join(texts), "is_race": is_race}

    def warm(self, estimate_s: float, hold: bool) -> Answer:
        return {"time_s": self._bench.warm_time_s(estimate_s, hold)}

    def finish(self, describe: bool) -> Answer:
        assert self.device is not None
        # A device that an exception has spoilt says so here.
        self.device.synchronize()
        environment = dict(self.device.environment()) if describe else {}
        vars(self).pop("_bench", None)
        self._holdings.end_case()
        self.device.release()
        return {"environment": environment}


def _thread_count() -> int:
    """Native threads too, where the system lists them."""
    try:
        return len(os.listdir("/proc/self/task"))  # noqa: PTH208
    except OSError:
        return threading.active_count()
