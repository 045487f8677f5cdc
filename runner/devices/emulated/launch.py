"""Loads a compiled module and hands its launches to the scheduler."""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from runner.devices.emulated import errors, regions, settings
from runner.devices.emulated.build import build_module, build_scheduler
from runner.devices.emulated.errors import KernelError, NotEmulatedError

# The largest alignment that a kernel's parameter can ask for.
_ARGUMENT_ALIGNMENT = 64
_scheduler_lock = threading.RLock()
# What the scheduler was last given, and still points to.
_regions_in_use: list[object] = []


class Parameter(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_uint32), ("kind", ctypes.c_uint32))


class _Kernel(ctypes.Structure):
    _fields_ = (
        ("call", ctypes.c_void_p),
        ("state", ctypes.c_void_p),
        ("parameters", ctypes.POINTER(Parameter)),
        ("parameter_count", ctypes.c_uint32),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("dynamic_shared_bytes", ctypes.c_uint32),
        ("shared_limit_bytes", ctypes.c_uint32),
        ("seed", ctypes.c_uint64),
        ("block_limit_s", ctypes.c_double),
        ("closure_bytes", ctypes.c_uint64),
    )


@dataclass(frozen=True)
class Geometry:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_shared_bytes: int
    shared_limit_bytes: int


@dataclass(frozen=True)
class Function:
    name: str
    address: int
    parameters: Sequence[Parameter]
    # Only a kernel that NVRTC would compile has the first, and only one of a .cu file the second.
    source: str = ""
    signature: str = ""

    def run(self, geometry: Geometry, arguments: Sequence[bytes]) -> None:
        longest = max(map(len, arguments), default=1)
        stride = longest + -longest % _ARGUMENT_ALIGNMENT
        storage = ctypes.create_string_buffer(stride * (len(arguments) + 1))
        start = ctypes.addressof(storage) + -ctypes.addressof(storage) % _ARGUMENT_ALIGNMENT
        pointers = (ctypes.c_void_p * len(arguments))()
        for number, argument in enumerate(arguments):
            pointers[number] = start + number * stride
            ctypes.memmove(start + number * stride, argument, len(argument))
        chosen = settings.current()
        request = _Launch(
            self.address,
            pointers,
            geometry.grid,
            geometry.block,
            geometry.dynamic_shared_bytes,
            geometry.shared_limit_bytes,
            chosen.next_launch_seed(),
            chosen.block_limit_s,
            len(arguments[0]) if self.signature else 0,
        )
        message = ctypes.c_char_p()
        with _scheduler_lock:
            use_regions()
            outcome = _scheduler().emu_launch(ctypes.byref(request), ctypes.byref(message))
            _scheduler().emu_suspicion.restype = ctypes.c_char_p
            for rank, kind in enumerate(errors.SUSPICIONS):
                if text := _scheduler().emu_suspicion(rank):
                    errors.suspect(rank, self._report(kind, text))
            if outcome:
                raise self._report(errors.ERRORS[outcome], message.value or b"").error()

    def _report(self, kind: type[Exception], text: bytes) -> errors.Report:
        subject = "" if kind is NotEmulatedError else f"kernel {self.name}: "
        return errors.Report(kind, subject + text.decode(errors="replace"), self.source)


class Module:
    def __init__(
        self, source: str, options: Sequence[str], name_expressions: Sequence[str], arch: int
    ) -> None:
        built = build_module(source, options, name_expressions, arch)
        _scheduler()
        self._library = ctypes.CDLL(str(built.path))
        self._kernels, self._source = built.kernels, source

    def function(self, name: str) -> Function:
        if name not in self._kernels:
            raise KernelError(
                f'there is no kernel named "{name}"; found: {", ".join(self._kernels) or "none"}. '
                'A kernel must be extern "C" or be listed in name_expressions'
            )
        describe = self._library[f"emu_kernel_{self._kernels.index(name)}"]
        describe.restype = ctypes.POINTER(_Kernel)
        kernel = describe().contents
        parameters = kernel.parameters[: kernel.parameter_count]
        return Function(name, ctypes.addressof(kernel), parameters, self._source)

    def variable(self, name: str) -> int:
        """The address of a __device__ or __constant__ variable."""
        try:
            return ctypes.addressof(ctypes.c_char.in_dll(self._library, name))
        except ValueError:
            raise KernelError(f'there is no variable named "{name}"') from None


def use_regions() -> None:
    """Tell the scheduler of the arrays that there are now."""
    with _scheduler_lock:
        table = regions.table()
        _scheduler().emu_use_regions(table, ctypes.c_uint64(len(table)))
        _regions_in_use[:] = [table]


def serve_host(callback: Any) -> None:
    address = ctypes.cast(callback, ctypes.c_void_p).value
    ctypes.c_void_p.in_dll(_scheduler(), "emu_host").value = address


@contextmanager
def watching_host() -> Iterator[None]:
    """Raises at the end if this thread's host code has touched the device's memory."""
    watch = _scheduler().emu_watch_host
    watch.restype = ctypes.c_char_p
    use_regions()
    watch(True)
    try:
        yield
    finally:
        found = watch(False)
    if found:
        raise errors.Report(KernelError, found.decode(errors="replace")).error()


@cache
def _scheduler() -> ctypes.CDLL:
    return ctypes.CDLL(str(build_scheduler()))
