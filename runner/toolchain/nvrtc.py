"""Compiling the source of a RawKernel as CuPy would, with no GPU."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.machinery import PathFinder
from typing import Any

from runner.reasons import CaseFailure, Reason
from runner.toolchain.toolkit import DeviceCode, with_colons

# What CuPy adds to a RawKernel's options.
_CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
_CUPY_FOLDERS = ("cupy/_cccl/cub", "cupy/_cccl/thrust", "cupy/_cccl/libcudacxx", "")
_MISSING = "it needs NVRTC, which comes with CuPy: pip install 'cupy-cuda13x[ctk]'"


def compile_program(program: Any, arch: str) -> DeviceCode:
    """`program` has a RawModule's `source`, `options` and `name_expressions`."""
    nvrtc, handle = _library(), ctypes.c_void_p()
    source = program.source.encode()
    nvrtc.nvrtcCreateProgram(ctypes.byref(handle), source, b"kernel.cu", 0, None, None)
    try:
        for expression in program.name_expressions:
            nvrtc.nvrtcAddNameExpression(handle, expression.encode())
        options = [option.encode() for option in _options(program.options, arch)]
        array = (ctypes.c_char_p * len(options))(*options)
        status = nvrtc.nvrtcCompileProgram(handle, len(options), array)
        log = _read(handle, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise CaseFailure(Reason.BUILD, with_colons(log))
        code = DeviceCode(log, _read(handle, "PTX").rstrip(b"\0").decode(), _read(handle, "CUBIN"))
        return replace(code, names={_symbol(handle, e): e for e in program.name_expressions})
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(handle))


def _options(given: Sequence[str], arch: str) -> Iterator[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    yield from (*given, *_CUPY_OPTIONS, f"-arch={arch}", "--ptxas-options=-v")
    # The real package, though the fake may stand in its place.
    if package := PathFinder.find_spec("cupy"):
        for root in package.submodule_search_locations or ():
            yield from (f"-I{root}/_core/include/{folder}" for folder in _CUPY_FOLDERS)
    if headers := find_nvidia_header_directory("cudart"):
        yield f"-I{headers}"


def _symbol(handle: ctypes.c_void_p, expression: str) -> str:
    name = ctypes.c_char_p()
    _library().nvrtcGetLoweredName(handle, expression.encode(), ctypes.byref(name))
    return (name.value or b"").decode()


def _read(handle: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{what}Size")(handle, ctypes.byref(size))
    data = ctypes.create_string_buffer(size.value)
    getattr(_library(), f"nvrtcGet{what}")(handle, data)
    return data.raw


@cache
def _library() -> Any:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (ImportError, RuntimeError):
        raise CaseFailure(Reason.UNAVAILABLE, _MISSING) from None
