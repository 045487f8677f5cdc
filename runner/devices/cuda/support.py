"""What the parts of the timer share: their kernels, and memory that host and GPU both see."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np

from zoo.cases import Array


def load_kernels(cupy: Any) -> Any:
    source = Path(__file__).with_name("support.cu").read_text(encoding="utf-8")
    return cupy.RawModule(code=source)


def mapped_array(cupy: Any, length: int, dtype: type[np.generic]) -> Array:
    """Zeroed, and kept until the process ends. It has the same address on the GPU."""
    runtime = cupy.cuda.runtime
    size = length * np.dtype(dtype).itemsize
    start = runtime.hostAlloc(size, runtime.hostAllocMapped)
    array = np.frombuffer(memoryview((ctypes.c_char * size).from_address(start)), dtype)
    array.fill(0)
    return array


def address_of(array: Array) -> np.uint64:
    return np.uint64(array.ctypes.data)
