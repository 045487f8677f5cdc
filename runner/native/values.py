"""How an argument reaches a `solution`."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any


class _Value(ctypes.Structure):
    """As in adapter.h."""

    _fields_ = [
        ("pointer", ctypes.c_void_p),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_double),
    ]


def values_of(arguments: Sequence[Any]) -> tuple[Any, list[tuple[Any, str]]]:
    """From names and numbers. The last value is for a stream.

    Those of tensors, which have no number, are listed by name, for the caller to fill.
    """
    values, pointers = (_Value * (len(arguments) + 1))(), []
    for slot, (name, number) in zip(values, arguments, strict=False):
        if number is None:
            pointers.append((slot, name))
        else:
            slot.integer, slot.real = int(number) if math.isfinite(number) else 0, number
    return values, pointers
