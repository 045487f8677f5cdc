"""The one emulated device, and the limits that every GPU since sm_75 shares."""

import math
from typing import Any, Self

from runner.devices.emulated import settings
from runner.devices.emulated.errors import KernelError, NotEmulatedError, Partial
from runner.devices.emulated.fake_cupy import memory, streams
from runner.devices.emulated.launch import Geometry

NAME = "CUDA emulator"
MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
SHARED_BYTES = 48 * 1024
# The most that any GPU offers, so that a kernel for a large one can be tested.
SHARED_BYTES_ON_REQUEST = 227 * 1024


class _Properties(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise NotEmulatedError(f'the device property "{key}"')


class FakeDevice(Partial):
    def __init__(self, device: "int | FakeDevice | None" = None) -> None:
        self.id: int = device.id if isinstance(device, FakeDevice) else device or 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        return None

    def use(self) -> Self:
        return self

    def synchronize(self) -> None:
        streams.synchronize_device()

    @property
    def compute_capability(self) -> str:
        return str(settings.current().arch)

    @property
    def mem_info(self) -> tuple[int, int]:
        return memory.total_bytes(), memory.total_bytes()

    @property
    def attributes(self) -> dict[str, int]:
        limits = {f"MaxBlockDim{axis}": size for axis, size in zip("XYZ", MAX_BLOCK, strict=True)}
        limits |= {f"MaxGridDim{axis}": size for axis, size in zip("XYZ", MAX_GRID, strict=True)}
        return _Properties(
            limits,
            MultiProcessorCount=settings.current().multiprocessors,
            WarpSize=32,
            MaxThreadsPerBlock=MAX_THREADS,
            MaxThreadsPerMultiProcessor=2048,
            MaxBlocksPerMultiprocessor=32,
            MaxRegistersPerBlock=65536,
            MaxRegistersPerMultiprocessor=65536,
            MaxSharedMemoryPerBlock=SHARED_BYTES,
            MaxSharedMemoryPerBlockOptin=SHARED_BYTES_ON_REQUEST,
            MaxSharedMemoryPerMultiprocessor=SHARED_BYTES_ON_REQUEST + 1024,
            L2CacheSize=256 * 1024,
            # In kHz. clock64() counts nanoseconds.
            ClockRate=1_000_000,
        )


def geometry(
    grid: tuple[int, ...], block: tuple[int, ...], shared_bytes: int, allowed_bytes: int
) -> Geometry:
    """Of a launch that a GPU would accept. `allowed_bytes` is zero unless the code raised it."""
    for what, sizes, limits in (("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)):
        if not all(1 <= size <= most for size, most in zip(sizes, limits, strict=True)):
            raise KernelError(f"the {what} {sizes} must lie between (1, 1, 1) and {limits}")
    if math.prod(block) > MAX_THREADS:
        raise KernelError(f"the block {block} has over {MAX_THREADS} threads")
    most = min(max(allowed_bytes, SHARED_BYTES), SHARED_BYTES_ON_REQUEST)
    if not 0 <= shared_bytes <= most:
        raise KernelError(
            f"too much shared memory: {shared_bytes} dynamic bytes, where the limit is {most}; "
            "the kernel's attribute for its most dynamic shared memory raises that"
        )
    limit = SHARED_BYTES_ON_REQUEST if allowed_bytes else SHARED_BYTES
    return Geometry(grid, block, shared_bytes, limit)


def get_device_properties(device: int) -> dict[str, Any]:
    """The same facts as `Device.attributes`, under the names of cudaDeviceProp."""
    attributes = FakeDevice().attributes
    major, minor = divmod(settings.current().arch, 10)
    return _Properties(
        name=NAME.encode(),
        major=major,
        minor=minor,
        totalGlobalMem=memory.total_bytes(),
        multiProcessorCount=attributes["MultiProcessorCount"],
        warpSize=attributes["WarpSize"],
        maxThreadsPerBlock=MAX_THREADS,
        maxThreadsPerMultiProcessor=attributes["MaxThreadsPerMultiProcessor"],
        sharedMemPerBlock=SHARED_BYTES,
        sharedMemPerBlockOptin=SHARED_BYTES_ON_REQUEST,
        l2CacheSize=attributes["L2CacheSize"],
    )
