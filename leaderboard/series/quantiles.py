"""The shape of a result's samples in 84 bytes, so that charts need not open its document."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

STEPS = 20
_LAYOUT = struct.Struct(f"<{STEPS + 1}f")
_SMALLEST, _LARGEST = 2e-38, 3e38


def pack(ordered: Sequence[float]) -> bytes:
    """From samples in rising order."""
    if not ordered:
        return b""
    picked: Sequence[float] = _picker(len(ordered))(ordered)
    if picked[0] < _SMALLEST or picked[-1] > _LARGEST:
        picked = [min(max(time_s, _SMALLEST), _LARGEST) for time_s in picked]
    return _LAYOUT.pack(*picked)


@lru_cache(maxsize=256)
def _picker(count: int) -> Callable[[Sequence[float]], Any]:
    return itemgetter(*((step * (count - 1) + STEPS // 2) // STEPS for step in range(STEPS + 1)))


def unpack(packed: bytes | memoryview) -> tuple[float, ...]:
    """Seconds at 0%, 5% ... 100%, or nothing where there were no samples."""
    return _LAYOUT.unpack(packed) if packed else ()
