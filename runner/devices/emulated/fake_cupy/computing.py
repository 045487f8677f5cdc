"""The array functions that launch code uses beside its kernels. NumPy does their work."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from runner.devices.emulated.errors import NotEmulatedError
from runner.devices.emulated.fake_cupy.arrays import compute, compute_now, copyto, ndarray
from zoo.cases.dtypes import is_float

Function = Callable[..., Any]

_BINARY = """add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide mod:remainder
    pow:power and:bitwise_and or:bitwise_or xor:bitwise_xor lshift:left_shift rshift:right_shift"""
_OTHER = """eq:equal ne:not_equal lt:less le:less_equal gt:greater ge:greater_equal neg:negative
    abs:absolute invert:invert"""
_ELEMENTWISE = """abs true_divide mod minimum maximum fmin fmax sqrt square reciprocal exp exp2 log
    log2 tanh sin cos floor ceil rint sign isnan isinf isfinite
    logical_and logical_or logical_not"""
_METHODS = "sum mean prod cumsum min max argmin argmax any all argsort clip take nonzero"
_FUNCTIONS = """amin amax count_nonzero sort where take_along_axis concatenate stack tile
    searchsorted flatnonzero argwhere unique"""
_VIEWS = "reshape ravel transpose squeeze swapaxes"
# A GPU adds in a tree, which rounds far less than NumPy's running total.
_ACCUMULATING = ("sum", "mean", "cumsum")
_SHAPED_BY_DATA = ("nonzero", "flatnonzero", "argwhere", "unique")


def _on_host(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    function = getattr(np, name)
    if name in ("sort", "argsort"):
        options = options | {"kind": "stable"}  # as CuPy's always are
    result = function(*args, **options)
    if name in _ACCUMULATING and is_float(result.dtype):
        return function(*args[:2], **options | {"dtype": np.float64}).astype(result.dtype)
    return result


def _on_device(name: str) -> Function:
    operand_count = getattr(getattr(np, name), "nin", None)

    def call(*args: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        if operand_count and len(args) > operand_count:
            args, out = args[:operand_count], args[operand_count]
        if any(isinstance(arg, np.ndarray) and arg.ndim for arg in (*args, out)):
            raise TypeError(f"cupy.{name} was given a NumPy array; copy it with cupy.asarray")
        waits = name in _SHAPED_BY_DATA or (name == "where" and len(args) == 1)
        result = (compute_now if waits else compute)(partial(_on_host, name), args, options)
        if out is None:
            return result
        copyto(out, result, options.get("casting", "same_kind") if operand_count else "unsafe")
        return out

    return call


def _as_function(method: str) -> Function:
    return lambda *args, **options: getattr(args[0], method)(*args[1:], **options)


def _from_numpy(function: Any, *args: Any, **options: Any) -> Any:
    if function.__name__ not in FUNCTIONS:
        raise NotEmulatedError(f"cupy.{function.__name__}")
    return FUNCTIONS[function.__name__](*args, **options)


def _array_ufunc(self: ndarray, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
    if method != "__call__":
        raise NotEmulatedError(f"cupy.{ufunc.__name__}.{method}")
    [out] = options.pop("out", [None])
    return _from_numpy(ufunc, *args, out=out, **options)


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in text.split())


def _methods() -> dict[str, Function]:
    methods = {name: FUNCTIONS[name] for name in _METHODS.split()}
    methods |= {f"__{form}__": FUNCTIONS[name] for form, name in _OPERATORS.items()}
    for form, name in _pairs(_BINARY).items():
        methods[f"__r{form}__"] = lambda a, b, f=FUNCTIONS[name]: f(b, a)
        methods[f"__i{form}__"] = lambda a, b, f=FUNCTIONS[name]: f(a, b, out=a)
    return methods | {
        "__matmul__": lambda a, b: _from_numpy(np.matmul),
        "__array_ufunc__": _array_ufunc,
        "__array_function__": lambda a, f, types, args, options: _from_numpy(f, *args, **options),
    }


_OPERATORS = _pairs(f"{_BINARY} {_OTHER}")
_COMPUTED = (*_OPERATORS.values(), *f"{_ELEMENTWISE} {_METHODS} {_FUNCTIONS}".split())
FUNCTIONS = {name: _on_device(name) for name in _COMPUTED}
FUNCTIONS |= {name: _as_function(name) for name in _VIEWS.split()}

for _name, _method in _methods().items():
    setattr(ndarray, _name, _method)
