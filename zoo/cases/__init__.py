"""The workloads of a kernel. `case_file` reads them and `case_data` fills their inputs."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.cases.constants import CONSTANTS, stated_dtype
from zoo.cases.dtypes import name_of
from zoo.cases.tensor_files import content_hash, open_tensor
from zoo.errors import InputError
from zoo.results import Scalar

Array = NDArray[Any]


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # In elements, for an input that its problem does not make in row-major order.
    strides: tuple[int, ...] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype_name(self) -> str:
        return name_of(self.dtype)

    @property
    def nbytes(self) -> int:
        """From its first element to its last."""
        if self.strides is None:
            return self.size * self.dtype.itemsize
        reach = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        return (reach + 1) * self.dtype.itemsize

    @property
    def byte_strides(self) -> tuple[int, ...] | None:
        return self.strides and tuple(step * self.dtype.itemsize for step in self.strides)

    def over(self, memory: Array) -> Array:
        """As an array over `nbytes` bytes."""
        return np.ndarray(self.shape, self.dtype, memory, strides=self.byte_strides)


@dataclass(frozen=True)
class Signature:
    """All that an implementation's `prepare` may know of a case: neither its name nor its data."""

    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    tunables: Mapping[str, Scalar] = field(default_factory=dict)
    # The inputs that an implementation may overwrite.
    scratch: Sequence[str] = ()

    @property
    def in_place(self) -> list[str]:
        """The tensors that are both an input and an output, in one buffer."""
        return [name for name, t in self.inputs.items() if t.shape and self.outputs.get(name) == t]


@dataclass(frozen=True)
class Tolerance:
    """An element passes within `absolute + relative * |expected| + scaled * scale`.

    The scale is the root mean square of the expected output, unless the reference gives its own.
    """

    relative: float = 0.0
    scaled: float = 0.0
    absolute: float = 0.0
    # The share of an output's elements that may lie further off, and how far at most, if not zero.
    # NaN, infinity and an element that was never written are no such outliers.
    outliers: float = 0.0
    outlier_limit: float = 0.0


@dataclass(frozen=True, kw_only=True)
class CaseDefinition:
    name: str
    signature: Signature
    # For each input, its `data` object from the case file.
    data: Mapping[str, Mapping[str, Any]]
    presets: tuple[str, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    primary: bool = False
    flops_per_call: float | None = None
    bytes_per_call: float | None = None
    # If not, it is run and ranked only where it is asked for.
    ranked: bool = True
    # How often one run of a model makes this call, and those calls' part of the model's time.
    calls: int | None = None
    share: float | None = None
    # By dtype, in place of the kernel's.
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    # That of the case file, for the data kind `file`.
    folder: Path | None = field(default=None, compare=False)

    @property
    def dtype(self) -> str:
        """The one that its constants state, or that of its first input that is an array."""
        tensors, stated = list(self.signature.inputs.values()), self.signature.attrs.get(CONSTANTS)
        for tensor in (*tensors, *self.signature.outputs.values()):
            if tensor.dtype_name == stated_dtype(stated):
                return tensor.dtype_name
        return next((tensor for tensor in tensors if tensor.shape), tensors[0]).dtype_name

    @property
    def notes(self) -> str:
        return str(self.provenance.get("notes", ""))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what the case computes on; its name, notes and tunables play no part."""
        signature = self.signature
        content = {
            "inputs": {
                name: [tensor.dtype_name, tensor.shape, self._identity(name)]
                for name, tensor in signature.inputs.items()
            },
            "outputs": {name: [t.dtype_name, t.shape] for name, t in signature.outputs.items()},
            "attrs": signature.attrs,
        }
        # Editors and formatters turn 1.0 into 1 and back, which changes no workload.
        same_numbers = json.loads(json.dumps(content), parse_int=float)
        return hashlib.sha256(json.dumps(same_numbers, sort_keys=True).encode()).hexdigest()[:16]

    def _identity(self, name: str) -> Mapping[str, Any]:
        """An input's data. A tensor from a file is known by its content, wherever that lies."""
        data, tensor = self.data[name], self.signature.inputs[name]
        if data["kind"] != "file":
            return data
        return {"sha256": content_hash(open_tensor(self.folder, data, tensor.shape, tensor.dtype))}


def select(
    cases: Sequence[CaseDefinition], globs: Iterable[str] = (), preset: str | None = None
) -> list[CaseDefinition]:
    """The cases in the preset that match any glob. A choice that matches nothing is an error.

    With no choice, all but those that have `ranked: false`.
    """
    globs = list(globs)
    # A folder's own program has cases that nobody knows before it has run.
    if not cases and preset is None:
        return []
    if preset is None and not globs:
        if ranked := [case for case in cases if case.ranked]:
            return ranked
        raise InputError('every case has "ranked": false; choose some with --preset or --case')
    chosen = [case for case in cases if preset is None or preset in case.presets]
    if not chosen:
        known = ", ".join(sorted({name for case in cases for name in case.presets})) or "none"
        raise InputError(f'no case has the preset "{preset}"; presets: {known}')
    matched: set[str] = set()
    for glob in globs:
        names = {case.name for case in chosen if fnmatchcase(case.name, glob)}
        if not names:
            where = f' in the preset "{preset}"' if preset else ""
            raise InputError(f'no case{where} matches "{glob}"; one is named {chosen[0].name}')
        matched |= names
    return [case for case in chosen if case.name in matched] if matched else chosen
