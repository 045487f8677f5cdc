"""A C++ or CUDA file with `solution(...)`, made to look like a Python implementation."""

import ast
import ctypes
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from runner.native.parameters import check_fit, read_parameters
from runner.native.unit import Compiler, Unit
from runner.native.values import values_of
from runner.reasons import CaseFailure, Reason
from runner.toolchain.driver import driver_version
from zoo.cases import Signature
from zoo.cases.arguments import Argument
from zoo.results import Scalar
from zoo.software import HEADERS
from zoo.sources import CUDA_SUFFIX, entry_point, native_code, source_files

Run = Callable[[Mapping[str, Any], Mapping[str, Any]], None]
_Built = TypeVar("_Built")
_TUNABLES = re.compile(r"^\s*//\s*TUNABLES\s*=(.*)", re.MULTILINE)
# In cudaGetErrorString's text for a driver that is missing, too old or without a GPU.
_DRIVER_ERROR = re.compile(r"\bdriver\b|no CUDA-capable device")


class Solution:
    def __init__(self, path: Path, compiler: Compiler) -> None:
        if (entry := entry_point(path)) is None:
            fault = "defines no function solution(...) or solve(...), in lower case"
            fault = "is UTF-16; save it as UTF-8" if b"\0" in path.read_bytes() else fault
            raise CaseFailure(Reason.BUILD, f"{path.name} {fault}")
        if entry.is_device_code:
            advice = f"{entry.name} must be a host function that launches kernels, not device code"
            raise CaseFailure(Reason.BUILD, advice)
        self._path, self._entry, self._code = path, entry, native_code(path)
        self._compiler = compiler
        self._loaded: dict[str, ctypes.CDLL | CaseFailure] = {}
        self.TUNABLES = self._read_tunables()
        # Whether the last call waited for the device, and the CUDA error that it left unread.
        self.has_waited = False
        self.last_error: str | None = None

    def environment(self) -> dict[str, str]:
        """What belongs to its version, besides the files below its folder."""
        software = self._compiler.versions()
        own = {file.resolve() for file in source_files(self._path)}
        # A header that is missing is reported by the build.
        with suppress(CaseFailure, OSError):
            if others := [f for f in self._compiler.included_files(self._path) if f not in own]:
                digests = sorted(hashlib.sha256(file.read_bytes()).digest() for file in others)
                software[HEADERS] = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
        return software

    def check_builds(self) -> None:
        """So that a fault is told once, and not for each case. A template waits for its type."""
        if not self._entry.is_template:
            self._load(Unit(self._path, self._entry.name, self._macros({})))

    def prepare(self, case: Signature, arguments: Sequence[Argument]) -> Run:
        library = self.build_for(case, arguments, self._load)
        parameters = read_parameters(library.kernel_zoo_parameters().decode())
        if parameters and parameters[-1].is_stream:
            del parameters[-1]
        check_fit(self._entry.name, parameters, arguments, case, self._compiler.element_types)
        values, pointers = values_of(arguments)
        call: Callable[[Any], bytes | None] = library.kernel_zoo_call
        seen = [None] * len(pointers)
        if self._path.suffix == CUDA_SUFFIX:
            # This starts the runtime, before the file's own checks can exit for want of a driver.
            self._read_error(library)
            call = partial(self._call_cuda, library)

        def run(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
            for index, (slot, name) in enumerate(pointers):
                # Asking NumPy for an address takes longer than a small kernel.
                if (array := outputs[name] if name in outputs else inputs[name]) is not seen[index]:
                    seen[index], slot.pointer = array, self._compiler.address(array)
            if thrown := call(values):
                raise RuntimeError(f"{self._entry.name} threw: {thrown.decode(errors='replace')}")

        def bind(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Callable[[], object]:
            """For a batch, in which a throw shows as a wrong output."""
            own, arrays = type(values).from_buffer_copy(values), {**inputs, **outputs}
            for slot, (name, value) in zip(own, arguments, strict=False):
                if value is None:
                    slot.pointer = self._compiler.address(arrays[name])
            return partial(call, own)

        vars(run)["bind"] = bind
        return run

    def _call_cuda(self, library: ctypes.CDLL, values: Any) -> bytes | None:
        values[-1].pointer = self._compiler.stream()
        with self._compiler.running():
            thrown: bytes | None = library.kernel_zoo_call(values)
        self.has_waited = bool(library.kernel_zoo_waited())
        self._read_error(library)
        return thrown

    def _read_error(self, library: ctypes.CDLL) -> None:
        self.last_error = (library.kernel_zoo_last_error() or b"").decode() or None
        if self.last_error and _DRIVER_ERROR.search(self.last_error):
            why = f"what nvcc {self._compiler.versions().get('nvcc')} builds cannot run here"
            advice = "install NVIDIA's driver"
            if major := driver_version() // 1000:
                advice = f"update the driver, or set NVCC to the nvcc of a CUDA {major} toolkit"
            raise CaseFailure(Reason.UNAVAILABLE, f"{why} ({self.last_error}); {advice}")

    def build_for(
        self, case: Signature, arguments: Sequence[Argument], build: Callable[[Unit], _Built]
    ) -> _Built:
        """What `build` makes of the file with this case's macros and element type."""
        unit = Unit(self._path, self._entry.name, self._macros(case.tunables))
        if not self._entry.is_template:
            return build(unit)
        tensors = {**case.outputs, **case.inputs}
        dtype = next((tensors[a.name].dtype_name for a in arguments if a.value is None), "float32")
        if (element := self._compiler.element_types.get(dtype)) is None:
            raise CaseFailure(Reason.UNSUPPORTED, f"C++ has no element type for {dtype}")
        function = f"{unit.function}<{element}>"
        try:
            return build(replace(unit, function=function))
        except CaseFailure as failure:
            if failure.reason is not Reason.BUILD or element == "float":
                raise
            # If it builds for float, it was just not written for this type.
            build(replace(unit, function=f"{unit.function}<float>"))
            why = f"{function} does not build: {failure.headline}"
            raise CaseFailure(Reason.UNSUPPORTED, why) from None

    def _load(self, unit: Unit) -> ctypes.CDLL:
        if (key := repr((unit.function, sorted(unit.macros.items())))) not in self._loaded:
            try:
                library = self._loaded[key] = self._compiler.load(unit)
            except CaseFailure as failure:
                self._loaded[key] = failure
            else:
                library.kernel_zoo_call.restype = ctypes.c_char_p
                library.kernel_zoo_parameters.restype = ctypes.c_char_p
                if self._path.suffix == CUDA_SUFFIX:
                    library.kernel_zoo_last_error.restype = ctypes.c_char_p
        if isinstance(loaded := self._loaded[key], CaseFailure):
            raise loaded.with_traceback(None)
        return loaded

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
            advice = 'write TUNABLES on one line, names in quotes: // TUNABLES = {"N": [64, 128]}'
            raise CaseFailure(Reason.BUILD, advice) from None
        for name in declared:
            if self._defines(name) and not self._tests(name):
                advice = f"put #define {name} inside #ifndef {name}, or tuning could not change it"
                raise CaseFailure(Reason.BUILD, advice)
        return dict(declared)
