"""Outputs that an implementation returns, rather than writes into the runner's buffers.

They are copied into those buffers after the stop event, so the copy is not timed, and from there on
are checked like any others. The copy goes by address, and runs none of the returned object's code.
Before the next call they are poisoned: an allocator hands the same memory out again, and an `empty`
tensor would otherwise hold the last answer.

That free copy must not do an implementation's work, as it would for `x.t()`, for `expand`, or for
an input that is returned as it is. So such a view is also copied within the timed span.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from runner.devices.base import ComputeDevice, Memory, Strided
from runner.reasons import CaseFailure, Reason
from zoo.cases import Tensor
from zoo.cases.nesting import listed


class _Taken(NamedTuple):
    target: Memory
    # Keeps the memory alive.
    value: Any
    place: Strided


def looks_returned(value: Any) -> bool:
    parts = listed(value)
    return bool(parts) and all(hasattr(part, "dtype") for part in parts)


class ReturnedOutputs:
    def __init__(
        self,
        device: ComputeDevice,
        targets: Mapping[str, tuple[Tensor, Memory]],
        own_blocks: list[Memory],
        own_types: set[type],
        inputs: list[Memory],
        returned_as: Mapping[str, Sequence[int] | None],
    ) -> None:
        """`own_types` are those of the arrays that the implementation is given.

        `inputs` are the bytes that it must leave alone. `returned_as` has the strides with which
        the reference returned each output, or None where that was itself a view of an input.
        """
        self._device, self._targets, self._own_types = device, targets, own_types
        self.buffers, self._inputs = ([*map(self.addresses, each)] for each in (own_blocks, inputs))
        self._returned_as = returned_as
        # Whether it has been seen to return a view.
        self.pays = False
        self._taken: list[_Taken] = []

    def take(self, returned: Any) -> None:
        self._taken = self._found(returned)
        self.copy()

    def pay(self, returned: Any) -> Any:
        for name, (target, _, place) in zip(self._targets, self._found(returned), strict=True):
            if self._is_view(name, place):
                self._device.gather(target, place)
        return returned

    def pays_from_now(self) -> bool:
        """Whether the last call was the first to return a view."""
        if self.pays:
            return False
        places = zip(self._targets, self._taken, strict=False)
        self.pays = any(self._is_view(name, taken.place) for name, taken in places)
        return self.pays

    def _found(self, returned: Any) -> list[_Taken]:
        return [
            _Taken(memory, *self._locate(name, tensor, value))
            for (name, (tensor, memory)), value in zip(
                self._targets.items(), self._listed(returned), strict=True
            )
        ]

    def _is_view(self, name: str, place: Strided) -> bool:
        if 0 in place.shape or (theirs := self._returned_as.get(name, ())) is None:
            return False
        if any(place.address in block for block in self._inputs):
            return True
        dense = [math.prod(place.shape[axis + 1 :]) for axis in range(len(place.shape))]
        return not any(
            all(
                length == 1 or step == elements * place.itemsize
                for length, step, elements in zip(place.shape, place.strides, allowed, strict=True)
            )
            for allowed in (dense, theirs or dense)
        )

    def given_bytes(self) -> int:
        """Of the outputs that the last call left in the runner's buffers, not in its own memory."""
        sizes = [memory.nbytes for _, memory in self._targets.values()]
        own = [t.target.nbytes for t in self._taken if t.place.address not in self.buffers[1]]
        return int(sum(sizes) - sum(own))

    def addresses(self, memory: Memory) -> range:
        start = self._device.locate(memory).address
        return range(start, start + memory.nbytes)

    def copy(self) -> None:
        """Again, to see whether they have changed since."""
        for target, value, place in self._taken:
            if isinstance(value, np.generic):
                self._device.upload(target, np.frombuffer(value.tobytes(), np.uint8))
            elif target.nbytes:
                self._device.gather(target, place)

    def check_plain(self) -> None:
        """Apart from `take`, as PyTorch lets other threads run during these calls."""
        for _, value, _ in self._taken:
            if _is_torch(value) and (_plain().is_neg(value) or _plain().is_conj(value)):
                raise CaseFailure(Reason.LAZY, "it returned a view that is yet to be negated")

    def spoil(self, poison: int) -> None:
        taken, self._taken = self._taken, []
        for target, value, place in taken:
            is_own = any(place.address in block for block in self.buffers)
            # One element that stands for many is a constant or a weight, and no recycled answer.
            repeats = any(n > 1 and not s for n, s in zip(place.shape, place.strides, strict=True))
            if target.nbytes and not (is_own or repeats or isinstance(value, np.generic)):
                self._device.fill_strided(place, poison)

    def _listed(self, returned: Any) -> list[Any]:
        names = list(self._targets)
        values = listed(returned, names)
        if returned is None:
            raise CaseFailure(
                Reason.WRITES_NOTHING, f"it returned None, and not {', '.join(names)}"
            )
        if len(values) != len(names):
            wanted = f"{len(names)}: {', '.join(names)}"
            raise CaseFailure(Reason.WRONG, f"it returned {len(values)} outputs, and not {wanted}")
        return values

    def _locate(self, name: str, tensor: Tensor, value: Any) -> tuple[Any, Strided]:
        if type(value) in (bool, int, float) and not tensor.shape:
            value = tensor.dtype.type(value)
        if _is_torch(value):
            dtype, place = self._locate_tensor(name, value)
        elif type(value) in self._own_types or type(value) is type(self._targets[name][1]):
            dtype, place = value.dtype.name, self._device.locate(value)
        elif type(value) is tensor.dtype.type:
            dtype, place = tensor.dtype_name, Strided(0, (), (), tensor.dtype.itemsize)
        else:
            is_array = hasattr(type(value), "dtype") and not isinstance(value, np.generic)
            detail = f"it returned a {type(value).__name__} for {name}, and not a plain tensor"
            raise CaseFailure(Reason.LAZY if is_array else Reason.WRONG, detail)
        # CuPy holds float8 as bytes.
        is_bytes = dtype == "uint8" and tensor.dtype_name.startswith("float8")
        if (dtype != tensor.dtype_name and not is_bytes) or place.shape != tensor.shape:
            expected = f"{tensor.dtype_name}{list(tensor.shape)}"
            detail = f"it returned {name} as {dtype}{list(place.shape)}, and not {expected}"
            raise CaseFailure(Reason.WRONG, detail)
        return value, place

    def _locate_tensor(self, name: str, value: Any) -> tuple[str, Strided]:
        torch, plain = sys.modules["torch"], _plain()
        if torch._C._len_torch_function_stack() > _default_device_modes(torch):
            raise CaseFailure(
                Reason.LAZY, "it left a TorchFunctionMode on, which could compute late"
            )
        device = plain.device.__get__(value)
        if plain.layout.__get__(value) != torch.strided or device.type != self._device.torch_type:
            where = f"a dense tensor on the {self._device.torch_type} device"
            raise CaseFailure(Reason.WRONG, f"it returned {name} on {device}, and not as {where}")
        dtype = plain.dtype.__get__(value)
        strides = tuple(stride * dtype.itemsize for stride in plain.stride(value))
        place = Strided(plain.data_ptr(value), tuple(plain.size(value)), strides, dtype.itemsize)
        return str(dtype).removeprefix("torch."), place


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and type(value) is sys.modules["torch"].Tensor


def _plain() -> Any:
    """The built-in base of `Tensor`, whose methods cannot be replaced."""
    return sys.modules["torch"]._C.TensorBase


def _default_device_modes(torch: Any) -> int:
    """`torch.set_default_device` is such a mode too."""
    modes = map(torch._C._get_function_stack_at, range(torch._C._len_torch_function_stack()))
    return sum(type(mode).__module__ == "torch.utils._device" for mode in modes)
