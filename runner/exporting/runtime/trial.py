"""A winner's first calls, on copies of the inputs, which show what its callers must be spared.

The runner gives a winner the same aligned buffers in every call, never changes a model's weights,
takes each output before the next call, and lets a backward pass overwrite what it is given. A model
does none of that. So a winner that keeps a pointer, a weight or an activation from one call to the
next is refused here, and one that reuses its output or overwrites its arguments gets copies.
"""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from itertools import compress
from typing import Any

import numpy as np

from runner.exporting.runtime import arrays
from runner.exporting.runtime.arrays import (
    ALIGNMENT,
    agree,
    copied,
    is_array,
    is_tensor,
    needs_gradient,
    torch,
)
from runner.exporting.runtime.cases import Table, outputs_of, packed
from runner.exporting.runtime.winners import Call
from zoo.cases.nesting import listed

# The inputs are changed one by one, or in so many groups, so that a small effect shows too.
_MOST_GROUPS = 8


def fit(
    winner: Call, reference: Call | None, case: Table, is_model: bool, given: Sequence[Any]
) -> Call:
    """`reference` is there if it is in PyTorch."""

    def outputs(inputs: Sequence[Any]) -> list[Any]:
        return listed(outputs_of(winner(*inputs), case, inputs))

    given = _varied(given)
    with torch.no_grad() if torch else nullcontext():
        _check_memory(outputs, reference if is_model else None, given)
        first, returned = outputs(_copies(given)), winner(*(late := _copies(given)))
        second = listed(outputs_of(returned, case, late))
        expected = listed(reference(*_copies(given))) if reference else second
    if any(map(_overflows, second, expected)):
        raise ValueError("it gives NaN or infinity on these inputs, and the reference does not")
    is_reused = [arrays.address(a) == arrays.address(b) for a, b in zip(first, second, strict=True)]
    strides = [each.stride() if is_tensor(each) else None for each in expected]
    is_plain = is_array(returned) and all(map(_is_laid_out, second, strides))
    storages = [_weak_storage(each) for each in second if is_tensor(each)]
    del first, second, returned, expected
    is_kept = any(is_reused) or not all(each.expired() for each in storages)
    names = {each["name"] for each in case["inputs"] if each}
    in_place = [each["name"] in names for each in case["outputs"]]
    if is_plain and not (is_kept or any(in_place)):
        return winner

    def call(*inputs: Any) -> Any:
        results = zip(outputs(inputs), strides, in_place, strict=True)
        return packed([a if own else _handed_over(a, steps, is_kept) for a, steps, own in results])

    return call


def _check_memory(outputs: Call, model: Call | None, given: Sequence[Any]) -> None:
    """New numbers must give one answer, whether they come in the last call's buffers or in others.

    A `model` is the judge of that answer, since the runner has filled its weights in another way.
    """
    floats = [place for place, each in enumerate(given) if _can_vary(each)]
    for start in range(min(len(floats), _MOST_GROUPS)):
        other = _with_others(given, floats[start::_MOST_GROUPS])
        before = _copies(outputs(used := _copies(given)))
        _overwrite(used, other)
        again = _copies(outputs(used))
        _overwrite(used, [np.nan] * len(used))
        if not agree(again, fresh := outputs(_copies(other)), before):
            raise ValueError("it keeps a buffer or a value from an earlier call")
        if model and not agree(fresh, listed(model(*_copies(other))), before):
            raise ValueError("it does not follow the weights that it is given")


def _overflows(output: Any, expected: Any) -> bool:
    return is_tensor(output) and bool(
        (expected.float().isfinite() > output.float().isfinite()).any()
    )


def _can_vary(value: Any) -> bool:
    is_float = is_array(value) and value.shape and "float" in arrays.dtype_of(value)
    return bool(is_float and not (is_tensor(value) and 0 in value.stride()))


def _overwrite(inputs: Sequence[Any], values: Sequence[Any]) -> None:
    """Behind PyTorch's back, as `weight.data.add_` does, and as memory that is used again is."""
    for array, value in zip(inputs, values, strict=True):
        if _can_vary(array):
            (array.data if is_tensor(array) else array)[...] = value


def _with_others(given: Sequence[Any], places: Collection[int]) -> list[Any]:
    """Copies, some with other numbers of the same signs, and positive ones for zeros."""
    others = _copies(given)
    for array in (others[place] for place in places):
        values = arrays.on_host(array).astype(np.float32)
        steps = np.resize(np.linspace(1.25, 2, 7, dtype=np.float32), values.shape)
        array[...] = arrays.as_kind(np.where(values == 0, np.float32(0.1), values) * steps, array)
    return others


def _varied(given: Sequence[Any]) -> list[Any]:
    """A warm-up on zeros would show nothing."""
    hosted = ((n, arrays.on_host(each)) for n, each in enumerate(given) if _can_vary(each))
    return _with_others(given, [n for n, values in hosted if (values == values.flat[:1]).all()])


def _copies(values: Sequence[Any]) -> list[Any]:
    return [copied(each.detach() if is_tensor(each) else each) for each in values]


def _handed_over(output: Any, strides: Sequence[int] | None, is_kept: bool) -> Any:
    """With the reference's strides, since the caller may take a view."""
    if _is_laid_out(output, strides):
        return copied(output) if is_kept else output
    return output.new_empty_strided(output.shape, strides).copy_(output)


def _is_laid_out(output: Any, strides: Sequence[int] | None) -> bool:
    return strides is None or 0 in strides or arrays.has_strides(output, strides)


def _weak_storage(tensor: Any) -> Any:
    from torch.multiprocessing.reductions import StorageWeakRef

    return StorageWeakRef(tensor.untyped_storage())


class _Graph:
    """A forward pass on copies of the inputs."""

    def __init__(self, call: Call, given: Sequence[Any], needs: Sequence[bool]) -> None:
        self.inputs = _copies(given)
        self._leaves = [each.requires_grad_() for each in compress(self.inputs, needs)]
        self._outputs = list(filter(needs_gradient, listed(call(*self.inputs))))

    def above(self) -> list[Any]:
        """Random, since a norm's gradient is zero for ones."""
        random = torch.Generator().manual_seed(0)
        return [torch.randn(each.shape, generator=random).to(each) for each in self._outputs]

    def backward(self, above: Sequence[Any]) -> Any:
        how = {"retain_graph": True, "materialize_grads": True}
        return torch.autograd.grad(self._outputs, self._leaves, above, **how)


def fit_for_autograd(call: Call, given: Sequence[Any]) -> Call:
    needs, given = list(map(needs_gradient, given)), _varied(given)
    alone = _Graph(call, given, needs)
    expected = _copies(alone.backward(used := alone.above()))
    overwrites_above = not all(map(torch.equal, used, alone.above()))
    pairs = zip(alone.inputs, given, strict=True)
    overwritten = [is_tensor(after) and not torch.equal(after, before) for after, before in pairs]
    try:
        repeats = agree(alone.backward(alone.above()), expected)
    except RuntimeError:
        repeats = False
    # As two layers of a model do: both forward passes come before either backward pass.
    other = _with_others(given, [place for place, each in enumerate(given) if _can_vary(each)])
    first, second = _Graph(call, given, needs), _Graph(call, other, needs)
    found = first.backward(first.above())
    second.backward([-each for each in second.above()])
    if not agree(found, expected):
        raise ValueError("one call overwrites what another has saved, or its gradients")

    def guarded(*inputs: Any) -> Any:
        pairs = zip(inputs, overwritten, strict=True)
        returned = call(*[copied(each) if is_lost else each for each, is_lost in pairs])
        for output in filter(needs_gradient, listed(returned)):
            output.register_hook(_before_backward(overwrites_above, repeats))
        return returned

    return guarded


def _before_backward(overwrites: bool, repeats: bool) -> Call:
    is_spent = False

    def hook(gradient: Any) -> Any:
        nonlocal is_spent
        if torch.is_grad_enabled():
            raise RuntimeError("create_graph is refused: a winner's second derivative is unchecked")
        if is_spent:
            raise RuntimeError("this backward overwrites what it saved, so it runs only once")
        is_spent = not repeats
        # It was checked with a dense one, and `sum()` gives one element that stands for all.
        if overwrites or not gradient.is_contiguous() or gradient.data_ptr() % ALIGNMENT:
            return gradient.clone(memory_format=torch.contiguous_format)
        return None

    return hook


def aligned(call: Call, case: Table) -> Call:
    places = [place for place, spec in enumerate(case["inputs"]) if spec and spec["shape"]]

    def aligned_call(*inputs: Any) -> Any:
        for place in places:
            if arrays.address(inputs[place]) % ALIGNMENT:
                break
        else:
            return call(*inputs)
        returned = call(*[_aligned(each) if n in places else each for n, each in enumerate(inputs)])
        return outputs_of(returned, case, inputs)

    return aligned_call


def _aligned(array: Any) -> Any:
    if not arrays.address(array) % ALIGNMENT:
        return array
    is_weight = torch and isinstance(array, torch.nn.Parameter)
    if is_weight and not array.untyped_storage().resizable():
        # It lies wherever its checkpoint's file had it, and is moved once.
        with torch.inference_mode(False):
            array.data = copied(array.data)
        return array
    return copied(array)
