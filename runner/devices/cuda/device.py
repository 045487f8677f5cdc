"""A real GPU, through CuPy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from runner.devices.base import Action, Fault, Memory, Sample
from runner.devices.cuda.buffers import Buffers
from runner.devices.cuda.monitor import Monitor
from runner.devices.cuda.pytorch import TorchStream
from runner.devices.cuda.support import load_kernels
from runner.devices.cuda.timer import Timer

_THREADS, _BYTES_PER_THREAD, _BLOCKS_PER_MULTIPROCESSOR = 256, 64, 8
# The same number in the driver's errors and in the runtime's.
_OUT_OF_MEMORY_STATUS = 2
# By name, so that neither PyTorch nor Triton need be imported.
_FAULTS = {
    "OutOfMemoryError": Fault.OUT_OF_MEMORY,
    "CompileException": Fault.BUILD,
    "CompilationError": Fault.BUILD,
    "DynamicLibNotFoundError": Fault.UNAVAILABLE,
    "CUDARuntimeError": Fault.DEVICE,
    "CUDADriverError": Fault.DEVICE,
    "CUBLASError": Fault.DEVICE,
    "AcceleratorError": Fault.DEVICE,
}


class CudaDevice(Buffers):
    def __init__(self, cupy: Any, index: int, timed: bool = True) -> None:
        device = cupy.cuda.Device(index)
        # Entered for good, like the stream.
        device.__enter__()
        super().__init__(cupy)
        kernels = load_kernels(cupy)
        self._differ = kernels.get_function("differ")
        self._most_blocks = device.attributes["MultiProcessorCount"] * _BLOCKS_PER_MULTIPROCESSOR
        self._monitor = Monitor(device.pci_bus_id)
        self._torch = TorchStream(self._stream.ptr, index)
        self._floor_s: float | None = None
        if timed:
            self._timer = Timer(cupy, kernels, self._stream, self._monitor.slowed)
            if not self._monitor.slowed():
                self._timer.clock.accept_waking_clock()
            self._tick_s = self._timer.tick_s()

    def differ(self, pairs: Sequence[tuple[Memory, Memory]]) -> list[bool]:
        found = self._cupy.zeros(len(pairs), np.uint32)
        for number, (a, b) in enumerate(pairs):
            blocks = min(self._most_blocks, a.nbytes // (_THREADS * _BYTES_PER_THREAD) + 1)
            self._differ((blocks,), (_THREADS,), (a, b, np.uint64(a.nbytes), found[number:]))
        return [bool(flag) for flag in found.get()]

    def time_call(self, before: Action, call: Action, after: Action, *, hold: bool) -> Sample:
        self._make_stream_current()
        return self._timer.cold(before, call, after, hold=hold)

    def bare_call(self, call: Action, recorded_as: str | None) -> None:
        self._make_stream_current()
        self.synchronize()
        with self._recording(recorded_as) if recorded_as else nullcontext():
            call()
            self.synchronize()

    @contextmanager
    def _recording(self, label: str) -> Iterator[None]:
        cuda = self._cupy.cuda
        cuda.runtime.profilerStart()
        cuda.nvtx.RangePush(label)
        try:
            yield
        finally:
            cuda.nvtx.RangePop()
            cuda.runtime.profilerStop()

    def warm_time_s(self, call: Action, estimate_s: float, *, hold: bool) -> float | None:
        self._make_stream_current()
        return self._timer.warm_s(call, estimate_s, hold=hold)

    def floor_s(self) -> float | None:
        if self._floor_s is None:
            self._make_stream_current()
            self._floor_s = self._timer.floor_s(self._tick_s)
        return self._floor_s

    def tick_s(self) -> float:
        return self._tick_s

    def environment(self) -> dict[str, str]:
        clocks_hz = {
            "sm_clock": self._timer.clock.typical_hz,
            "memory_clock": self._monitor.memory_clock_hz(),
        }
        # Clocks move in steps of several MHz, so finer digits would be the measurement's noise.
        return {name: f"{round(hz / 5e6) * 5} MHz" for name, hz in clocks_hz.items() if hz}

    def classify(self, error: BaseException) -> Fault | None:
        names = [kind.__name__ for kind in type(error).__mro__]
        fault = next((_FAULTS[name] for name in names if name in _FAULTS), None)
        if fault is Fault.DEVICE and getattr(error, "status", None) == _OUT_OF_MEMORY_STATUS:
            return Fault.OUT_OF_MEMORY
        if fault is None and isinstance(error, ImportError):
            return Fault.UNAVAILABLE  # CuPy loads cuBLAS and its like on their first use
        if fault is None and isinstance(error, RuntimeError) and "CUDA error" in str(error):
            return Fault.DEVICE
        return fault

    def suspicions(self) -> Sequence[Exception]:
        return ()

    def release(self) -> None:
        super().release()
        self._torch.release_memory()

    def _make_stream_current(self) -> None:
        self._stream.use()
        self._torch.make_current()
