"""Bytes on a CuPy device, real or emulated, and the stream that orders all work on them."""

from typing import Any

import numpy as np

from runner.devices.base import Memory, Strided
from runner.devices.dlpack import exporting
from zoo.cases import Array, Tensor

_ALIGNMENT = 256


class Buffers:
    torch_type = "cuda"

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        # A blocking stream: work that a library puts on the default stream is then ordered with
        # ours, and timed with it.
        self._stream = cupy.cuda.Stream()
        # Entered for good. After `use()`, the end of any `with stream:` block in an implementation
        # would bring back the default stream.
        self._stream.__enter__()

    def allocate(self, nbytes: int) -> Memory:
        nbytes = max(nbytes, 1)
        # Emulated memory ends at a page's end, so there the padding is what aligns the start.
        return self._cupy.empty(nbytes + -nbytes % _ALIGNMENT, np.uint8)[:nbytes]

    def view(self, memory: Memory, tensor: Tensor, name: str = "") -> Any:
        if tensor.dtype_name.startswith("float8"):
            # CuPy has no such type, so the array holds the bytes.
            typed = exporting(self._cupy.ndarray, "uint8", tensor.dtype_name)
            return typed(tensor.shape, np.uint8, memory.data, tensor.byte_strides)
        return self._cupy.ndarray(tensor.shape, tensor.dtype, memory.data, tensor.byte_strides)

    def upload(self, target: Memory, source: Array) -> None:
        target.set(source, self._stream)
        self._stream.synchronize()

    def download(self, target: Array, source: Memory) -> None:
        source.get(self._stream, out=target)

    def fill(self, target: Memory, byte: int) -> None:
        target.data.memset_async(byte, target.nbytes, self._stream)

    def copy(self, target: Memory, source: Memory) -> None:
        target.data.copy_from_device_async(source.data, target.nbytes, self._stream)

    def locate(self, array: Any) -> Strided:
        return Strided(array.data.ptr, array.shape, array.strides, array.itemsize)

    def gather(self, target: Memory, source: Strided) -> None:
        elements = self._elements(source)
        self._cupy.copyto(self._cupy.ndarray(source.shape, elements.dtype, target.data), elements)

    def fill_strided(self, target: Strided, byte: int) -> None:
        elements = self._elements(target)
        elements.fill(elements.dtype.type(int.from_bytes([byte] * target.itemsize)))

    def _elements(self, place: Strided) -> Any:
        reaches = [(n - 1) * step for n, step in zip(place.shape, place.strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        nbytes = sum(map(abs, reaches)) + place.itemsize
        memory = self._cupy.cuda.UnownedMemory(place.address - before, nbytes, None)
        pointer = self._cupy.cuda.MemoryPointer(memory, before)
        return self._cupy.ndarray(place.shape, f"u{place.itemsize}", pointer, place.strides or None)

    def synchronize(self) -> None:
        self._cupy.cuda.runtime.deviceSynchronize()

    def guarded(self) -> dict[str, tuple[object, str]]:
        cuda = self._cupy.cuda
        return {
            "cupy.cuda.get_elapsed_time": (cuda, "get_elapsed_time"),
            "cupy.cuda.Event": (cuda, "Event"),
            "cupy.cuda.Event.record": (cuda.Event, "record"),
            "cupy.cuda.Event.synchronize": (cuda.Event, "synchronize"),
            "cupy.cuda.Stream.synchronize": (cuda.Stream, "synchronize"),
            "cupy.cuda.runtime.deviceSynchronize": (cuda.runtime, "deviceSynchronize"),
        }

    def release(self) -> None:
        self._cupy.get_default_memory_pool().free_all_blocks()
