"""Giving a model its weights while it is being built.

A norm starts as ones and zeros, so code that never reads its weights would pass. Such parameters
therefore get other values, and a solution must get the same. Loading a state dict afterwards is too
late for one that folds or repacks its weights in `__init__`, and misses one that names them
otherwise. So a model is built twice from the same seed. The first build records each tensor that
may be a weight. The second writes the chosen values into those tensors before anything reads them,
and all that `__init__` derives from them follows.
"""

import math
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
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
    # One of PyTorch's layers was the last to fill it.
    has_default_fill: bool = False
    # What it held when it was first read, or at the end of the build.
    first: Any = None


# Which of several like slots to prefer for one of the model's, given the number of the last match.
_Order = Callable[[_Slot, int, _Slot], tuple[int, ...]]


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
                if slot.first is None:
                    slot.is_derived |= is_derived
                    slot.has_default_fill = _is_in_a_layers_reset()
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
            if _counts(slot) and (constant := _constant(slot.first)) is not None
        }
        self.values = Values({slot.number: value for slot, value in self._changed.items()})

    def model(self) -> Any:
        return Build(self._make, self.values).model if self._changed else self._plain.model

    def ways_for(self, solution: Build) -> list[Callable[[], Values]]:
        """What a solution may mean by its parameters, the likeliest first.

        Under the model's name it may hold the same weight, filled in some other way, or one that it
        scaled as it drew it. A tensor of zeros may be a norm's bias or one of its own. Only its
        output can tell.
        """
        matches = [self._matched(solution, by_name, order) for by_name, order in _GUESSES]
        distinct = {tuple(sorted((n, s.number) for n, s in m.items())): m for m in matches}
        ways: list[Callable[[], Values]] = [
            partial(Values, self._first_values(match)) for match in distinct.values()
        ]
        are_alike = all(_are_equal(*pair) for pair in _namesakes(self._plain, solution).values())
        if not are_alike or matches[0] != matches[1]:
            ways.insert(1, partial(self._as_a_state_dict, solution, matches[1]))
        return ways

    def unnamed_by(self, solution: Build) -> list[str]:
        """The parameters with other values that it does not hold under their names."""
        changed = {n for n, slot in self._plain.named_slots().items() if slot in self._changed}
        return sorted(changed - solution.named_slots().keys())

    def _first_values(self, match: Mapping[int, _Slot]) -> dict[int, Any]:
        return {number: self._changed.get(slot, slot.first) for number, slot in match.items()}

    def _matched(self, solution: Build, by_name: bool | None, order: _Order) -> dict[int, _Slot]:
        """The model's slot for each of the solution's that needs values from it.

        A namesake is taken for what it is called `by_name`, else only if it starts out the same,
        and never if that is None. A constant that is left goes to a tensor of its size and value.
        """
        match, waiting = {}, list(self._changed)
        own, free = solution.named_slots(), [s for s in solution.slots if not s.is_derived]
        for name, theirs in self._plain.named_slots().items() if by_name is not None else ():
            if (slot := own.get(name)) not in free:
                continue
            is_same = _are_equal(slot.first, theirs.first)
            is_parameter = theirs.kind == _PARAMETER and slot.first.shape == theirs.first.shape
            if is_same or (by_name and is_parameter):
                free.remove(slot)
                waiting = [each for each in waiting if each is not theirs]
                if theirs in self._changed or not is_same:
                    match[slot.number] = theirs
        last = -1
        for theirs in waiting:
            alike = (slot for slot in free if _are_equal(slot.first, theirs.first))
            if slot := min(alike, key=partial(order, theirs, last), default=None):
                free.remove(slot)
                match[slot.number], last = theirs, slot.number
        return match

    def _as_a_state_dict(self, solution: Build, others: Mapping[int, _Slot]) -> Values:
        """The model's finished weights. What a solution does to a weight that it has is kept."""
        first, final = self._first_values(others), {}
        pinned: dict[int, Any] = {}
        slots, named = {id(s.tensor): s for s in solution.slots}, solution.named_slots()
        originals = self._plain.named_slots()
        for name, (theirs, own) in _namesakes(Build(self._make, self.values), solution).items():
            slot, original = slots.get(id(own)), originals.get(name)
            is_unchanged = any(
                not s.is_derived and _are_equal(own, s.first) for s in solution.slots
            )
            # As `normal_().mul_(0.02)` does, in several steps.
            is_own_fill = slot and not (slot.is_derived or slot.has_default_fill)
            is_theirs = slot and original and _are_equal(slot.first, original.first)
            if is_unchanged or (is_own_fill and not is_theirs):
                final[name] = theirs
                pinned |= {slot.number: theirs} if slot else {}
            elif name in named:
                first[named[name].number] = theirs
        return Values(first, final, pinned)


def _earliest(theirs: _Slot, last: int, slot: _Slot) -> tuple[int, ...]:
    return slot.kind != theirs.kind, slot.kind


def _following(theirs: _Slot, last: int, slot: _Slot) -> tuple[int, ...]:
    """For `bias = zeros(n)` of its own before `gamma` and `beta`."""
    return slot.kind != theirs.kind, slot.kind, slot.number < last


def _source(theirs: _Slot, last: int, slot: _Slot) -> tuple[int, ...]:
    """For `Parameter(zeros(n) * scale)`, where the values belong in the zeros."""
    return ((slot.kind == _BUFFER) != (theirs.kind == _BUFFER),)


_GUESSES = ((True, _earliest), (False, _earliest), (True, _following), (None, _source))


def _is_in_a_layers_reset() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(
        frame.f_code.co_name.endswith("reset_parameters")
        and frame.f_globals.get("__name__", "").startswith("torch.")
        for frame in frames
    )


def _counts(slot: _Slot) -> bool:
    """A buffer or a frozen parameter is likely a mask or a setting, which code may assume."""
    are_statistics = any(isinstance(m, _NormBase) and not m.training for m, _ in slot.holders)
    return not slot.is_derived and (slot.is_trainable or are_statistics)


def _other_values(tensor: Any, constant: float, generator: Any) -> Any:
    """A tenth to a half away from the constant. A matrix's zeros stay smaller, as is usual."""
    draw = torch.rand(tensor.shape, generator=generator, device="cpu", dtype=torch.float32) - 0.5
    change = 0.8 * draw + 0.1 * draw.sign()
    fan_in = math.prod(tensor.shape[1:])
    return (constant * (1 + change) if constant else change / math.sqrt(fan_in)).to(tensor.dtype)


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
