"""A C++ file with `solution(...)`, made to look like a Python implementation."""

import ast
import ctypes
import hashlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.devices.emulated.build import compiler_version
from runner.native.building import build, included_files
from runner.native.parameters import C_TYPES, Parameter, check_fit, read_parameters
from runner.reasons import CaseFailure, Reason
from zoo.cases import Signature
from zoo.cases.arguments import Argument
from zoo.results import Scalar
from zoo.sources import entry_point, native_code, source_files

Run = Callable[[Mapping[str, Any], Mapping[str, Any]], None]
_TUNABLES = re.compile(r"^\s*//\s*TUNABLES\s*=(.*)", re.MULTILINE)


class _Value(ctypes.Structure):
    """As in adapter.h."""

    _fields_ = [
        ("pointer", ctypes.c_void_p),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_double),
    ]


class Solution:
    def __init__(self, path: Path) -> None:
        if (entry := entry_point(path)) is None:
            raise CaseFailure(Reason.BUILD, f"{path.name} defines no function solution(...)")
        self._path, self._entry, self._code = path, entry, native_code(path)
        self._built: dict[str, tuple[ctypes.CDLL, list[Parameter]] | CaseFailure] = {}
        self.TUNABLES = self._read_tunables()

    def environment(self) -> dict[str, str]:
        """What belongs to its version, besides the files below its folder."""
        software = {"compiler": compiler_version()}
        own = {file.resolve() for file in source_files(self._path)}
        # A header that is missing is reported by the build.
        with suppress(CaseFailure, OSError):
            if others := [file for file in included_files(self._path) if file not in own]:
                digests = sorted(hashlib.sha256(file.read_bytes()).digest() for file in others)
                software["headers_version"] = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
        return software

    def prepare(self, case: Signature, arguments: Sequence[Argument]) -> Run:
        library = self._fitting_library(case, arguments)
        values = (_Value * len(arguments))()
        for slot, (_, value) in zip(values, arguments, strict=True):
            if value is not None:
                slot.integer, slot.real = int(value) if math.isfinite(value) else 0, value
        pointers = [
            (slot, a.name) for slot, a in zip(values, arguments, strict=True) if a.value is None
        ]
        call, seen = library.kernel_zoo_call, [None] * len(pointers)

        def run(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
            for index, (slot, name) in enumerate(pointers):
                # Asking NumPy for an address takes longer than a small kernel.
                if (array := outputs[name] if name in outputs else inputs[name]) is not seen[index]:
                    seen[index], slot.pointer = array, array.ctypes.data
            if thrown := call(values):
                raise RuntimeError(f"{self._entry.name} threw: {thrown.decode(errors='replace')}")

        return run

    def _fitting_library(self, case: Signature, arguments: Sequence[Argument]) -> ctypes.CDLL:
        name, macros = self._entry.name, self._macros(case.tunables)
        function = name
        if self._entry.is_template:
            tensors = {**case.outputs, **case.inputs}
            dtype = next(
                (tensors[a.name].dtype_name for a in arguments if a.value is None), "float32"
            )
            if dtype not in C_TYPES:
                raise CaseFailure(Reason.UNSUPPORTED, f"C++ has no element type for {dtype}")
            function = f"{name}<{C_TYPES[dtype]}>"
        try:
            library, parameters = self._load(function, macros)
        except CaseFailure as failure:
            if failure.reason is not Reason.BUILD or function in (name, f"{name}<float>"):
                raise
            # If it builds for float, it was just not written for this type.
            self._load(f"{name}<float>", macros)
            first_error = failure.detail.partition("\n")[0]
            raise CaseFailure(
                Reason.UNSUPPORTED, f"{function} does not build: {first_error}"
            ) from None
        check_fit(name, parameters, arguments, case)
        return library

    def check_builds(self) -> None:
        """So that a fault is told once, and not for each case. A template waits for its type."""
        if not self._entry.is_template:
            self._load(self._entry.name, self._macros({}))

    def _load(
        self, function: str, macros: Mapping[str, Scalar]
    ) -> tuple[ctypes.CDLL, list[Parameter]]:
        if (key := repr((function, sorted(macros.items())))) not in self._built:
            uses_openmp = bool(re.search(r"#\s*pragma\s+omp\b|\bomp_\w+\(", self._code))
            try:
                library = ctypes.CDLL(str(build(self._path, function, macros, uses_openmp)))
            except CaseFailure as failure:
                self._built[key] = failure
            else:
                library.kernel_zoo_call.restype = library.kernel_zoo_parameters.restype = (
                    ctypes.c_char_p
                )
                self._built[key] = (
                    library,
                    read_parameters(library.kernel_zoo_parameters().decode()),
                )
        if isinstance(built := self._built[key], CaseFailure):
            raise built.with_traceback(None)
        return built

    def _macros(self, tunables: Mapping[str, Scalar]) -> dict[str, Scalar]:
        """Only those that the file asks for, as any other might replace a name of its own."""
        first = {
            name: values[0] for name, values in self.TUNABLES.items() if not self._defines(name)
        }
        return first | {n: v for n, v in tunables.items() if n in self.TUNABLES or self._tests(n)}

    def _defines(self, name: str) -> bool:
        return bool(re.search(rf"#\s*define\s+{re.escape(name)}\b", self._code))

    def _tests(self, name: str) -> bool:
        return bool(
            re.search(rf"(#\s*ifn?def\s+|\bdefined\s*\(?\s*){re.escape(name)}\b", self._code)
        )

    def _read_tunables(self) -> dict[str, list[Scalar]]:
        if not (line := _TUNABLES.search(self._path.read_text("utf-8-sig", "replace"))):
            return {}
        try:
            declared = ast.literal_eval(line[1].strip())
            if not all(n.isidentifier() and isinstance(v, list) and v for n, v in declared.items()):
                raise ValueError
        except (ValueError, SyntaxError, AttributeError, TypeError):
            advice = 'write TUNABLES on one line, as in // TUNABLES = {"BLOCK": [64, 128]}'
            raise CaseFailure(Reason.BUILD, advice) from None
        for name in declared:
            if self._defines(name) and not self._tests(name):
                advice = f"put #define {name} inside #ifndef {name}, or tuning could not change it"
                raise CaseFailure(Reason.BUILD, advice)
        return dict(declared)
