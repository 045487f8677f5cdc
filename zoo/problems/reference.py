"""A kernel's reference.py, behind typed calls whose errors name the case."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from zoo.cases import Array, CaseDefinition, Tensor
from zoo.cases.case_data import make_array
from zoo.catalog import KernelFolder
from zoo.errors import InputError, excerpt
from zoo.problems.loading import load_module

# Arrays by name. A rank-0 input is a NumPy scalar.
Arrays = dict[str, Any]


class Tie(NamedTuple):
    """For an output of indices into `keys`, along `axis`: those of equal keys may change places."""

    keys: Array
    axis: int


@dataclass(frozen=True)
class Answer:
    outputs: dict[str, Array]
    # What `Tolerance.scaled` multiplies, where that is not the output's root mean square.
    scales: Mapping[str, Array | float] = field(default_factory=dict)
    ties: Mapping[str, Tie] = field(default_factory=dict)
    # What to add to the error of a wrong output.
    hint: str = ""
    # How the reference ran and what it returned, as far as an implementation may do the same.
    habits: Mapping[str, Any] = field(default_factory=dict)
    # How far each element may be off through rounding, beyond the tolerance.
    noise: Mapping[str, Array] = field(default_factory=dict)
    # A 16-bit reference's outputs with its sums made in float32. These are right answers too.
    truths: Mapping[str, Array] = field(default_factory=dict)


class Reference:
    """The file defines `reference` and `random_inputs`, and may define the rest.

    reference(case, inputs) -> outputs
    random_inputs(case, inputs, rng) -> new contents for the arrays among a case's own inputs
    check_case(case, inputs), raising ValueError that names the field which does not suit the kernel
    error_scale(case, inputs) -> for each output, what `Tolerance.scaled` multiplies
    compare(case, inputs, expected, outputs) -> None, or what is wrong; in place of the tolerances
    GENERATORS, for the data kind "generated": name to function(random, shape, **params)

    `case` is a Signature throughout, as in an implementation's `prepare`.
    """

    # The most that an output's own size counts for, as its scale.
    largest_scale = math.inf

    def __init__(self, kernel: KernelFolder) -> None:
        self._path = kernel.file("reference.py")
        with _blaming(str(self._path)):
            self._module = load_module(self._path)
            for required in ("reference", "random_inputs"):
                if not hasattr(self._module, required):
                    raise ValueError(f"defines no function named {required}")

    def check_loads(self) -> None:
        """Raises InputError if its file cannot be loaded. This one was, when it was made."""

    def inputs(self, case: CaseDefinition) -> Arrays:
        """The case's own data, once the kernel has accepted the case."""
        inputs = {name: self._input(case, name) for name in case.signature.inputs}
        self.check(case, inputs)
        return inputs

    def check(self, case: CaseDefinition, inputs: Arrays) -> None:
        if hasattr(self._module, "check_case"):
            with _blaming(f'case "{case.name}"'):
                self._module.check_case(case.signature, inputs)

    def strides(self, case: CaseDefinition) -> Mapping[str, tuple[int, ...]]:
        """Of the inputs that are not row-major, once `inputs` has made them."""
        return {}

    def scalars(self, case: CaseDefinition) -> Arrays:
        """The rank-0 inputs alone, which cost nothing to make."""
        tensors = case.signature.inputs
        return {name: self._input(case, name) for name in tensors if not tensors[name].shape}

    def _input(self, case: CaseDefinition, name: str) -> Any:
        generators = getattr(self._module, "GENERATORS", {})
        tensor, data = case.signature.inputs[name], case.data[name]
        with _blaming(f'case "{case.name}": inputs.{name}.data'):
            if data["kind"] == "generated" and data["generator"] not in generators:
                known = ", ".join(generators) or "none"
                raise ValueError(f'no generator "{data["generator"]}"; the kernel has {known}')
            array = make_array(tensor, data, generators, case.folder)
        return array if tensor.shape else array[()]

    def random_inputs(
        self, case: CaseDefinition, inputs: Arrays, rng: np.random.Generator
    ) -> Arrays:
        """Fresh contents for the arrays among `inputs`. The scalars stay."""
        arrays = {name: tensor for name, tensor in case.signature.inputs.items() if tensor.shape}
        with _blaming(f'case "{case.name}": {self._path}: random_inputs'):
            fresh = self._module.random_inputs(case.signature, inputs, rng)
            return inputs | _conform(inputs | fresh, arrays)

    def reseeded_inputs(
        self, case: CaseDefinition, inputs: Arrays, rng: np.random.Generator
    ) -> Arrays:
        """The case's own kinds of data, with other seeds. Inputs that share a seed still do."""
        # One input's seed must not give away another's, such as that of a gradient from above.
        seeds = {data.get("seed"): int(rng.integers(2**32)) for data in case.data.values()}
        tensors = case.signature.inputs
        reseeded = {
            name: {**data, "seed": seeds[data["seed"]]}
            for name, data in case.data.items()
            if "seed" in data and tensors[name].shape
        }
        return inputs | self._make(case, reseeded)

    def _make(self, case: CaseDefinition, wanted: Mapping[str, Mapping[str, Any]]) -> Arrays:
        return {name: self._input(replace(case, data=wanted), name) for name in wanted}

    def outputs(self, case: CaseDefinition, inputs: Arrays) -> dict[str, Array]:
        with _blaming(f'case "{case.name}": {self._path}: reference'):
            return _conform(self._module.reference(case.signature, inputs), case.signature.outputs)

    def error_scales(self, case: CaseDefinition, inputs: Arrays) -> Mapping[str, Array | float]:
        """For outputs whose own size says too little, such as a sum that cancels."""
        if not hasattr(self._module, "error_scale"):
            return {}
        with _blaming(f'case "{case.name}": {self._path}: error_scale'):
            return dict(self._module.error_scale(case.signature, inputs))

    def answer(self, case: CaseDefinition, inputs: Arrays) -> Answer:
        # The reference may update these as an implementation does.
        changed = [*case.signature.in_place, *case.signature.scratch]
        outputs = self.outputs(case, inputs | {name: inputs[name].copy() for name in changed})
        return Answer(outputs, self.error_scales(case, inputs))

    @property
    def compares(self) -> bool:
        return hasattr(self._module, "compare")

    def compare(
        self, case: CaseDefinition, inputs: Arrays, expected: Arrays, outputs: Mapping[str, Array]
    ) -> str | None:
        """An exception counts against the outputs, as they may hold a wild index."""
        try:
            found = self._module.compare(
                case.signature, *map(_read_only, (inputs, expected, outputs))
            )
        except MemoryError:
            raise
        except Exception as error:
            return f"compare raised {type(error).__name__}: {error}"
        if found is None or (isinstance(found, str) and found):
            return found
        message = f"must return None or a text that says what is wrong, not {excerpt(repr(found))}"
        raise InputError(message).within(f'case "{case.name}": {self._path}: compare')


def _read_only(arrays: Mapping[str, Any]) -> Arrays:
    views = {name: a.view() if isinstance(a, np.ndarray) else a for name, a in arrays.items()}
    for view in views.values():
        if isinstance(view, np.ndarray):
            view.flags.writeable = False
    return views


def _conform(arrays: Arrays, tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    conformed = {}
    for name, tensor in tensors.items():
        if name not in arrays:
            raise ValueError(f"gave no {name}")
        conformed[name] = np.asarray(arrays[name], tensor.dtype, order="C")
        if conformed[name].shape != tensor.shape:
            shape = list(conformed[name].shape)
            raise ValueError(f"gave {name} the shape {shape}, not {list(tensor.shape)}")
    return conformed


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """A fault in a kernel's own code or cases is the user's to mend, not a crash of ours."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise InputError(reason).within(place) from error
