"""The CPU as a device: one core, and the host's clock round one call."""

import ctypes
import gc
import os
import platform
import statistics
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter_ns
from types import SimpleNamespace
from typing import Any

import numpy as np

from runner.devices.base import Action, ComputeDevice, DeviceInfo, Memory, Sample, Strided
from runner.devices.cpu_name import cpu_name
from runner.devices.dlpack import exporting
from zoo import results
from zoo.cases import Array, Tensor
from zoo.cases.dtypes import SMALL_FLOATS

TIMING = "cpu-one-core-steady"

_ALIGNMENT = 256
_WARM_BATCH_S = 0.005
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4

_libc = ctypes.CDLL(None)
_memcmp = _libc.memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
# Several times as fast as an array's `ctypes.data`.
_pointer = (ctypes.c_char * 0).from_buffer


def discover() -> list[DeviceInfo]:
    """One device, whose index is the core that all implementations share."""
    model = results.DeviceModel(cpu_name(), "cpu", properties={"cores": os.cpu_count() or 1})
    arch = platform.machine() or "cpu"
    return [DeviceInfo(kind="cpu", index=_current_core(), arch=arch, model=model, timing=TIMING)]


def open_device(index: int, timed: bool = True) -> "CpuDevice":
    # Cores differ in speed from moment to moment, so turns are fair only on the same one.
    with suppress(AttributeError, OSError):
        os.sched_setaffinity(0, {index})
    # By thresholds that slide with the heap's history, glibc may give a temporary array back to
    # the system after every call, and the next pays for each of its pages. So it keeps them all.
    with suppress(AttributeError):
        _libc.mallopt(_M_MMAP_MAX, 0)
        _libc.mallopt(_M_TRIM_THRESHOLD, -1)
    return CpuDevice()


class CpuDevice(ComputeDevice):
    torch_type = "cpu"

    def allocate(self, nbytes: int) -> Memory:
        block = np.empty(nbytes + _ALIGNMENT, np.uint8)
        start = -block.ctypes.data % _ALIGNMENT
        return block[start : start + nbytes]

    def view(self, memory: Memory, tensor: Tensor, name: str = "") -> Any:
        array, dtype = tensor.over(memory), tensor.dtype_name
        return array.view(exporting(np.ndarray, dtype, dtype)) if dtype in SMALL_FLOATS else array

    def upload(self, target: Memory, source: Array) -> None:
        target[:] = source

    def download(self, target: Array, source: Memory) -> None:
        target[:] = source

    def fill(self, target: Memory, byte: int) -> None:
        target.fill(byte)

    def copy(self, target: Memory, source: Memory) -> None:
        # NumPy's copy would release the GIL, and let a thread finish during the snapshot.
        memoryview(target)[:] = memoryview(source)

    def locate(self, array: Any) -> Strided:
        return Strided(array.ctypes.data, array.shape, array.strides, array.itemsize)

    def gather(self, target: Memory, source: Strided) -> None:
        elements = _elements(source)
        if elements.flags.c_contiguous:
            self.copy(target, elements.data.cast("B"))
        else:
            np.copyto(target.view(elements.dtype).reshape(elements.shape), elements)

    def fill_strided(self, target: Strided, byte: int) -> None:
        _elements(target).fill(int.from_bytes([byte] * target.itemsize))

    def differ(self, pairs: Sequence[tuple[Memory, Memory]]) -> list[bool]:
        return [_memcmp(_pointer(a), _pointer(b), a.size) != 0 for a, b in pairs]

    def release(self) -> None:
        with suppress(AttributeError):
            _libc.malloc_trim(0)

    def synchronize(self) -> None:
        """A call is over when it returns."""

    def time_call(self, before: Action, call: Action, after: Action, *, hold: bool) -> Sample:
        before()
        gc.disable()
        try:
            time_s = _time_s(call)
            after()
        finally:
            gc.enable()
        return Sample(time_s)

    def bare_call(self, call: Action, recorded_as: str | None) -> None:
        call()

    def warm_time_s(self, call: Action, estimate_s: float, *, hold: bool) -> float | None:
        count = min(int(_WARM_BATCH_S / estimate_s), 1000)
        if count < 2:
            return None
        start = perf_counter_ns()
        for _ in range(count):
            call()
        return (perf_counter_ns() - start) / 1e9 / count

    def floor_s(self) -> float | None:
        return statistics.median(_time_s(lambda: None) for _ in range(101))


def _elements(place: Strided) -> Array:
    layout = {
        "data": (place.address, False),
        "typestr": np.dtype(f"u{place.itemsize}").str,
        "shape": place.shape or (1,),
        "strides": place.strides or None,
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=layout))


def _time_s(call: Action) -> float:
    # Bound before the call, which therefore cannot swap it.
    clock = perf_counter_ns
    start = clock()
    call()
    return (clock() - start) / 1e9


def _current_core() -> int:
    """The scheduler chose it as a free one, which also keeps two runs at once apart."""
    try:
        return max(int(_libc.sched_getcpu()), 0)
    except AttributeError:
        return 0
