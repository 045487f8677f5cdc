"""RawKernel and RawModule. As in CuPy, the source is compiled when it is first needed."""

import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any

import numpy as np

from runner.devices.emulated import settings
from runner.devices.emulated.errors import KernelError, NotEmulatedError, Partial
from runner.devices.emulated.fake_cupy import device
from runner.devices.emulated.fake_cupy.arrays import ndarray
from runner.devices.emulated.fake_cupy.memory import MemoryPointer, UnownedMemory, alloc
from runner.devices.emulated.fake_cupy.streams import Stream, enqueue
from runner.devices.emulated.launch import Function, Geometry, Module

_WANTED = {"p": "a pointer", "i": "an integer", "f": "a float", "s": "a value"}
_PYTHON_TYPES = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}


@dataclass(frozen=True)
class Program:
    """All that goes into one compilation."""

    source: str
    options: tuple[str, ...]
    name_expressions: tuple[str, ...] = ()


_module = cache(Module)


def load(program: Program) -> Module:
    return _module(*astuple(program), settings.current().arch)


class RawKernel(Partial):
    def __init__(
        self,
        code: str,
        name: str,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool = False,
    ) -> None:
        if not isinstance(options, tuple):
            raise TypeError(f"options must be a tuple, not a {type(options).__name__}")
        if enable_cooperative_groups:
            raise NotEmulatedError("cooperative launches, as its blocks run one after another")
        if translate_cucomplex or jitify or backend != "nvrtc":
            raise NotEmulatedError("nvcc, Jitify and cuComplex")
        self.code, self.name, self.options = code, name, options
        self.max_threads_per_block = device.MAX_THREADS
        self.preferred_shared_memory_carveout = -1
        self._program = Program(code, options)
        self._function: Function | None = None
        self._requested_shared_bytes: int | None = None

    def compile(self, log_stream: object = None) -> None:
        if not settings.is_dry_run():
            self._compiled()

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        requested = self._requested_shared_bytes
        return device.SHARED_BYTES if requested is None else requested

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        if not 0 <= size <= device.SHARED_BYTES_ON_REQUEST:
            raise KernelError(f"no GPU offers a block {size} bytes of shared memory")
        self._requested_shared_bytes = size

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Stream | None = None,
    ) -> None:
        geometry = self._geometry(grid, block, operator.index(shared_mem))
        if (noted := settings.current().dry_run) is not None:
            shape = math.prod(geometry.block), geometry.dynamic_shared_bytes
            noted.append(settings.NotedLaunch(self.name, *shape, self._program))
            return
        function = self._compiled()
        packed = _pack(function, args)
        enqueue(lambda: function.run(geometry, packed), stream)

    def _compiled(self) -> Function:
        if self._function is None:
            self._function = load(self._program).function(self.name)
        return self._function

    def _geometry(self, grid: object, block: object, shared_bytes: int) -> Geometry:
        blocks, threads = self._dimensions("grid", grid), self._dimensions("block", block)
        try:
            if shared_bytes > (most := self.max_dynamic_shared_size_bytes):
                raise KernelError(
                    f"too much shared memory: shared_mem is {shared_bytes}, and "
                    f"max_dynamic_shared_size_bytes is {most}"
                )
            return device.geometry(blocks, threads, shared_bytes, self._requested_shared_bytes or 0)
        except KernelError as error:
            raise KernelError(f"kernel {self.name}: {error}") from None

    def _dimensions(self, what: str, given: object) -> tuple[int, ...]:
        if not isinstance(given, tuple):
            raise TypeError(f"the {what} must be a tuple, such as (32,), not {given!r}")
        if not 1 <= len(given) <= 3:
            raise KernelError(f"kernel {self.name}: the {what} {given} must have 1 to 3 sizes")
        # CuPy launches one where it is asked for none.
        return (*(operator.index(size) or 1 for size in given), 1, 1)[:3]


class RawModule(Partial):
    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: tuple[str, ...] = (),
        name_expressions: Sequence[str] | None = None,
        **modes: Any,
    ) -> None:
        if code is None:
            raise NotEmulatedError("modules loaded from a cubin or PTX file")
        RawKernel(code, "", options, **modes)  # refuses the modes that cannot be emulated
        self.code, self.options = code, options
        self.name_expressions = tuple(name_expressions) if name_expressions else None
        self._program = Program(code, options, self.name_expressions or ())

    def compile(self, log_stream: object = None) -> None:
        if not settings.is_dry_run():
            load(self._program)

    def get_function(self, name: str) -> RawKernel:
        kernel = RawKernel(self.code, name, self.options)
        kernel._program = self._program
        kernel.compile()
        return kernel

    def get_global(self, name: str) -> MemoryPointer:
        if settings.is_dry_run():
            return alloc(1)
        return MemoryPointer(UnownedMemory(load(self._program).variable(name), 0, self), 0)


def _pack(function: Function, arguments: Sequence[Any]) -> list[bytes]:
    """A launch's arguments as CuPy packs them, and checked, which CuPy does not do."""
    if len(arguments) != len(function.parameters):
        raise KernelError(
            f"kernel {function.name} takes {len(function.parameters)} arguments, "
            f"but was given {len(arguments)}"
        )
    packed = []
    for number, (argument, parameter) in enumerate(
        zip(arguments, function.parameters, strict=True)
    ):
        kind = chr(parameter.kind)
        value = _as_bytes(argument, kind, parameter.bytes)
        if value is None:
            raise KernelError(
                f"argument {number + 1} of kernel {function.name} must be {_WANTED[kind]} of "
                f"{parameter.bytes} bytes, but is {_describe(argument)}"
            )
        packed.append(value)
    return packed


def _as_bytes(argument: Any, kind: str, size: int) -> bytes | None:
    if argument is None or isinstance(argument, ndarray | MemoryPointer):
        pointer = argument.data if isinstance(argument, ndarray) else argument
        return int(pointer or 0).to_bytes(8, sys.byteorder) if kind in "ps" and size == 8 else None
    if type(argument) in _PYTHON_TYPES:
        argument = _PYTHON_TYPES[type(argument)](argument)
    if not isinstance(argument, np.generic | np.ndarray) or argument.size != 1:
        return None
    given = argument.dtype
    if kind == "i" and given.kind in "iu" and given.itemsize > size:
        # A GPU reads the low bytes, so a Python int serves for an `int` as long as it fits.
        fits = -(1 << 8 * size - 1) <= int(argument.item()) < 1 << 8 * size
        return argument.tobytes()[:size] if fits else None
    suits = {
        "p": given.kind in "iu" and isinstance(argument, np.generic),
        "i": given.kind in "iub",
        "f": given.kind == "f",
        "s": True,
    }
    return argument.tobytes() if suits[kind] and given.itemsize == size else None


def _describe(argument: Any) -> str:
    if isinstance(argument, np.ndarray):
        return "a NumPy array in the host's memory; copy it with cupy.asarray"
    if isinstance(argument, ndarray):
        return "an array on the device"
    if type(argument) in _PYTHON_TYPES:
        passed_as = _PYTHON_TYPES[type(argument)].__name__
        return f"the Python {type(argument).__name__} {argument}, which CuPy passes as {passed_as}"
    return repr(argument) if isinstance(argument, np.generic) else f"a {type(argument).__name__}"
