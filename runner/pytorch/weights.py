"""Giving a model its weights while it is being built.

A norm starts as ones and zeros, so code that never reads its weights would pass. Such parameters
therefore get other values, and a solution must get the same. Loading a state dict afterwards is too
late for one that folds or repacks its weights in `__init__`, and misses one that names them
otherwise. So a model is built twice from the same seed. The first build records each tensor that
may be a weight. The second writes the chosen values into those tensors before anything reads them,
and all that `__init__` derives from them follows.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.modules import module as modules
from torch.nn.modules.batchnorm import _NormBase
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

Make = Callable[[], Any]

_PARAMETER, _BUFFER, _LOOSE = range(3)
# These do not read their first argument.
_FILLS = frozenset({"fill_", "zero_", "copy_", "uniform_", "normal_", "bernoulli_", "random_"})


@dataclass(eq=False)
class _Slot:
    """A tensor that may be a weight: a parameter, a buffer, or a loose one made by `torch.ones`."""

    number: int
    tensor: Any
    kind: int = _LOOSE
    # The modules that have held it, with its name in each.
    holders: list[tuple[Any, str]] = field(default_factory=list)
    is_trainable: bool = False
    # It was computed from a parameter, so it follows that.
    is_derived: bool = False
    # What it held when it was first read, or at the end of the build.
    first: Any = None

    @property
    def constant(self) -> float | None:
        return _constant(self.first)


@dataclass(frozen=True)
class Values:
    """What a build is to write into its tensors."""

    # By the slot's number.
    first: Mapping[int, Any] = field(default_factory=dict)
    # By the parameter's name and by the slot's number: values that nothing in `__init__` changes.
    final: Mapping[str, Any] = field(default_factory=dict)
    pinned: Mapping[int, Any] = field(default_factory=dict)


class Build(TorchDispatchMode):  # type: ignore[misc]
    """One call of a model's constructor, with `model` as its result."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or the first operation would spend seconds on importing it."""
        return False

    def __init__(self, make: Make, values: Values | None = None) -> None:
        super().__init__()
        self.slots: list[_Slot] = []
        self._values = values or Values()
        self._by_storage: dict[Any, _Slot] = {}
        # The storages of parameters, and of all that was computed from them.
        self._tainted: set[Any] = set()
        self._is_in_hook = False
        with ExitStack() as stack:
            stack.enter_context(modules.register_module_parameter_registration_hook(self._register))
            stack.enter_context(modules.register_module_buffer_registration_hook(self._register))
            with self:
                self.model = make()
        for slot in self.slots:
            self._give(slot)
            slot.first = slot.tensor.detach() if slot.first is None else slot.first
        for name, value in self._values.final.items():
            self.parameters[name].data.copy_(value)

    @property
    def parameters(self) -> dict[str, Any]:
        """Some are made only in the first call."""
        named = self.model.named_parameters(remove_duplicate=False)
        return {name: each for name, each in named if _is_weight(each)}

    def named_slots(self) -> dict[str, _Slot]:
        """The first that each name has stood for."""
        prefixes: dict[int, list[str]] = {}
        for prefix, module in self.model.named_modules(remove_duplicate=False):
            prefixes.setdefault(id(module), []).append(prefix and f"{prefix}.")
        return {
            prefix + name: slot
            for slot in reversed(self.slots)
            if not slot.is_derived
            for module, name in slot.holders
            for prefix in prefixes.get(id(module), ())
        }

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        is_literal = name == "lift_fresh"
        if self._is_in_hook or (function.is_view and not is_literal) or name.startswith("_has_"):
            return function(*args, **kwargs)
        takes_shape = is_literal or name.endswith("_like") or name.startswith("new_")
        others = [value for key, value in kwargs.items() if key != "out"]
        read = _weights_in(args[takes_shape or name in _FILLS :], others)
        for tensor in read:
            if (slot := self._slot_of(tensor)) and slot.first is None:
                self._give(slot)
                slot.first = slot.tensor.detach().clone()
        result = function(*args, **kwargs)
        is_derived = any(_storage(tensor) in self._tainted for tensor in read)
        for tensor in _weights_in(result):
            if is_derived:
                self._tainted.add(_storage(tensor))
            if slot := self._slot_of(tensor):
                slot.is_derived |= is_derived and slot.first is None
                self._give(slot)
            elif not read and "empty" not in name and _constant(tensor) is not None:
                self._give(self._add(tensor))
        return result

    def _register(self, module: Any, name: str, tensor: Any) -> None:
        if not _is_weight(tensor):
            return
        self._is_in_hook = True
        slot = self._by_storage.get(_storage(tensor))
        is_derived = _storage(tensor) in self._tainted
        if slot is None or slot.tensor.numel() != tensor.numel() or slot.first is not None:
            slot = self._add(tensor)
            slot.is_derived = is_derived
        if slot.kind == _LOOSE:
            slot.tensor, slot.is_trainable = tensor, tensor.requires_grad
            slot.kind = _PARAMETER if isinstance(tensor, torch.nn.Parameter) else _BUFFER
        slot.holders.append((module, name))
        if slot.kind == _PARAMETER:
            self._tainted.add(_storage(tensor))
        self._give(slot)
        self._is_in_hook = False

    def _add(self, tensor: Any) -> _Slot:
        self.slots.append(slot := _Slot(len(self.slots), tensor))
        self._by_storage[_storage(tensor)] = slot
        return slot

    def _slot_of(self, tensor: Any) -> _Slot | None:
        if _storage(tensor) not in self._by_storage:
            # `weight.data = ...` moves a parameter to another storage, and no mode sees that.
            self._by_storage |= {_storage(s.tensor): s for s in self.slots if s.kind == _PARAMETER}
        return self._by_storage.get(_storage(tensor))

    def _give(self, slot: _Slot) -> None:
        unread = self._values.first.get(slot.number) if slot.first is None else None
        value = self._values.pinned.get(slot.number, unread)
        if value is not None and value.numel() == slot.tensor.numel():
            slot.tensor.data.copy_(value.reshape(slot.tensor.shape))


class ModelWeights:
    """Those of a problem's own model."""

    def __init__(self, make: Make) -> None:
        self._make, self._plain = make, Build(make)
        generator = torch.Generator().manual_seed(len(self._plain.slots))
        self._changed = {
            slot: _other_values(slot.first, constant, generator)
            for slot in self._plain.slots
            if _counts(slot) and (constant := slot.constant) is not None
        }
        self.values = Values({slot.number: value for slot, value in self._changed.items()})

    def model(self) -> Any:
        return Build(self._make, self.values).model if self._changed else self._plain.model

    def ways_for(self, solution: Build) -> list[Callable[[], Values]]:
        """What a solution may mean by its parameters, the likeliest first.

        Under the model's name it may hold the same weight, filled in some other way, or one that it
        has already scaled. Only its output can tell.
        """
        by_name, by_order = (self._matched(solution, by_name=each)[0] for each in (True, False))
        ways = [lambda: Values(by_name), lambda: self._pinned(solution, by_order)]
        namesakes = _namesakes(self._plain, solution).values()
        if by_name.keys() != by_order.keys():
            return [*ways, lambda: Values(by_order)]
        return ways[:1] if all(_are_equal(*pair) for pair in namesakes) else ways

    def lacked_by(self, solution: Build) -> list[str]:
        """The parameters with other values that it has no place for."""
        lacked = self._matched(solution, by_name=True)[1]
        return sorted(name for name, slot in self._plain.named_slots().items() if slot in lacked)

    def _matched(self, solution: Build, *, by_name: bool) -> tuple[dict[int, Any], list[_Slot]]:
        """A constant that no name matches goes to the next tensor of its size and value."""
        values, waiting = {}, dict(self._changed)
        own, free = solution.named_slots(), [s for s in solution.slots if not s.is_derived]
        for name, theirs in self._plain.named_slots().items():
            if (slot := own.get(name)) not in free or slot.first.numel() != theirs.first.numel():
                continue
            is_parameter = theirs.kind == _PARAMETER and slot.first.shape == theirs.first.shape
            if _are_equal(slot.first, theirs.first) or (by_name and is_parameter):
                free.remove(slot)
                if theirs in self._changed or not _are_equal(slot.first, theirs.first):
                    values[slot.number] = self._changed.get(theirs, theirs.first)
                waiting.pop(theirs, None)
        for theirs in list(waiting):
            alike = (slot for slot in free if _are_equal(slot.first, theirs.first))
            if slot := min(alike, key=lambda s: (s.kind != theirs.kind, s.kind), default=None):
                free.remove(slot)
                values[slot.number] = waiting.pop(theirs)
        return values, list(waiting)

    def _pinned(self, solution: Build, others: Mapping[int, Any]) -> Values:
        pairs = _namesakes(Build(self._make, self.values), solution)
        numbers = {id(slot.tensor): slot.number for slot in solution.slots}
        final = {name: theirs for name, (theirs, _) in pairs.items()}
        pinned = {numbers[id(own)]: theirs for theirs, own in pairs.values() if id(own) in numbers}
        return Values(others, final, pinned)


def _counts(slot: _Slot) -> bool:
    """A buffer or a frozen parameter is likely a mask or a setting, which code may assume."""
    are_statistics = any(isinstance(m, _NormBase) and not m.training for m, _ in slot.holders)
    return not slot.is_derived and (slot.is_trainable or are_statistics)


def _other_values(tensor: Any, constant: float, generator: Any) -> Any:
    """A tenth to a half away from the constant. A matrix's zeros stay smaller, as is usual."""
    draw = torch.rand(tensor.shape, generator=generator, device="cpu", dtype=torch.float32) - 0.5
    change = 0.8 * draw + 0.1 * draw.sign()
    fan_in = math.prod(tensor.shape[1:])
    return constant * (1 + change) if constant else change / math.sqrt(fan_in)


def _namesakes(model: Build, solution: Build) -> dict[str, tuple[Any, Any]]:
    own = solution.parameters
    return {
        name: (theirs.detach(), own[name])
        for name, theirs in model.parameters.items()
        if name in own and own[name].shape == theirs.shape
    }


def _are_equal(a: Any, b: Any) -> bool:
    return a.numel() == b.numel() and bool(torch.equal(a.flatten(), b.to(a).flatten()))


def _constant(tensor: Any) -> float | None:
    flat = tensor.flatten()
    value = flat[0].item()
    is_constant = math.isfinite(value) and flat[-1].item() == value and (flat == flat[0]).all()
    return value if is_constant else None


def _is_weight(value: Any) -> bool:
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and value.is_floating_point()
        and value.numel() > 0
        and not value.is_meta
    )


def _weights_in(*values: Any) -> list[Any]:
    return list(filter(_is_weight, tree_leaves(values)))


def _storage(tensor: Any) -> Any:
    return StorageWeakRef(tensor.untyped_storage())
