"""The child's side of each request: one device, one implementation, one case at a time."""

import gc
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from runner.child.bench import Bench
from runner.child.tripwire import Tripwire
from runner.devices.base import ComputeDevice, Fault, backend
from runner.native.compiler import Compiler
from runner.native.solution import Solution
from runner.provenance import dependencies
from runner.reasons import CaseFailure, Reason
from zoo.cases import Signature, Tensor
from zoo.cases.arguments import Argument
from zoo.cases.dtypes import dtype_named
from zoo.errors import InputError
from zoo.problems.loading import load_module
from zoo.results import DeviceKind, Scalar
from zoo.sources import NATIVE_SUFFIXES

Answer = dict[str, Any]

_NEEDS_VERDICT = ("new", "inputs_changed", "late", "hold_expired")


class Session:
    """Each public method is a request, whose arguments and answer travel as JSON."""

    device: ComputeDevice | None = None
    tripwire: Tripwire | None = None
    _module: ModuleType | Solution
    _bench: Bench

    def __init__(self, transfer_fd: int) -> None:
        self._transfer_fd = transfer_fd

    def discover(self, kind: DeviceKind) -> Answer:
        try:
            return {"devices": [asdict(info) for info in backend(kind).discover()]}
        except InputError as error:
            return {"devices": [], "why_not": str(error)}

    def open(self, kind: DeviceKind, index: int, timed: bool = True) -> Answer:
        self._kind, self.device = kind, backend(kind).open_device(index)
        clock = {"floor_s": None, "tick_s": 0.0}
        if timed:
            clock = {"floor_s": self.device.floor_s(), "tick_s": self.device.tick_s()}
        self.tripwire = Tripwire(self.device.guarded())
        self._own_threads = _thread_count()
        return clock

    def load(self, path: str) -> Answer:
        self._loaded_before = set(sys.modules)
        if Path(path).suffix in NATIVE_SUFFIXES:
            self._module = Solution(Path(path), _compiler(self._kind))
            self._module.check_builds()
        else:
            self._module = load_module(Path(path))
        if not callable(getattr(self._module, "prepare", None)):
            raise CaseFailure(Reason.BUILD, f"{Path(path).name} defines no function prepare(case)")
        self._declared = _declared_tunables(getattr(self._module, "TUNABLES", {}))
        # What is loaded by now stays, and need not be walked by each collection.
        gc.freeze()
        synchronizes = bool(getattr(self._module, "SYNCHRONIZES", False))
        return {"synchronizes": synchronizes, "tunables": self._declared}

    def software(self, path: str) -> Answer:
        if isinstance(self._module, Solution):
            return {"environment": self._module.environment()}
        return {"environment": dependencies.describe(Path(path), self._loaded_before)}

    def prepare(
        self,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        tunables: Mapping[str, Scalar],
        scalars: Mapping[str, str],
        arguments: Sequence[Any] = (),
    ) -> Answer:
        assert self.device is not None
        chosen = _Tunables(tunables, self._declared)
        case = Signature(_tensors(inputs), _tensors(outputs), attrs, chosen)
        if isinstance(self._module, Solution):
            run = self._module.prepare(case, list(map(Argument._make, arguments)))
        else:
            run = self._module.prepare(case)
        if not callable(run):
            raise CaseFailure(Reason.CRASHED, "prepare(case) must return run(inputs, outputs)")
        signature = Signature(_tensors(inputs), _tensors(outputs))
        values = _scalars(scalars, signature)
        self._bench = Bench(self.device, signature, values, run, self._transfer_fd)
        return {}

    def load_to_inspect(self, path: str, arch: str, multiprocessors: int) -> Answer:
        from runner.child.inspector import Inspector

        self._inspector = Inspector(Path(path), arch, multiprocessors)
        self._declared = _declared_tunables(getattr(self._inspector.module, "TUNABLES", {}))
        return {}

    def inspect(
        self,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        tunables: Mapping[str, Scalar],
        scalars: Mapping[str, str],
        arguments: Sequence[Any],
    ) -> Answer:
        chosen = _Tunables(tunables, self._declared)
        case = Signature(_tensors(inputs), _tensors(outputs), attrs, chosen)
        bound = list(map(Argument._make, arguments))
        kernels = self._inspector.kernels(case, _scalars(scalars, case), bound)
        return {"kernels": [asdict(kernel) for kernel in dict.fromkeys(kernels)]}

    def save_code(self, stem: str) -> Answer:
        return {"stems": self._inspector.save(stem)}

    def profile(self, label: str, poison: int) -> Answer:
        self._bench.profile(label, poison)
        return {}

    def call(self, **how: Any) -> Answer:
        solution = self._module
        if not (how["hold"] and isinstance(solution, Solution) and solution.has_waited):
            return self._bench.call(**how)
        # It would wait for the blocking kernel, or on a stream of its own run ahead of it.
        return self._bench.call(**how | {"hold": False}) | {"hold_expired": solution.has_waited}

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
        return {**answer, "calls": number}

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
        is_race = any(self.device.classify(each) is Fault.RACE for each in found)
        return {"suspicions": "\n".join(texts), "is_race": is_race}

    def warm(self, estimate_s: float, hold: bool) -> Answer:
        return {"time_s": self._bench.warm_time_s(estimate_s, hold)}

    def finish(self, describe: bool) -> Answer:
        assert self.device is not None
        environment = dict(self.device.environment()) if describe else {}
        vars(self).pop("_bench", None)
        gc.collect()
        self.device.release()
        return {"environment": environment}


def _compiler(kind: DeviceKind) -> Compiler:
    # Most children need none, and would start 50 ms later.
    from runner.native.cpp import CppCompiler
    from runner.native.emulator import EmulatorCompiler
    from runner.native.nvcc import NvccCompiler

    if kind == "cuda":
        import cupy

        return NvccCompiler(f"sm_{cupy.cuda.Device().compute_capability}")
    return CppCompiler() if kind == "cpu" else EmulatorCompiler()


class _Tunables(dict[str, Scalar]):
    """`tunables[name]` falls back on the first declared value; `get` keeps its own default."""

    def __init__(self, given: Mapping[str, Scalar], declared: Mapping[str, list[Scalar]]) -> None:
        super().__init__(given)
        self._declared = declared

    def __missing__(self, name: str) -> Scalar:
        return self._declared[name][0]


def _declared_tunables(declared: Any) -> dict[str, list[Scalar]]:
    try:
        tunables = {
            name: [v.item() if isinstance(v, np.generic) else v for v in values]
            for name, values in declared.items()
            if isinstance(name, str) and not isinstance(values, str)
        }
        if len(tunables) == len(declared) and all(
            values and all(isinstance(value, Scalar) for value in values)
            for values in tunables.values()
        ):
            return tunables
    except (AttributeError, TypeError):
        pass
    raise CaseFailure(
        Reason.BUILD, 'TUNABLES must map names to values to try: {"BLOCK": [64, 128]}'
    )


def _tensors(described: Mapping[str, Any]) -> dict[str, Tensor]:
    return {
        name: Tensor(tuple(shape), dtype_named(dtype)) for name, (shape, dtype) in described.items()
    }


def _scalars(digits: Mapping[str, str], case: Signature) -> dict[str, Any]:
    return {
        name: np.frombuffer(bytes.fromhex(text), case.inputs[name].dtype)[0]
        for name, text in digits.items()
    }


def _thread_count() -> int:
    """Native threads too, where the system lists them."""
    try:
        return len(os.listdir("/proc/self/task"))  # noqa: PTH208
    except OSError:
        return threading.active_count()
