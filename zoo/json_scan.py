"""The outline of a large JSON text, found without building its values.

Parsed, `[{},{},...]` takes 25 times its size in memory. This finds such input, and the places
where sound input can be cut into parts, in a few megabytes and a fraction of the time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

MAX_DEPTH = 32

OPEN, CLOSE, COMMA, _QUOTE = 1, 2, 3, 4
_KINDS = dict(zip(b'[{]},"', (OPEN, OPEN, CLOSE, CLOSE, COMMA, _QUOTE), strict=True))
_TRANSLATION = bytes(_KINDS.get(byte, 0) for byte in range(256))
_WITHOUT_COMMAS = _TRANSLATION.replace(bytes([COMMA]), b"\0")
_CHUNK_BYTES = 2**17


class Landmark(NamedTuple):
    """A bracket or comma outside strings, with the depth and the counts just after it."""

    offset: int
    kind: int
    depth: int
    values: int
    containers: int


def landmarks(data: bytes, down_to: int, *, with_commas: bool = True) -> Iterator[Landmark]:
    """Those at most `down_to` deep, and now and then a deeper one, so that counts can be watched.

    Nesting beyond MAX_DEPTH is always among them. The text is UTF-8, and may be malformed.
    Leaving out the commas is much quicker on lists of numbers, whose values then go uncounted.
    """
    depth = values = containers = 0
    in_string = False
    translation = _TRANSLATION if with_commas else _WITHOUT_COMMAS
    for start, chunk in _chunks(data):
        codes = np.frombuffer(chunk.translate(translation), np.uint8)
        offsets = np.flatnonzero(codes != 0)
        kinds = codes[offsets]
        if in_string or b'"' in chunk:
            quotes = kinds == _QUOTE
            inside = np.logical_xor.accumulate(quotes) ^ in_string
            in_string = bool(inside[-1]) if inside.size else in_string
            outside = ~(inside | quotes)
            offsets, kinds = offsets[outside], kinds[outside]
        if not kinds.size:
            continue
        opened = np.cumsum(kinds == OPEN, dtype=np.int32)
        closed = np.cumsum(kinds == CLOSE, dtype=np.int32)
        depths = depth + opened - closed
        wanted = (depths <= down_to) | (depths > MAX_DEPTH)
        wanted[-1] = True
        is_overclosed = bool(depths.min() < 0)
        at = np.flatnonzero(wanted[: np.argmax(depths < 0)] if is_overclosed else wanted)
        columns = (
            start + offsets[at],
            kinds[at],
            depths[at],
            values + at + 1 - closed[at],
            containers + opened[at],
        )
        yield from map(Landmark, *(column.tolist() for column in columns))
        if is_overclosed:
            return  # a parser goes no further either
        depth, values, containers = (int(column[-1]) for column in columns[2:])


def _chunks(data: bytes) -> Iterator[tuple[int, bytes]]:
    """With escaped quotes blanked, so that each quote that is left opens or closes a string."""
    start = 0
    while start < len(data):
        chunk = data[start : start + _CHUNK_BYTES]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
            if chunk.endswith(b"\\"):
                chunk += b" "  # in place of what it escapes, which is in the next chunk
        yield start, chunk
        start += len(chunk)
