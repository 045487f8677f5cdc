"""A reference in PyTorch, seen from the parent, which never imports that."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from runner.child.requests import describe_case, describe_problem
from runner.devices.base import DeviceInfo
from runner.devices.layout import BufferLayout
from runner.isolation import ONE_THREAD, Child, Launcher
from runner.launching import launch
from runner.measuring.process import DEFAULT_BUILD_TIMEOUT_S
from runner.reasons import CaseFailure, Reason, Timeout
from zoo.cases import Array, CaseDefinition, Tensor
from zoo.cases.case_data import make_array
from zoo.cases.constants import CONSTANTS, stated_dtype
from zoo.cases.dtypes import is_float
from zoo.cases.passes import is_backward, is_narrow
from zoo.catalog import KernelFolder
from zoo.errors import InputError
from zoo.problems.reference import Answer, Arrays, Reference, Tie

NO_PYTORCH = "PyTorch is not installed; run: pip install torch"
# The most that an answer and its noise take, in runs of the reference.
_NOISE_RUNS = 24


def lacks_pytorch(kernel: KernelFolder) -> bool:
    return kernel.torch is not None and find_spec("torch") is None


def require_pytorch(for_what: str) -> None:
    if find_spec("torch") is None:
        raise InputError(f"{for_what}, but {NO_PYTORCH}")


@contextmanager
def open_reference(
    kernel: KernelFolder,
    device: DeviceInfo | None,
    timeout_s: float,
    cancel: threading.Event,
    launcher: Launcher = launch,
) -> Iterator[Reference]:
    if kernel.torch is None:
        yield Reference(kernel)
        return
    require_pytorch(f"{kernel.name}'s reference is written in PyTorch")
    # A GPU in exclusive mode admits only the implementation's process.
    gpu = device if device and device.traits.is_gpu and not device.exclusive else None
    # As implementations for the CPU have, so that a sum is rounded in the same order.
    threads = ONE_THREAD if device and not device.traits.has_streams else {}
    with Child("reference", cancel, threads, launcher=launcher) as child:
        yield TorchReference(kernel, child, timeout_s, f"cuda:{gpu.index}" if gpu else "cpu")


class TorchReference(Reference):
    """Several may share a child, which has spent seconds on importing PyTorch."""

    # So `scaled` is the source's absolute tolerance, tightened for a small output.
    largest_scale = 1.0

    def __init__(
        self, kernel: KernelFolder, child: Child, timeout_s: float, device: str = "cpu"
    ) -> None:
        self._path, self._problem = kernel.reference_file, describe_problem(kernel)
        self._child, self._timeout_s, self._device = child, timeout_s, device
        self._kernel = kernel
        self._has_checker = bool(kernel.torch and kernel.torch.is_task)
        # By a case's fingerprint.
        self._strides: dict[str, dict[str, tuple[int, ...]]] = {}

    def check_loads(self) -> None:
        with self._asking(None):
            pass

    def inputs(self, case: CaseDefinition) -> Arrays:
        return self._make(case, case.data)

    def check(self, case: CaseDefinition, inputs: Arrays) -> None:
        """A checker's tolerance is for its own kind of data, and may leave others no rounding."""
        if self._has_checker:
            nudged = {name: array.copy() for name, array in inputs.items()}
            for array in (each for each in nudged.values() if is_float(each.dtype) and each.ndim):
                array.flat[::2] = np.nextafter(array.flat[::2], array.dtype.type(0))
            if fault := self.compare(case, inputs, {}, self.outputs(case, nudged)):
                raise InputError(fault)

    @property
    def compares(self) -> bool:
        return self._has_checker

    def compare(
        self, case: CaseDefinition, inputs: Arrays, expected: Arrays, outputs: Mapping[str, Array]
    ) -> str | None:
        given, wanted = map(BufferLayout.of, (case.signature.inputs, case.signature.outputs))
        with self._asking(case) as child:
            child.write(given.pack(inputs))
            child.write(wanted.pack(outputs), given.nbytes)
            told = child.ask("compare", self._timeout_s, case=describe_case(case.signature))
        return told["fault"][:2000] or None

    def strides(self, case: CaseDefinition) -> Mapping[str, tuple[int, ...]]:
        return self._strides.get(case.fingerprint, {})

    def scalars(self, case: CaseDefinition) -> Arrays:
        tensors = case.signature.inputs
        return self._make(case, {n: data for n, data in case.data.items() if not tensors[n].shape})

    def random_inputs(
        self, case: CaseDefinition, inputs: Arrays, rng: np.random.Generator
    ) -> Arrays:
        return self.reseeded_inputs(case, inputs, rng)

    def outputs(self, case: CaseDefinition, inputs: Arrays) -> dict[str, Array]:
        return self._solve(case, inputs, with_noise=False).outputs

    def answer(self, case: CaseDefinition, inputs: Arrays) -> Answer:
        """Other forward cases than these keep to their tolerance alone, as their sets do."""
        own, kernel = case.signature, self._kernel
        allows_rounding = is_narrow(own) and (
            stated_dtype(own.attrs.get(CONSTANTS))
            or kernel.traced_device
            or any(is_backward(each.signature) for each in kernel.readable_cases)
        )
        return self._solve(case, inputs, with_noise=is_backward(own) or bool(allows_rounding))

    def _solve(self, case: CaseDefinition, inputs: Arrays, *, with_noise: bool) -> Answer:
        given, wanted = map(BufferLayout.of, (case.signature.inputs, case.signature.outputs))
        with self._asking(case) as child:
            child.write(given.pack(inputs))
            how = {"case": describe_case(case.signature), "with_noise": with_noise}
            told = child.ask("solve", self._timeout_s * (_NOISE_RUNS if with_noise else 1), **how)
            blocks, ties = range(1 + with_noise * (1 + is_narrow(case.signature))), {}
            read = (child.read(given.nbytes + n * wanted.nbytes, wanted.nbytes) for n in blocks)
            outputs, noise, truths, *_ = *map(wanted.unpack, read), Arrays(), Arrays()
            for name, tie in told["ties"].items():
                keys = Tensor(tuple(tie["shape"]), np.dtype(tie["dtype"]))
                ties[name] = Tie(keys.over(child.read(tie["offset"], keys.nbytes)), tie["axis"])
        hint = ""
        if told["open_order"] and not ties:
            hint = (
                f". The reference's {told['open_order']} met a tie, whose order PyTorch leaves open"
            )
        return Answer(outputs, {}, ties, hint, told["habits"], noise, truths)

    def _make(self, case: CaseDefinition, wanted: Mapping[str, Mapping[str, Any]]) -> Arrays:
        tensors, made = case.signature.inputs, {}
        for name, data in wanted.items():
            if data["kind"] != "generated":
                made[name] = make_array(tensors[name], data, folder=case.folder)
            elif name not in made:
                # One call makes all the inputs that name it, as they may depend on each other.
                together = self._generate(case, data)
                made |= {n: a for n, a in together.items() if wanted.get(n) == data}
                if name not in made:
                    fault = InputError(f"{data['generator']} gave no {name}")
                    raise fault.within(f'case "{case.name}": {self._path}')
        return {name: made[name] if tensors[name].shape else made[name][()] for name in wanted}

    def _generate(self, case: CaseDefinition, data: Mapping[str, Any]) -> Arrays:
        layout = BufferLayout.of(case.signature.inputs)
        how = {name: data.get(name, {}) for name in ("generator", "seed", "params")}
        with self._asking(case) as child:
            answer = child.ask(
                "generate", self._timeout_s, case=describe_case(case.signature), **how
            )
            arrays = layout.unpack(child.read(0, layout.nbytes))
        strides = {name: tuple(steps) for name, steps in answer["strides"].items() if steps}
        self._strides.setdefault(case.fingerprint, {}).update(strides)
        return {name: arrays[name] for name in answer["strides"]}

    @contextmanager
    def _asking(self, case: CaseDefinition | None) -> Iterator[Child]:
        child, sides = self._child, (case.signature.inputs, case.signature.outputs) if case else ()
        try:
            limit_s = max(self._timeout_s, DEFAULT_BUILD_TIMEOUT_S)
            child.load(limit_s, problem=self._problem, device=self._device)
            child.resize(sum(BufferLayout.of(side).nbytes for side in sides))
            yield child
            child.resize(0)
        except CaseFailure as failure:
            child.close()
            if failure.reason is Reason.OUT_OF_MEMORY:
                raise MemoryError from None
            slow = f"the reference takes over {self._timeout_s:g} s; raise --timeout"
            why = slow if isinstance(failure, Timeout) else failure.detail
            place = f'case "{case.name}": ' if case else ""
            raise InputError(why).within(f"{place}{self._path}") from None
