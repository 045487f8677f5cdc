"""Where a case's tensors lie within one block of memory, between guard bands.

With one block for the inputs and one for the outputs, a call is checked by three comparisons,
however many tensors it has.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from zoo.cases import Array, Signature, Tensor

GUARD_BYTES = 4096
# In every float type these are huge or NaN, and in no integer type a usual padding value.
GUARD = 0xFD
POISONS = (0x7B, 0xFE)

HUGE_PAGE_BYTES = 2**21

_ALIGNMENT = 256


@dataclass(frozen=True)
class BufferLayout:
    tensors: Mapping[str, Tensor]
    spans: Mapping[str, slice]
    nbytes: int

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor], guard_bytes: int = GUARD_BYTES) -> Self:
        spans, start = {}, guard_bytes
        for name, tensor in tensors.items():
            spans[name] = slice(start, start + tensor.nbytes)
            start += tensor.nbytes + -tensor.nbytes % _ALIGNMENT + guard_bytes
        return cls(tensors, spans, start)

    def pack(self, arrays: Mapping[str, Array]) -> Array:
        block = np.full(self.nbytes, GUARD, np.uint8)
        for name, view in self.unpack(block).items():
            view[...] = arrays[name]
        return block

    def unpack(self, block: Array) -> dict[str, Array]:
        return {name: tensor.over(block[self.spans[name]]) for name, tensor in self.tensors.items()}

    def trespass(self, block: Array) -> str | None:
        """Where a guard band was written to, if one was."""
        half = GUARD_BYTES // 2
        for name, span in self.spans.items():
            band_end = span.stop + -span.stop % _ALIGNMENT + half
            if (after := np.flatnonzero(block[span.stop : band_end] != GUARD)).size:
                return f"to byte {after[0] + 1} past the end of {name}"
            if (before := np.flatnonzero(block[span.start - half : span.start] != GUARD)).size:
                return f"to byte {half - before[0]} before the start of {name}"
        if (block[:half] != GUARD).any() or (block[-half:] != GUARD).any():
            return f"over {half} bytes outside {', '.join(self.spans) or 'any tensor'}"
        return None


def layouts(
    signature: Signature, guard_bytes: int = GUARD_BYTES
) -> tuple[BufferLayout, BufferLayout]:
    """For the inputs and the outputs. Rank-0 inputs are host scalars and take no room."""
    arrays = {name: tensor for name, tensor in signature.inputs.items() if tensor.shape}
    return BufferLayout.of(arrays, guard_bytes), BufferLayout.of(signature.outputs, guard_bytes)


@dataclass(frozen=True)
class BatchLayout:
    """Many sets of a case's tensors, one after another. Guard bands would crowd out the caches."""

    inputs: BufferLayout
    outputs: BufferLayout

    @classmethod
    def of(cls, signature: Signature) -> Self:
        return cls(*layouts(signature, _ALIGNMENT))

    @property
    def set_bytes(self) -> int:
        return self.inputs.nbytes + self.outputs.nbytes

    def start(self, number: int) -> int:
        return number * self.set_bytes

    def file_bytes(self, count: int) -> int:
        return self.start(count) + -self.start(count) % HUGE_PAGE_BYTES

    def sides(self, block: Array) -> list[tuple[BufferLayout, Array]]:
        return [(self.inputs, block), (self.outputs, block[self.inputs.nbytes :])]

    def pack(self, inputs: Mapping[str, Array]) -> Array:
        """One set, as a call is to find it: an output is poison, unless it is an input too."""
        block = np.full(self.set_bytes, POISONS[0], np.uint8)
        for side, memory in self.sides(block):
            for name, view in side.unpack(memory).items():
                if self.inputs.tensors.get(name) == side.tensors[name]:
                    view[...] = inputs[name]
        return block
