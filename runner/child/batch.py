"""Many calls back to back, each on tensors of its own, for the worker to time from outside."""

import ctypes
import gc
import mmap
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from runner.devices.base import ComputeDevice
from runner.devices.layout import HUGE_PAGE_BYTES, BatchLayout
from zoo.cases import Array, Signature
from zoo.cases.nesting import listed

Views = dict[str, Any]
Run = Callable[[Views, Views], object]

_MAP_FIXED, _MADV_COLLAPSE = 0x10, 25


class Batch:
    """The tensors lie in the transfer file, so that nothing is copied while the clock runs."""

    def __init__(
        self,
        device: ComputeDevice,
        signature: Signature,
        scalars: Mapping[str, Any],
        transfer_fd: int,
        count: int,
    ) -> None:
        layout = BatchLayout.of(signature)
        memory = _map(transfer_fd, layout.file_bytes(count))
        self._written = [name for name in signature.outputs if name not in signature.in_place]
        self._sets: list[tuple[Views, Views]] = []
        self._calls: list[Callable[[], object]] = []
        for number in range(count):
            inputs, outputs = (
                {n: device.view(block[side.spans[n]], t) for n, t in side.tensors.items()}
                for side, block in layout.sides(memory[layout.start(number) :])
            )
            given = {**scalars, **inputs, **{name: outputs[name] for name in signature.in_place}}
            self._sets.append(({name: given[name] for name in signature.inputs}, outputs))

    def bind(self, run: Run, *, returns: bool, usual: tuple[Views, Views] | None) -> None:
        """With `usual` buffers, each set is copied through those, for code that keeps addresses."""
        # The runner's own wrappers can look their arguments up before the clock starts.
        bind = getattr(run, "bind", None) or partial(partial, run)
        for inputs, outputs in self._sets:
            call = bind(*map(dict, usual or (inputs, outputs)))
            if returns:
                targets = usual[1] if usual else outputs
                call = _keeping(call, self._written, [targets[name] for name in self._written])
            self._calls.append(partial(_through, call, usual, inputs, outputs) if usual else call)

    def run(self, channel_fd: int) -> None:
        run_calls(self._calls, channel_fd)


def run_calls(calls: Sequence[Callable[[], object]], channel_fd: int) -> None:
    """Once to warm up, on what the sets hold, and once between two marks, which is timed."""
    gc.disable()
    try:
        for _ in range(2):
            for call in calls:
                call()
            os.write(channel_fd, b"\n")
            os.read(channel_fd, 1)
    finally:
        gc.enable()


def _map(fd: int, nbytes: int) -> Array:
    """In huge pages, where Linux grants them. Sets in small ones would each miss the TLB."""
    room = np.frombuffer(mmap.mmap(-1, nbytes + HUGE_PAGE_BYTES, mmap.MAP_PRIVATE), np.uint8)
    memory = room[-room.ctypes.data % HUGE_PAGE_BYTES :][:nbytes]
    libc = ctypes.CDLL(None, use_errno=True)
    place = ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(nbytes)
    protection, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
    if libc.mmap(*place, protection, flags, fd, ctypes.c_long(0)) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    libc.madvise(*place, _MADV_COLLAPSE)
    return memory


def _keeping(
    call: Callable[[], object], names: list[str], targets: list[Any]
) -> Callable[[], None]:
    """What a call returns lies in its own memory, which the worker cannot read."""
    torch = sys.modules.get("torch")
    tensors = [torch.from_dlpack(target) for target in targets] if torch else targets

    def keep() -> None:
        for value, array, tensor in zip(listed(call(), names), targets, tensors, strict=True):
            if torch and isinstance(value, torch.Tensor):
                tensor.copy_(value.detach() if value.requires_grad else value)
            else:
                array[...] = value

    return keep


def _through(
    call: Callable[[], object], usual: tuple[Views, Views], inputs: Views, outputs: Views
) -> None:
    for name, array in inputs.items():
        if array.ndim:
            usual[0][name][...] = array
    call()
    for name, array in outputs.items():
        array[...] = usual[1][name]
