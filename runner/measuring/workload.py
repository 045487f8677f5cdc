"""A case's data and the right answers to it. These answers never leave the parent."""

import copy
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from runner.child.requests import describe_scalars
from runner.devices.layout import layouts
from runner.measuring.correctness import Expected, expected_gradients, root_mean_square
from zoo.cases import Array, CaseDefinition, Tolerance, passes
from zoo.cases.arguments import Argument, arguments_of
from zoo.cases.dtypes import SMALL_FLOATS, is_float, is_missing
from zoo.catalog import KernelFolder
from zoo.errors import InputError, errors_in
from zoo.problems.reference import Arrays, Reference

# Makes inputs in another way than the kernel's `random_inputs`.
Draw = Callable[[], Arrays]


@dataclass(frozen=True, eq=False)
class Inputs:
    """What the input buffers hold for a call."""

    block: Array
    # None where only the call's time matters.
    expected: Expected | None = None
    # See Answer.habits.
    habits: Mapping[str, Any] = field(default_factory=dict)
    # What made them, if they are neither the case's own nor the usual: see measuring.telling.
    draw: Draw | None = None

    @property
    def answer(self) -> Mapping[str, Array]:
        return self.expected.outputs if self.expected else {}


def arguments_for(kernel: KernelFolder, case: CaseDefinition, inputs: Arrays) -> list[Argument]:
    """Those of a native implementation, which takes no backward case."""
    if kernel.torch and passes.gradients(case.signature):
        return []
    try:
        return arguments_of(kernel.signature, case.signature, inputs)
    except InputError as error:
        raise error.within(f'case "{case.name}": {kernel.path / "kernel.toml"}') from None


class Workload:
    def __init__(self, kernel: KernelFolder, reference: Reference, case: CaseDefinition) -> None:
        tensors = [*case.signature.inputs.values(), *case.signature.outputs.values()]
        if missing := next((t.dtype_name for t in tensors if is_missing(t.dtype)), None):
            message = f"{missing} needs the package ml_dtypes: pip install ml_dtypes"
            raise InputError(message).within(f'case "{case.name}"')
        self.kernel, self.reference = kernel, reference
        # Seeded by the system, so that no implementation can foresee it.
        self.random = np.random.default_rng()
        with errors_in(f'case "{case.name}"'):
            self.upstream = passes.upstream(case.signature) if kernel.torch else []
        # A backward pass is right only after a forward pass that is.
        self.forward = None
        if self.upstream:
            self.forward = Workload(kernel, reference, passes.forward_of(case))
        # A forward case runs as in training, if it has backward cases. These are their outputs.
        others = kernel.readable_cases if kernel.torch else []
        after = (each for each in others if passes.is_backward_of(each, case))
        self.gradients = [name for each in after for name in each.signature.outputs]
        started = time.perf_counter()
        inputs = reference.inputs(case)
        self.case = _laid_out(case, reference.strides(case), kernel)
        self.input_layout, self.output_layout = layouts(self.case.signature)
        self.own = self.solve(inputs)
        self._inputs = inputs | self.input_layout.unpack(self.own.block)
        # What the latest contents took to make and solve.
        self.cost_s = time.perf_counter() - started
        # The widenings that an earlier run needed: see measuring.telling.
        self.widenings: Collection[object] = ()

    def again(self, reference: Reference) -> Self:
        """For another run. It shares the case's own contents, and draws others."""
        workload = copy.copy(self)
        workload.reference, workload.random = reference, np.random.default_rng()
        if reference.compares:
            expected, answer = copy.copy(self.own.expected), dict(self.own.answer)
            assert expected is not None
            expected.compare = partial(reference.compare, self.case, self._inputs, answer)
            workload.own = replace(self.own, expected=expected)
        return workload

    @cached_property
    def scalars(self) -> dict[str, str]:
        names = self.case.signature.inputs.keys() - self.input_layout.tensors.keys()
        return describe_scalars({name: self._inputs[name] for name in names})

    @cached_property
    def arguments(self) -> list[Argument]:
        return arguments_for(self.kernel, self.case, self._inputs)

    def fresh(self, draw: Draw | None = None) -> Inputs:
        started = time.perf_counter()
        contents = self.solve((draw or self.draw)(), draw)
        self.cost_s = time.perf_counter() - started
        return contents

    def fresh_unsolved(self) -> Inputs:
        return Inputs(self.input_layout.pack(self.draw()))

    def inputs_of(self, contents: Inputs) -> Arrays:
        return self._inputs | self.input_layout.unpack(contents.block)

    def arrays(self, contents: Inputs) -> Arrays:
        """Every input by its name, and each right answer as `expected_NAME`."""
        answers = {f"expected_{name}": array for name, array in contents.answer.items()}
        arrays = answers | self.inputs_of(contents)
        # NumPy would save the others as bare bytes.
        return {
            n: a.astype(np.float32) if a.dtype.name in SMALL_FLOATS else a
            for n, a in arrays.items()
        }

    @property
    def has_floats(self) -> bool:
        return any(is_float(t.dtype) and t.size for t in self.input_layout.tensors.values())

    def shrunk(self, contents: Inputs) -> Inputs:
        """Each finite float one step nearer zero: other bytes, the same order, ties and zeros."""
        block = contents.block.copy()
        for array in self.input_layout.unpack(block).values():
            if is_float(array.dtype):
                np.nextafter(array, array.dtype.type(0), out=array, where=np.isfinite(array))
        return Inputs(block)

    def draw(self) -> Arrays:
        # Copies, for the reference may shuffle them in place.
        inputs = {name: value.copy() for name, value in self._inputs.items()}
        return self.reference.random_inputs(self.case, inputs, self.random)

    def draw_like_own(self) -> Arrays:
        return self.reference.reseeded_inputs(self.case, self._inputs, self.random)

    def solve(self, inputs: Arrays, draw: Draw | None = None) -> Inputs:
        """Raises InputError if the kernel refuses what `draw` has made."""
        if draw:
            self.reference.check(self.case, inputs)
        block = self.input_layout.pack(inputs)
        with np.errstate(all="ignore" if draw else None):
            answer, compare = self.reference.answer(self.case, inputs), None
        if self.reference.compares:
            given = inputs | self.input_layout.unpack(block)
            compare = partial(self.reference.compare, self.case, given, answer.outputs)
        tolerances, scales = {**self.kernel.tolerances, **self.case.tolerances}, {}
        if self.upstream:
            return Inputs(block, expected_gradients(answer, tolerances), answer.habits, draw)
        for name, array in answer.outputs.items():
            if name in answer.scales or not tolerances.get(array.dtype.name, Tolerance()).scaled:
                continue
            # Rounding errors grow with a widened output, and do not shrink with one that cancels.
            if draw:
                assert self.own.expected is not None
                scales[name] = max(root_mean_square(array), self.own.expected.scale_of(name))
            else:
                scales[name] = min(root_mean_square(array), self.reference.largest_scale)
        scaled = {**scales, **answer.scales}
        try:
            expected = Expected(answer.outputs, tolerances, scaled, compare, answer)
        except ValueError as error:
            message = f"error_scale does not suit the outputs: {error}"
            raise InputError(message).within(f'case "{self.case.name}"') from None
        return Inputs(block, expected, answer.habits, draw)


def _laid_out(
    case: CaseDefinition, strides: Mapping[str, tuple[int, ...]], kernel: KernelFolder
) -> CaseDefinition:
    own = case.signature
    inputs = {name: replace(t, strides=strides.get(name)) for name, t in own.inputs.items()}
    outputs = {**own.outputs, **{name: inputs[name] for name in own.in_place}}
    arrays = [name for name, t in inputs.items() if t.shape and name not in own.in_place]
    # A backward pass may overwrite all that it is given, and all that its forward pass has saved.
    is_backward = kernel.torch and passes.is_backward(own)
    scratch = [name for name in arrays if is_backward or name in kernel.scratch]
    return replace(case, signature=replace(own, inputs=inputs, outputs=outputs, scratch=scratch))
