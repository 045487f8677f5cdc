"""What the device can do at best: an empty call, a copy and a library's matrix product."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from runner.child.requests import Answer, BaseSession
from runner.devices.base import backend, nothing
from zoo.cases import Tensor
from zoo.cases.dtypes import dtype_named
from zoo.device_traits import TRAITS
from zoo.results import DeviceKind

_SIDES = (512, 1024, 2048, 4096, 8192)
# A product that takes this long has reached its full rate.
_LONG_ENOUGH_S = 0.01
_TRIES = 4


class Session(BaseSession):
    def open(self, kind: DeviceKind, index: int) -> Answer:
        self._traits, self._device = TRAITS[kind], backend(kind).open_device(index)
        return {"launch_s": self._device.floor_s()}

    def copy(self) -> Answer:
        device, size = self._device, self._traits.uncached_bytes
        source, target = device.allocate(size), device.allocate(size)
        device.fill(source, 1)
        return {"rate": 2 * size / self._least_s(partial(device.copy, target, source))}

    def matmul(self, dtype: str) -> Answer:
        device, library, rate = self._device, import_module(self._traits.array_library), 0.0
        # A GPU multiplies zeros with less power, and so at a higher clock.
        values = np.random.default_rng(0).uniform(-1, 1, 2**16 + 1).astype(dtype_named(dtype))
        for side in _SIDES:
            tensor = Tensor((side, side), values.dtype)
            source, target = device.allocate(tensor.nbytes), device.allocate(tensor.nbytes)
            device.upload(source, np.resize(values, tensor.size).view(np.uint8))
            factor, product = device.view(source, tensor), device.view(target, tensor)
            time_s = self._least_s(partial(library.matmul, factor, factor, out=product))
            rate = max(rate, 2 * side**3 / time_s)
            if time_s > _LONG_ENOUGH_S:
                break
        return {"rate": rate}

    def _least_s(self, call: Callable[[], None]) -> float:
        """The first call loads its kernels, which would wait for the blocking kernel."""
        samples = [
            self._device.time_call(nothing, call, nothing, hold=bool(number))
            for number in range(1 + _TRIES)
        ]
        return min(sample.time_s for sample in samples if sample.time_s)
