"""The most memory that one call holds, beyond its inputs. It is the sum of three parts.

- What the call allocates, at its highest. The allocators of PyTorch, CuPy and NumPy report that.
- The runner's buffers that it writes its outputs into, as other code must allocate those.
- The arrays that it holds already, such as a workspace, less as much as the model's weights take.
  The garbage collector knows them all. One that is left from an earlier case may be a cache for
  another shape, so it counts only if this case has written to it.
"""

import gc
import os
import re
import sys
import threading
import time
import tracemalloc
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from runner.child.operations import Record, recording
from runner.devices.base import ComputeDevice, Strided
from zoo.results import DeviceKind
from zoo.sources import included_files, uncommented

# Signs of memory that no allocator reports, or that only C++ holds.
_UNSEEN = r"""(?mx) cudaMalloc | cuMemAlloc | device_vector | set_allocator | begin_capture | CDLL
    | ^\s*(?:import|from)\s+(?:jax|numba|onnxruntime|pycuda|taichi|tensorflow|tensorrt|warp)\b
    | \b(?:static|thread_local)\s[^(){};]*\b(?:Tensor|auto)\b[^(){};]*[;={]
    | ^(?:torch|at)::Tensor\s+\w+\s*[;=,]"""
_UNSEEN_ON = {
    "cpu": r"""| \bnew\s+\w+\[ | vector<(?:float|double)>
        | (?:[mc]alloc|aligned_alloc|posix_memalign)\s*\( | std::(?:j?thread|async)\b""",
    # The emulator runs such code uncompiled.
    "emulated": r"| torch\.compile",
}
_CHECKED_BYTES = 2**16
# tracemalloc's peak includes Python's own objects. Less than this may be those alone.
_LEAST_TRACED_BYTES = 2**16
_DEEPEST = 5

# The addresses of each block of memory, with an object that keeps it alive.
Blocks = dict[range, Any]


@dataclass
class _Tally:
    """Of one allocator, since the meter began."""

    held: int = 0
    peak: int = 0

    def add(self, nbytes: int) -> None:
        self.held += nbytes
        self.peak = max(self.peak, self.held)


class Holdings:
    """Made once the implementation is loaded, and before `gc.freeze` hides what that left."""

    def __init__(self, device: ComputeDevice, kind: DeviceKind, path: Path) -> None:
        self._device, self._imported = device, _arrays()
        # Where NumPy's arrays may be put later. They count on the CPU alone.
        self._containers = _within([], dict, list) if kind == "cpu" else []
        self._imported += self._numpy_arrays()
        # What earlier cases left and this one has not written to, each with its checksum.
        self._stale: dict[range, tuple[Any, int]] = {}
        signs = re.compile(_UNSEEN + _UNSEEN_ON.get(kind, ""))
        texts = [*map(uncommented, included_files(path))]
        # PyTorch's backend cudaMallocAsync counts no requests.
        texts += (value for name, value in os.environ.items() if name.endswith("_ALLOC_CONF"))
        self.is_known = not any(map(signs.search, texts))

    def find(self, given: Sequence[range]) -> Blocks:
        """Apart from views of one another, and of the `given` buffers."""
        gc.collect()
        found, end = self._blocks([*self._imported, *_arrays(), *self._numpy_arrays()]), 0
        for block in sorted(found, key=lambda each: (each.start, -each.stop)):
            if block.start < end or any(block.start in g or g.start in block for g in given):
                del found[block]
            end = max(end, block.stop)
        return found

    def bytes_in_use(self, blocks: Iterable[range]) -> int:
        return sum(len(block) for block in blocks if block not in self._stale)

    def note_writes(self) -> None:
        """After a call on other inputs than the last."""
        for block, (owner, checksum) in list(self._stale.items()):
            # `resize_` moves a storage.
            if _addresses(owner) != block or self._checksum(block) != checksum:
                del self._stale[block]

    def end_case(self) -> None:
        self._stale.clear()
        found, imported = self.find(()), self._blocks(self._imported)
        self._stale = {b: (found[b], self._checksum(b)) for b in found.keys() - imported.keys()}

    def _numpy_arrays(self) -> list[Any]:
        has_figure = self._containers and "torch" in sys.modules
        return _within(self._containers, np.ndarray) if has_figure else []

    def _blocks(self, arrays: Iterable[Any]) -> Blocks:
        owners = []
        for array in arrays:
            # A sparse tensor has no storage, nor has one that a transform wraps.
            with suppress(RuntimeError):
                if type(array).__name__ == "MemoryPointer":
                    owners += [array.mem] * (type(array.mem).__name__ != "UnownedMemory")
                elif type(array) is np.ndarray:
                    owner = array if array.base is None else array.base
                    owners += [owner] * (type(owner) is np.ndarray and owner.flags.owndata)
                elif array.device.type == self._device.torch_type and array.data_ptr():
                    owners.append(array.untyped_storage())
        return {block: owner for owner in owners if (block := _addresses(owner))}

    def _checksum(self, block: range) -> int:
        """A workspace is used from its start."""
        size = min(len(block), _CHECKED_BYTES)
        copy, host = self._device.allocate(size), np.empty(size, np.uint8)
        self._device.gather(copy, Strided(block.start, (size,), (1,), 1))
        self._device.download(host, copy)
        return zlib.crc32(host.data)


def _addresses(owner: Any) -> range:
    if type(owner) is np.ndarray:
        return range(owner.ctypes.data, owner.ctypes.data + owner.nbytes)
    if hasattr(owner, "ptr"):
        return range(owner.ptr, owner.ptr + owner.size)
    return range(owner.data_ptr(), owner.data_ptr() + owner.nbytes())


def _arrays() -> list[Any]:
    """PyTorch's tensors, and the pointers of CuPy's arrays."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    kinds = {torch.Tensor, torch.nn.Parameter} if torch else set()
    kinds |= {cupy.cuda.MemoryPointer} if cupy else set()
    return [each for each in gc.get_objects() if type(each) in kinds] if kinds else []


def _within(frozen: list[Any], *kinds: type) -> list[Any]:
    """The collector lists no NumPy array, nor a container of nothing else, but it sees them."""
    found, objects = [], [*frozen, *gc.get_objects()]
    for _ in range(_DEEPEST):
        found += [each for each in objects if type(each) in kinds]
        objects = [*filterfalse(gc.is_tracked, gc.get_referents(*objects))]
    return found


class Meter:
    """Records a call. What a forward pass before it has left counts, but not that pass's peak."""

    def __init__(self, record: Record, functions: bool, kind: DeviceKind) -> None:
        self._record, self._functions = record, functions
        self._is_cuda, self._is_cpu = kind == "cuda", kind == "cpu"
        self._tallies = self._of_torch, self._of_cupy, self._of_numpy = _Tally(), _Tally(), _Tally()
        # Whether another of Python's threads ran, whose allocations are not reported.
        self.has_threads = False

    @property
    def peak_bytes(self) -> int:
        return sum(tally.peak for tally in self._tallies)

    @contextmanager
    def recording(self) -> Iterator[None]:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        for tally in self._tallies:
            tally.peak = tally.held
        with ExitStack() as stack:
            # Or the collector would free cycles of tensors at any moment.
            if gc.isenabled():
                gc.disable()
                stack.callback(gc.enable)
            if cupy:
                stack.enter_context(_pool_hook(cupy, self._of_cupy))
            if torch and self._is_cuda:
                stack.enter_context(_requests(torch.cuda, self._of_torch))
            on_allocation = None if self._is_cuda else self._of_torch.add
            stack.enter_context(recording(self._record, self._functions, on_allocation))
            stack.callback(threading.setprofile, threading.getprofile())
            threading.setprofile(lambda *_: setattr(self, "has_threads", True))
            before = _other_threads_times()
            if self._is_cpu:
                stack.enter_context(_tracing(self._of_numpy))
            yield
            self.has_threads |= _other_threads_times() != before


def _other_threads_times() -> list[int]:
    """Their processor times, by the clocks that pthread_getcpuclockid(3) gives on Linux."""
    ids = {thread.native_id or 0 for thread in threading.enumerate()} - {threading.get_native_id()}
    with suppress(OSError):
        return [time.clock_gettime_ns(~each << 3 | 6) for each in sorted(ids)]
    return []


@contextmanager
def _tracing(tally: _Tally) -> Iterator[None]:
    tracemalloc.start()
    try:
        yield
        peak, traces = tracemalloc.get_traced_memory()[1], tracemalloc.take_snapshot().traces
    finally:
        tracemalloc.stop()
    held = sum(each.size for each in traces if each.domain == np.lib.tracemalloc_domain)
    tally.add(peak := peak if peak >= _LEAST_TRACED_BYTES else held)
    tally.add(held - peak)


@contextmanager
def _requests(cuda: Any, tally: _Tally) -> Iterator[None]:
    """The size of a block that the allocator hands out would depend on what it has cached."""

    def requested(statistic: str) -> int:
        return int(cuda.memory_stats().get(f"requested_bytes.all.{statistic}", 0))

    if cuda.is_initialized():
        cuda.reset_peak_memory_stats()
    before = requested("current")
    yield
    tally.add((peak := requested("peak")) - before)
    tally.add(requested("current") - peak)


def _pool_hook(cupy: Any, tally: _Tally) -> Any:
    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "kernel-zoo"

        def malloc_postprocess(self, mem_size: int, mem_ptr: int, **_: int) -> None:
            tally.add(mem_size if mem_ptr else 0)

        def free_postprocess(self, mem_size: int, **_: int) -> None:
            tally.add(-mem_size)

    return Hook()
