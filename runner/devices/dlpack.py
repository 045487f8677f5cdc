"""Handing bfloat16 and float8 to PyTorch and Triton, where NumPy or CuPy will not.

The array is exported as unsigned integers of the same size, and the capsule's type is then changed.
"""

import ctypes
from functools import cache
from typing import Any

from zoo.cases.dtypes import SMALL_FLOATS

# By a capsule's name: where its DLTensor's `dtype.code` lies. See dlpack.h.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def type_code(capsule: Any) -> ctypes.c_uint8:
    """The capsule's own field, which can be written."""
    name = _name_of(capsule)
    return ctypes.c_uint8.from_address(_pointer_of(capsule, name) + _CODE_OFFSETS[name])


@cache
def exporting(array_type: Any, held_as: str, exported_as: str) -> Any:
    """A subclass of an ndarray, whose arrays of the dtype `held_as` export as the other."""
    code, itemsize = SMALL_FLOATS[exported_as].dlpack_code, SMALL_FLOATS[exported_as].itemsize

    class Exporting(array_type):  # type: ignore[misc]
        def __dlpack__(self, **options: Any) -> Any:
            if self.dtype.name != held_as:
                return array_type.__dlpack__(self, **options)
            capsule = array_type.__dlpack__(self.view(f"u{itemsize}"), **options)
            type_code(capsule).value = code
            return capsule

    Exporting.__name__ = Exporting.__qualname__ = array_type.__name__
    return Exporting
