"""PyTorch's tensors and the arrays of NumPy and CuPy, treated alike."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import zip_longest
from typing import Any

import numpy as np

from runner.devices.cpu_name import cpu_name
from runner.devices.dlpack import exporting
from zoo.cases.dtypes import SMALL_FLOATS, dtype_named

torch: Any = import_module("torch") if find_spec("torch") else None
# The runner's buffers start at a multiple of this, so a winner may count on it.
ALIGNMENT = 64
# Far beyond rounding. The runner has checked the digits; `agree` looks for another answer.
_MOST_ERROR = 0.05


def is_tensor(value: Any) -> bool:
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def needs_gradient(value: Any) -> bool:
    return bool(getattr(value, "requires_grad", False))


def dtype_of(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def gpu_of(array: Any) -> int | None:
    """Its GPU's index."""
    if is_tensor(array):
        return array.device.index if array.is_cuda else None
    return None if isinstance(array, np.ndarray) else int(array.device.id)


@cache
def model_name(gpu: int | None, has_tensors: bool) -> str:
    if gpu is None:
        return cpu_name()
    if has_tensors:
        return str(torch.cuda.get_device_name(gpu))
    return str(import_module("cupy").cuda.runtime.getDeviceProperties(gpu)["name"].decode())


def dense(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def has_strides(array: Any, strides: Sequence[int]) -> bool:
    """In elements. That of an axis of length 1 means nothing."""
    own, unit = (array.stride(), 1) if is_tensor(array) else (array.strides, array.itemsize)
    return all(n <= 1 or a == b * unit for n, a, b in zip(array.shape, own, strides, strict=True))


def address(array: Any) -> int:
    if is_tensor(array):
        return int(array.data_ptr())
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def empty(shape: Sequence[int], dtype: str, like: Any) -> Any:
    if is_tensor(like):
        return like.new_empty(shape, dtype=getattr(torch, dtype))
    if not isinstance(like, np.ndarray):
        return import_module("cupy").empty(shape, dtype_named(dtype))
    element = dtype_named(dtype)
    block = np.empty(math.prod(shape) * element.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, element, block, -block.ctypes.data % ALIGNMENT)


def copied(array: Any) -> Any:
    """Aligned, and with the same strides."""
    if not is_array(array):
        return array
    if not is_tensor(array):
        copy = empty(array.shape, dtype_of(array), array)
        copy[...] = array
        return copy
    if array.is_contiguous():
        return array.clone()
    reach = sum((n - 1) * step for n, step in zip(array.shape, array.stride(), strict=True))
    return array.as_strided([reach + 1], [1]).clone().as_strided(array.shape, array.stride())


def as_plain(array: Any) -> Any:
    """An array of NumPy or CuPy over the same memory, as the runner passes it."""
    dtype = dtype_of(array)
    library = np if gpu_of(array) is None else import_module("cupy")
    if is_tensor(array):
        bits = array.view(getattr(torch, f"int{8 * array.itemsize}"))
        array = library.from_dlpack(bits)
    if library is not np and dtype.startswith("float8"):
        return array.view(np.uint8).view(exporting(library.ndarray, "uint8", dtype))
    array = array.view(dtype_named(dtype))
    is_small = library is np and dtype in SMALL_FLOATS
    return array.view(exporting(np.ndarray, dtype, dtype)) if is_small else array


def as_tensor(array: Any) -> Any:
    if is_tensor(array) or not is_array(array):
        return array
    bits = torch.from_dlpack(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, dtype_of(array)))


def as_kind(array: Any, like: Any) -> Any:
    """Of the same library as `like`, and on its device."""
    if is_tensor(like):
        return as_tensor(array).to(like.device)
    array = as_plain(array.detach()) if is_tensor(array) else array
    return array if isinstance(like, np.ndarray) else import_module("cupy").asarray(array)


def on_host(array: Any) -> Any:
    array = as_plain(array.detach().cpu()) if is_tensor(array) else array
    return np.asarray(array) if isinstance(array, np.ndarray) else array.get()


def agree(found: Sequence[Any], expected: Sequence[Any], unlike: Sequence[Any] = ()) -> bool:
    """Whether they differ by little, beside the way from `unlike`, or zero, to the expected."""
    for outputs in zip_longest(found, expected, unlike, fillvalue=0):
        a, b, c = (np.float64(on_host(each) if is_array(each) else each) for each in outputs)
        with np.errstate(invalid="ignore"):
            finite = (np.nan_to_num(each, posinf=0, neginf=0) for each in (a - b, b, b - c))
            error, size, apart = map(np.linalg.norm, finite)
        # A way that is little more than rounding says nothing.
        rounding = 2e-2 if getattr(outputs[1], "itemsize", 4) < 4 else 1e-3
        most = max(_MOST_ERROR * min(apart, size), rounding * size)
        if error > most or not np.array_equal(np.isnan(a), np.isnan(b)):
            return False
    return True


def stream_of(array: Any) -> int:
    """The current one of its library, as a cudaStream_t."""
    if is_tensor(array):
        return int(torch.cuda.current_stream(array.device).cuda_stream)
    return int(import_module("cupy").cuda.get_current_stream().ptr)


@contextmanager
def on_gpu_of(array: Any, *, for_both: bool) -> Iterator[None]:
    """Makes its GPU current. With `for_both`, the other library launches on its stream too."""
    with ExitStack() as stack:
        gpu, stream = gpu_of(array), stream_of(array)
        if torch and torch.cuda.is_available() and (for_both or is_tensor(array)):
            stack.enter_context(torch.cuda.device(gpu))
            if not is_tensor(array):
                stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream)))
        if not is_tensor(array):
            stack.enter_context(array.device)
        elif for_both:
            cuda = import_module("cupy").cuda
            stack.enter_context(cuda.Device(gpu))
            stack.enter_context(cuda.ExternalStream(stream))
        yield
