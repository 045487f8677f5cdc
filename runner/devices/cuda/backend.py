"""Finds the GPUs and opens one. Both happen in child processes alone."""

import os
from typing import Any

from runner.devices.base import ComputeDevice, DeviceInfo
from runner.devices.cuda.device import CudaDevice
from runner.devices.cuda.driver import compute_capabilities, start_driver
from runner.devices.cuda.monitor import Monitor
from zoo import results
from zoo.errors import InputError

TIMING = "cuda-events-cold-steady"
# CuPy's own defaults. They change what its library calls compute, so every result records them.
_CUPY_SETTINGS = {"CUPY_TF32": "0", "CUPY_ACCELERATORS": "cub"}
# cudaComputeModeExclusive and cudaComputeModeExclusiveProcess.
_EXCLUSIVE_MODES = (1, 3)
# CUDA 13's compiler refuses anything older: Maxwell, Pascal and Volta. Its driver still runs them.
_OLDEST_FOR_CUDA_13 = 75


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
