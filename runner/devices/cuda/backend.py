"""A real GPU, through CuPy. It is found and opened in child processes alone."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from runner.devices.base import Action, ComputeDevice, DeviceInfo, Memory, Sample
from runner.devices.cuda.buffers import Buffers
from runner.devices.cuda.monitor import Monitor
from runner.devices.cuda.timer import Timer, load_kernels
from runner.reasons import Reason
from runner.toolchain.driver import compute_capabilities, start_driver
from zoo import results
from zoo.errors import InputError

TIMING = "cuda-events-cold-steady"
# CuPy's own defaults. They change what its library calls compute, so every result records them.
_CUPY_SETTINGS = {"CUPY_TF32": "0", "CUPY_ACCELERATORS": "cub"}
# cudaComputeModeExclusive and cudaComputeModeExclusiveProcess.
_EXCLUSIVE_MODES = (1, 3)
# CUDA 13's compiler refuses anything older: Maxwell, Pascal and Volta. Its driver still runs them.
_OLDEST_FOR_CUDA_13 = 75

_THREADS, _BYTES_PER_THREAD, _BLOCKS_PER_MULTIPROCESSOR = 256, 64, 8
# The same number in the driver's errors and in the runtime's.
_OUT_OF_MEMORY_STATUS = 2
# By name, so that neither PyTorch nor Triton need be imported.
_FAULTS = {
    "OutOfMemoryError": Reason.OUT_OF_MEMORY,
    "CompileException": Reason.BUILD,
    "CompilationError": Reason.BUILD,
    "DynamicLibNotFoundError": Reason.UNAVAILABLE,
    "CUDARuntimeError": Reason.CRASHED,
    "CUDADriverError": Reason.CRASHED,
    "CUBLASError": Reason.CRASHED,
    "AcceleratorError": Reason.CRASHED,
}


def discover() -> list[DeviceInfo]:
    newest_cuda = start_driver()
    old = {i: found for i, found in compute_capabilities().items() if found < _OLDEST_FOR_CUDA_13}
    wheel = f"cupy-cuda{min(newest_cuda // 1000, 12 if old else 13)}x[ctk]"
    try:
        cupy = _import_cupy()
        count = cupy.cuda.runtime.getDeviceCount()
        software = {
            "cuda_driver": _version(newest_cuda),
            "cuda_runtime": _version(cupy.cuda.runtime.runtimeGetVersion()),
            "nvrtc": ".".join(map(str, cupy.cuda.nvrtc.getVersion())),
            "cupy": cupy.__version__,
        }
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        problem = "is not installed" if missing else f"cannot use it ({str(error).strip()})"
        remedy = f"pip install '{wheel}', and no other CuPy"
        raise InputError(
            f"found a GPU, but CuPy {problem}. The driver has CUDA {_version(newest_cuda)}: "
            + (remedy if newest_cuda >= 12000 else "update it to CUDA 12 or later")
        ) from error
    software |= {name: os.environ[name] for name in _CUPY_SETTINGS}
    refused = old if cupy.cuda.nvrtc.getVersion()[0] >= 13 else {}
    # An old card that only drives a display must not keep a new one from being used.
    usable = [index for index in range(count) if index not in refused]
    if refused and not usable:
        raise InputError(
            f"found a GPU of compute capability {max(refused.values()) / 10}, but CuPy compiles "
            f"with CUDA {software['nvrtc']}, which needs {_OLDEST_FOR_CUDA_13 / 10} or later: "
            f"pip uninstall cupy-cuda13x, then pip install '{wheel}'"
        )
    return [_describe(cupy, index, software) for index in usable]


def open_device(index: int, timed: bool = True) -> ComputeDevice:
    return CudaDevice(_import_cupy(), index, timed)


def _import_cupy() -> Any:
    for name, value in _CUPY_SETTINGS.items():
        os.environ.setdefault(name, value)
    import cupy

    return cupy


def _describe(cupy: Any, index: int, software: dict[str, str]) -> DeviceInfo:
    device = cupy.cuda.Device(index)
    monitor = Monitor(device.pci_bus_id)
    busy = monitor.busy()
    attributes, properties = device.attributes, cupy.cuda.runtime.getDeviceProperties(index)
    memory_hz = attributes.get("MemoryClockRate", 0) * 1000
    bus_bits = attributes.get("GlobalMemoryBusWidth", 0)
    # An integrated GPU shares the host's memory, whose rate these attributes do not give.
    known = memory_hz and bus_bits and not attributes.get("Integrated")
    model = results.DeviceModel(
        name=properties["name"].decode(),
        kind="cuda",
        # The memory transfers on both edges of its clock.
        peak_bytes_per_s=2 * memory_hz * bus_bits / 8 if known else None,
        properties={
            "multiprocessors": attributes["MultiProcessorCount"],
            "memory_bytes": properties["totalGlobalMem"],
            "l2_bytes": attributes["L2CacheSize"],
            "sm_clock_hz": attributes["ClockRate"] * 1000,
            "memory_clock_hz": memory_hz,
            "memory_bus_bits": bus_bits,
        },
    )
    return DeviceInfo(
        kind="cuda",
        index=index,
        arch=f"sm_{properties['major']}{properties['minor']}",
        model=model,
        timing=TIMING,
        environment=software | monitor.settings(),
        busy=busy,
        exclusive=attributes.get("ComputeMode") in _EXCLUSIVE_MODES,
        bus_id=device.pci_bus_id,
    )


def _version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


class CudaDevice(Buffers, ComputeDevice):
    def __init__(self, cupy: Any, index: int, timed: bool = True) -> None:
        device = cupy.cuda.Device(index)
        # Entered for good, like the stream.
        device.__enter__()
        super().__init__(cupy)
        kernels = load_kernels(cupy)
        self._differ = kernels.get_function("differ")
        self._most_blocks = device.attributes["MultiProcessorCount"] * _BLOCKS_PER_MULTIPROCESSOR
        self._monitor = Monitor(device.pci_bus_id)
        self._index = index
        self._torch_stream: Any = None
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
        with ExitStack() as recording:
            if recorded_as:
                cuda = self._cupy.cuda
                cuda.runtime.profilerStart()
                recording.callback(cuda.runtime.profilerStop)
                cuda.nvtx.RangePush(recorded_as)
                recording.callback(cuda.nvtx.RangePop)
            call()
            self.synchronize()

    def warm_time_s(self, call: Action, estimate_s: float, *, hold: bool) -> float | None:
        self._make_stream_current()
        return self._timer.warm_s(call, estimate_s, hold=hold)

    def floor_s(self) -> float | None:
        self._make_stream_current()
        return self._timer.floor_s(self._tick_s)

    def tick_s(self) -> float:
        return self._tick_s

    def environment(self) -> dict[str, str]:
        clocks_hz = {
            "sm_clock": self._timer.clock.typical_hz,
            "memory_clock": self._monitor.memory_clock_hz(),
        }
        # Clocks move in steps of several MHz, so finer digits would be the measurement's noise.
        return {name: f"{round(hz / 5e6) * 5} MHz" for name, hz in clocks_hz.items() if hz}

    def classify(self, error: BaseException) -> Reason | None:
        names = [kind.__name__ for kind in type(error).__mro__]
        fault = next((_FAULTS[name] for name in names if name in _FAULTS), None)
        if fault is Reason.CRASHED and getattr(error, "status", None) == _OUT_OF_MEMORY_STATUS:
            return Reason.OUT_OF_MEMORY
        if fault is None and isinstance(error, ImportError):
            return Reason.UNAVAILABLE  # CuPy loads cuBLAS and its like on their first use
        if fault is None and isinstance(error, RuntimeError) and "CUDA error" in str(error):
            return Reason.CRASHED
        return fault

    def release(self) -> None:
        super().release()
        if self._torch_stream is not None:
            self._torch_cuda.empty_cache()

    def _make_stream_current(self) -> None:
        """For PyTorch too, and with it Triton, if an implementation has loaded it."""
        self._stream.use()
        torch = sys.modules.get("torch")
        if self._torch_stream is None and torch and torch.cuda.is_available():
            self._torch_stream = torch.cuda.ExternalStream(self._stream.ptr, self._index)
            self._torch_cuda = torch.cuda
        if self._torch_stream is not None:
            self._torch_cuda.set_stream(self._torch_stream)
