"""The dtypes of case files, of which NumPy itself lacks three.

ml_dtypes supplies those. Their `kind` need not be "f" and `np.finfo` refuses them, so code that
treats floats apart must ask `is_float`.
"""

from typing import Any, NamedTuple

import numpy as np


class SmallFloat(NamedTuple):
    itemsize: int
    largest: float
    # Its DLDataTypeCode.
    dlpack_code: int


SMALL_FLOATS = {
    "bfloat16": SmallFloat(2, float.fromhex("0x1.fep127"), 4),
    "float8_e4m3fn": SmallFloat(1, 448.0, 10),
    "float8_e5m2": SmallFloat(1, 57344.0, 12),
}
FLOAT_NAMES = ("float16", "float32", "float64", *SMALL_FLOATS)
# The element types of a `solution` in C++, and of one in CUDA.
C_TYPES = {
    "bool": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float32": "float",
    "float64": "double",
    "float16": "zoo::float16",
    "bfloat16": "zoo::bfloat16",
}
CUDA_TYPES = C_TYPES | {
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
}


def dtype_named(name: str) -> np.dtype[Any]:
    """Without ml_dtypes, its types are bare bytes, so that a file's other cases can still run."""
    if name not in SMALL_FLOATS:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        return np.dtype(f"V{SMALL_FLOATS[name].itemsize}", metadata={"name": name})
    scalar_type: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar_type)


def name_of(dtype: np.dtype[Any]) -> str:
    return str(dtype.metadata.get("name", dtype.name)) if dtype.metadata else dtype.name


def is_missing(dtype: np.dtype[Any]) -> bool:
    """Whether it stands in for a type of ml_dtypes."""
    return name_of(dtype) != dtype.name


def is_float(dtype: np.dtype[Any]) -> bool:
    return name_of(dtype) in FLOAT_NAMES


def range_of(dtype: np.dtype[Any]) -> tuple[float, int | float]:
    if small := SMALL_FLOATS.get(name_of(dtype)):
        return -small.largest, small.largest
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max
