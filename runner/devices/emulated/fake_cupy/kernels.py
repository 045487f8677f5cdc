"""RawKernel and RawModule. As in CuPy, the source is compiled when it is first needed."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from runner.devices.emulated import settings
from runner.devices.emulated.errors import KernelError, NotEmulatedError, Partial
from runner.devices.emulated.fake_cupy import device
from runner.devices.emulated.fake_cupy.arguments import pack
from runner.devices.emulated.fake_cupy.memory import MemoryPointer, UnownedMemory, alloc
from runner.devices.emulated.fake_cupy.streams import Stream, enqueue
from runner.devices.emulated.launch import Function, Geometry, Module


@dataclass(frozen=True)
class Program:
    """All that goes into one compilation."""

    source: str
    options: tuple[str, ...]
    name_expressions: tuple[str, ...] = ()


def load(program: Program) -> Module:
    return _load(program, settings.current().arch)


@cache
def _load(program: Program, arch: int) -> Module:
    return Module(program.source, program.options, program.name_expressions, arch)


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
        packed = pack(function, args)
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
