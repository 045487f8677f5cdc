"""Packs a launch's arguments as CuPy does, and checks them, which CuPy does not."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.devices.emulated.errors import KernelError
from runner.devices.emulated.fake_cupy.arrays import ndarray
from runner.devices.emulated.fake_cupy.memory import MemoryPointer
from runner.devices.emulated.launch import Function

_WANTED = {"p": "a pointer", "i": "an integer", "f": "a float", "s": "a value"}
_PYTHON_TYPES = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}


def pack(function: Function, arguments: Sequence[Any]) -> list[bytes]:
    if len(arguments) != len(function.parameters):
        raise KernelError(
            f"kernel {function.name} takes {len(function.parameters)} arguments, "
            f"but was given {len(arguments)}"
        )
    packed = []
    for number, (argument, parameter) in enumerate(
        zip(arguments, function.parameters, strict=True)
    ):
        kind = chr(parameter.kind)
        value = _as_bytes(argument, kind, parameter.bytes)
        if value is None:
            raise KernelError(
                f"argument {number + 1} of kernel {function.name} must be {_WANTED[kind]} of "
                f"{parameter.bytes} bytes, but is {_describe(argument)}"
            )
        packed.append(value)
    return packed


def _as_bytes(argument: Any, kind: str, size: int) -> bytes | None:
    if argument is None or isinstance(argument, ndarray | MemoryPointer):
        pointer = argument.data if isinstance(argument, ndarray) else argument
        return int(pointer or 0).to_bytes(8, sys.byteorder) if kind in "ps" and size == 8 else None
    if type(argument) in _PYTHON_TYPES:
        argument = _PYTHON_TYPES[type(argument)](argument)
    if not isinstance(argument, np.generic | np.ndarray) or argument.size != 1:
        return None
    given = argument.dtype
    if kind == "i" and given.kind in "iu" and given.itemsize > size:
        # A GPU reads the low bytes, so a Python int serves for an `int` as long as it fits.
        fits = -(1 << 8 * size - 1) <= int(argument.item()) < 1 << 8 * size
        return argument.tobytes()[:size] if fits else None
    suits = {
        "p": given.kind in "iu" and isinstance(argument, np.generic),
        "i": given.kind in "iub",
        "f": given.kind == "f",
        "s": True,
    }
    return argument.tobytes() if suits[kind] and given.itemsize == size else None


def _describe(argument: Any) -> str:
    if isinstance(argument, np.ndarray):
        return "a NumPy array in the host's memory; copy it with cupy.asarray"
    if isinstance(argument, ndarray):
        return "an array on the device"
    if type(argument) in _PYTHON_TYPES:
        passed_as = _PYTHON_TYPES[type(argument)].__name__
        return f"the Python {type(argument).__name__} {argument}, which CuPy passes as {passed_as}"
    return repr(argument) if isinstance(argument, np.generic) else f"a {type(argument).__name__}"
