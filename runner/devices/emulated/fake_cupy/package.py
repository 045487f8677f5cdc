"""Assembles the fake as a package named `cupy`, and puts it in the place of the real one."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from runner.devices.emulated import errors, settings
from runner.devices.emulated.errors import CompileException, MissingNameError, NotEmulatedError
from runner.devices.emulated.fake_cupy import arrays, device, kernels, memory, streams

# Any part of the real CuPy would look for a driver.
_HIDDEN = ("cupy", "cupyx", "cupy_backends")
_FROM_NUMPY = """bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 intp uintp float16 float32
    float64 complex64 complex128 dtype finfo iinfo inf nan pi newaxis"""
_FROM_ARRAYS = """ndarray empty zeros ones full empty_like zeros_like ones_like full_like array
    asarray ascontiguousarray arange asnumpy copyto"""


def _take(source: object, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def _contents() -> dict[str, dict[str, Any]]:
    return {
        "cupy": {
            **_take(np, _FROM_NUMPY),
            **_take(arrays, _FROM_ARRAYS),
            **arrays.FUNCTIONS,
            **_take(kernels, "RawKernel RawModule"),
            "is_available": lambda: True,
            "get_default_memory_pool": lambda: memory.MemoryPool(),
            "memoize": lambda for_each_device=False: cache,
        },
        "cupy.cuda": {
            **_take(streams, "Stream Event get_current_stream get_elapsed_time"),
            **_take(memory, "Memory MemoryHook MemoryPointer MemoryPool UnownedMemory alloc"),
            "Device": device.FakeDevice,
            "get_device_id": lambda: 0,
            "is_available": lambda: True,
        },
        "cupy.cuda.compiler": {"CompileException": CompileException},
        "cupy.cuda.device": {"Device": device.FakeDevice},
        "cupy.cuda.stream": _take(streams, "Stream Event get_current_stream"),
        "cupy.cuda.memory": _take(memory, "MemoryPointer OutOfMemoryError"),
        "cupy.cuda.runtime": {
            "deviceSynchronize": streams.synchronize_device,
            "hostAlloc": memory.host_alloc,
            "hostAllocMapped": 2,
            "getDevice": lambda: 0,
            "getDeviceCount": lambda: 1,
            "getDeviceProperties": device.get_device_properties,
        },
    }


def _refusing(module: str) -> Callable[[str], NoReturn]:
    def refuse(name: str) -> NoReturn:
        raise MissingNameError(f"{module}.{name}")

    return refuse


@cache
def modules() -> dict[str, ModuleType]:
    made: dict[str, ModuleType] = {}
    for name, contents in _contents().items():
        module = made[name] = ModuleType(name)
        spec = ModuleSpec(name, None, is_package=True)
        vars(module).update(contents, __getattr__=_refusing(name), __path__=[], __spec__=spec)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(made[parent], child, module)
    return made


class _Blocker:
    """Stops the import of what needs a real GPU."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.partition(".")[0] in _HIDDEN:
            errors.noted.append(gap := ModuleNotFoundError(str(NotEmulatedError(name)), name=name))
            raise gap


@contextmanager
def installed(chosen: settings.Settings | None = None) -> Iterator[Any]:
    """Within this, `import cupy` gives the fake."""

    def remove_cupy() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in _HIDDEN]
        return {name: sys.modules.pop(name) for name in names}

    earlier_settings, earlier_modules = settings.current(), remove_cupy()
    settings.use(chosen or settings.Settings())
    sys.modules.update(modules())
    sys.meta_path.insert(0, _Blocker)
    try:
        yield modules()["cupy"]
    finally:
        streams.reset()
        sys.meta_path.remove(_Blocker)
        remove_cupy()
        sys.modules.update(earlier_modules)
        settings.use(earlier_settings)
