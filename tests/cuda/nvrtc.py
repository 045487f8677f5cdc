"""The real CUDA compiler, from its wheel. It needs no GPU and no CUDA on the machine."""

import ctypes
import importlib.metadata
import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from runner.devices.emulated.fake_cupy import arrays, kernels, streams
from runner.devices.emulated.fake_cupy.kernels import Program
from runner.devices.emulated.fake_cupy.memory import MemoryPointer, UnownedMemory
from runner.devices.emulated.fake_cupy.package import installed
from zoo.problems.loading import load_module

ARCHS = (75, 80, 90, 100)
# What CuPy adds to a RawKernel's options.
CUPY_OPTIONS = ("--std=c++17", "-ftz=true", "--device-as-default-execution-space")


class NvrtcError(Exception):
    pass


@dataclass(frozen=True)
class Compiled:
    # From ptxas: each kernel's registers, stack frame, spills and shared memory.
    log: str
    ptx: str

    @property
    def spills(self):
        """The functions that spill registers, with the bytes that each stores."""
        found = re.findall(r"Function properties for (\S+)\n.*?(\d+) bytes spill stores", self.log)
        return {name: int(stored) for name, stored in found if int(stored)}


def compile_with_nvrtc(program: Program, arch: int) -> Compiled:
    nvrtc, handle = _library(), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(handle), program.source.encode(), b"k.cu", 0, None, None)
    for expression in program.name_expressions:
        nvrtc.nvrtcAddNameExpression(handle, expression.encode())
    options = [*program.options, *CUPY_OPTIONS, *_include_options(), f"-arch=sm_{arch}"]
    encoded = [option.encode() for option in [*options, "--ptxas-options=-v"]]
    status = nvrtc.nvrtcCompileProgram(
        handle, len(encoded), (ctypes.c_char_p * len(encoded))(*encoded)
    )
    try:
        if status:
            raise NvrtcError(f"sm_{arch}: {_read(handle, 'ProgramLog')}")
        return Compiled(_read(handle, "ProgramLog"), _read(handle, "PTX"))
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(handle))


def programs_of(path, signatures) -> list[Program]:
    """What an implementation compiles on these cases. Nothing is built, allocated or launched."""
    found = {}

    def load(program):
        found[program] = None
        return SimpleNamespace(function=lambda name: name, variable=lambda name: 4096)

    def launch(kernel, grid, block, args, shared_mem=0, stream=None):
        kernel._geometry(grid, block, shared_mem)
        kernel.compile()

    with ExitStack() as stack:
        cupy = stack.enter_context(installed())
        for owner, name, replacement in [
            (kernels, "load", load),
            (kernels.RawKernel, "__call__", launch),
            (arrays, "alloc", lambda size: MemoryPointer(UnownedMemory(4096, size, None), 0)),
            (streams.Stream, "_push", lambda stream, work: None),
            (arrays.ndarray, "get", _refuse_to_read),
        ]:
            stack.enter_context(patch.object(owner, name, replacement))
        module = load_module(path)
        for signature in signatures:
            inputs, outputs = (
                {name: cupy.empty(t.shape, t.dtype) for name, t in tensors.items()}
                for tensors in (signature.inputs, signature.outputs)
            )
            scalars = {name: t.dtype.type(1) for name, t in signature.inputs.items() if not t.shape}
            try:
                module.prepare(signature)(inputs | scalars, outputs)
            except NotImplementedError:
                continue
    return list(found)


def _refuse_to_read(*arguments, **options):
    raise NotImplementedError


def _read(handle, what):
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{what}Size")(handle, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value + 1)
    getattr(_library(), f"nvrtcGet{what}")(handle, text)
    return text.value.decode()


def _include_options():
    [cupy] = PathFinder.find_spec("cupy").submodule_search_locations
    yield f"-I{cupy}/_core/include/cupy/_cccl/libcudacxx"
    yield "-I" + str(wheel_file("nvidia-cuda-runtime", r"cuda_fp16\.h").parent)


@cache
def _library():
    # NVRTC opens its built-ins by name, so they must be loaded already.
    ctypes.CDLL(wheel_file("nvidia-cuda-nvrtc", r"libnvrtc-builtins\.so\.[\d.]+"))
    return ctypes.CDLL(wheel_file("nvidia-cuda-nvrtc", r"libnvrtc\.so\.\d+"))


@cache
def wheel_file(distribution, pattern):
    for name in (distribution, f"{distribution}-cu12"):
        for wheel in importlib.metadata.distributions(name=name):
            for file in wheel.files:
                if re.fullmatch(pattern, file.name):
                    return Path(file.locate())
    raise FileNotFoundError(f"install {distribution}")
