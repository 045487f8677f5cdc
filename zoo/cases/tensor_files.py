"""The data kind `file`: a tensor of a .safetensors or .npy file. Neither can hold code."""

import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo import validation
from zoo.cases.dtypes import SMALL_FLOATS, dtype_named, name_of
from zoo.errors import InputError, Problem, excerpt, some_of

_SAFETENSORS_DTYPES = {
    **{
        f"{code}{bits}": f"{name}{bits}"
        for code, name in (("I", "int"), ("U", "uint"))
        for bits in (8, 16, 32, 64)
    },
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{"BOOL": "bool", "BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"},
}
# That of the format itself.
_LONGEST_HEADER = 100_000_000
_LFS_POINTER = b"version https://git-lfs"


def _bad_path(message: str) -> InputError:
    return InputError(Problem("path", message))


def _locate(folder: Path | None, data: Mapping[str, Any]) -> Path:
    given: str = data["path"]
    if folder is None:
        raise _bad_path("can be used only in a case file on disk")
    try:
        path = (folder / given).resolve()
        is_inside, is_file = path.is_relative_to(folder.resolve()), path.is_file()
    except (OSError, RuntimeError):
        is_inside, is_file = True, False
    if not is_inside:
        raise _bad_path(f'"{excerpt(given)}" is outside the case file\'s folder')
    if not is_file:
        raise _bad_path(f'there is no file "{excerpt(given)}" beside the case file')
    return path


def open_tensor(
    folder: Path | None, data: Mapping[str, Any], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """Mapped from the file, so that nothing is read until it is used. It must be as declared."""
    path, shown = _locate(folder, data), excerpt(data["path"])
    suffix = Path(data["path"]).suffix.lower()
    if suffix not in (".npy", ".safetensors"):
        raise _bad_path(f'"{shown}" is neither a .safetensors nor a .npy file')
    if suffix == ".npy" and "key" in data:
        raise InputError(Problem("key", "is for .safetensors; a .npy file holds one tensor"))
    try:
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise _bad_path(f'"{shown}" is a Git LFS pointer; run git lfs pull')
        found = _npy(path, dtype) if suffix == ".npy" else _safetensors(path, data.get("key"))
    except InputError:
        raise
    except OSError as error:
        raise _bad_path(f'"{shown}" cannot be read: {error.strerror}') from None
    except Exception as error:  # NumPy's header parser raises nearly any kind.
        message = f'"{shown}" is cut short or is not a {suffix} file: {excerpt(str(error))}'
        raise _bad_path(message) from None
    if (name_of(found.dtype), found.shape) != (name_of(dtype), shape):
        holds = f"{name_of(found.dtype)}{list(found.shape)}"
        message = f'"{shown}" holds {holds}, but the case says {name_of(dtype)}{list(shape)}'
        raise _bad_path(message)
    return found


def content_hash(array: NDArray[Any]) -> str:
    """Of the elements alone, so it is the same in either format and any order of bytes."""
    bits = array.view(f"{array.dtype.byteorder.replace('|', '=')}u{array.itemsize}")
    hasher, plain = hashlib.sha256(), [f"<u{array.itemsize}"]
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for piece in np.nditer([bits], flags, op_dtypes=plain, order="C", buffersize=2**18):
        hasher.update(np.ascontiguousarray(piece).data)
    return hasher.hexdigest()


def _npy(path: Path, wanted: np.dtype[Any]) -> NDArray[Any]:
    array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    # NumPy saves the types of ml_dtypes as bare bytes.
    is_bare = array.dtype == np.dtype(f"V{wanted.itemsize}") and name_of(wanted) in SMALL_FLOATS
    return array.view(wanted) if is_bare else array


def _safetensors(path: Path, key: str | None) -> NDArray[Any]:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if not 0 < length <= _LONGEST_HEADER:
            raise ValueError("it has no header")
        try:
            header = validation.parse(file.read(length))
        except InputError:
            raise ValueError("its header is not JSON") from None
    names = [name for name in header if name != "__metadata__"]
    if key not in names and (key is not None or len(names) != 1):
        wrong = "is required" if key is None else f'"{excerpt(key)}" is not in the file'
        raise InputError(Problem("key", f"{wrong}; its tensors: {some_of(names) or 'none'}"))
    entry = header[names[0] if key is None else key]
    if entry["dtype"] not in _SAFETENSORS_DTYPES:
        raise InputError(Problem("key", f"has the type {entry['dtype']}, which cases cannot use"))
    dtype, shape = dtype_named(_SAFETENSORS_DTYPES[entry["dtype"]]), tuple(entry["shape"])
    start, end = entry["data_offsets"]
    if start < 0 or end - start != math.prod(shape) * dtype.itemsize:
        raise ValueError("a tensor's size does not fit its shape")
    if start == end:
        return np.empty(shape, dtype)
    return (
        np.memmap(path, np.uint8, "r", 8 + length + start, end - start).view(dtype).reshape(shape)
    )
