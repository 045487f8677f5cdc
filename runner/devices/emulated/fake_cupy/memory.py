"""Device memory: it starts as garbage and ends at a page that cannot be touched."""

import ctypes
import mmap
import os
import sys
import traceback
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from runner.devices.emulated import regions, settings
from runner.devices.emulated.errors import Partial
from runner.devices.emulated.fake_cupy import streams

# NaN as a float or a half, and far out of range as an index.
_GARBAGE = 0x7FF57E5A
# Enough for any vector access. With CuPy's 512 the guard page would be further off.
_ALIGNMENT = 16
_GUARD_BYTES = 16 * mmap.PAGESIZE
_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_pinned: list["Memory"] = []
_hooks: list[Any] = []


class OutOfMemoryError(MemoryError):
    pass


class Memory(Partial):
    def __init__(self, size: int) -> None:
        self._map(size, _origin(), _ALIGNMENT, is_device_only=True)

    def _map(self, size: int, name: str, alignment: int, *, is_device_only: bool) -> None:
        padded = size + -size % alignment
        usable = padded + -padded % mmap.PAGESIZE
        try:
            if size > total_bytes():
                raise OSError
            pages = mmap.mmap(-1, usable + 2 * _GUARD_BYTES, flags=mmap.MAP_PRIVATE)
        except OSError:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes") from None
        if not settings.is_dry_run():
            np.frombuffer(pages, np.uint32, usable // 4, _GUARD_BYTES).fill(_GARBAGE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + _GUARD_BYTES
        for guard in (start - _GUARD_BYTES, start + usable):
            _libc.mprotect(guard, _GUARD_BYTES, 0)
        self.size = size
        self.ptr = start + usable - padded
        array = regions.NamedArray(self.ptr, self.ptr + size, name)
        with_guards = range(start - _GUARD_BYTES, start + usable + _GUARD_BYTES)
        regions.add(pages, regions.Allocation(with_guards, array, is_device_only))
        weakref.finalize(self, streams.retire, pages)


class RuntimeMemory(Memory):
    """From cudaMalloc and its kin, which promise more alignment."""

    def __init__(self, size: int, name: str, *, is_device_only: bool) -> None:
        self._map(size, name, 256, is_device_only=is_device_only)


def _origin() -> str:
    """An array has no name of its own, so it is called after the line that made it."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith(__package__):
            return f"the array made at {Path(frame.f_code.co_filename).name}:{line}"
    return "an array"


class MemoryPointer(Partial):
    def __init__(self, mem: Any, offset: int) -> None:
        self.mem = mem
        self.ptr: int = mem.ptr + offset

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> "MemoryPointer":
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def memset_async(self, value: int, size: int, stream: streams.Stream | None = None) -> None:
        streams.enqueue(lambda: ctypes.memset(self.ptr, value, size), stream)

    def memset(self, value: int, size: int) -> None:
        self.memset_async(value, size, streams.Stream.null)

    def copy_from_device_async(
        self, src: "MemoryPointer", size: int, stream: streams.Stream | None = None
    ) -> None:
        streams.enqueue(lambda: ctypes.memmove(self.ptr, src.ptr, size), stream)


class UnownedMemory(Partial):
    def __init__(self, ptr: int, size: int, owner: object, device_id: int = -1) -> None:
        self.ptr, self.size, self._owner = ptr, size, owner


class MemoryPool(Partial):
    """Memory goes back to the system as soon as it is free, so the pool is always empty."""

    def free_all_blocks(self, stream: streams.Stream | None = None) -> None:
        return None


class MemoryHook(Partial):
    def __enter__(self) -> None:
        _hooks.append(self)

    def __exit__(self, *_: object) -> None:
        _hooks.remove(self)


def alloc(size: int) -> MemoryPointer:
    if _hooks and not streams.is_capturing():
        # Queued work keeps arrays alive that a GPU's pool would have had back by now.
        streams.get_current_stream().synchronize()
    memory = Memory(size)
    for hook in _hooks:
        hook.malloc_postprocess(mem_size=size, mem_ptr=memory.ptr)
        weakref.finalize(memory, hook.free_postprocess, mem_size=size)
    return MemoryPointer(memory, 0)


def host_alloc(size: int, flags: int) -> int:
    _pinned.append(RuntimeMemory(size, _origin(), is_device_only=False))
    return _pinned[-1].ptr


def total_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
