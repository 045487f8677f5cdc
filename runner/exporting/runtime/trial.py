"""A winner's first calls, on copies of the inputs, which show what its callers must be spared.

The runner gives a winner the same aligned buffers in every call, takes each output before the next
call, and lets a backward pass overwrite what it is given. A model does none of that. So a winner
that keeps a pointer or a weight from one call to the next is refused here, and one that reuses its
output or overwrites its arguments gets copies.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import compress, zip_longest
from typing import Any

import numpy as np

from runner.exporting.runtime import arrays
from runner.exporting.runtime.arrays import ALIGNMENT, copied, is_array, is_tensor, torch
from runner.exporting.runtime.references import Table, needs_gradient, outputs_of, packed
from runner.exporting.runtime.winners import Call
from zoo.cases.nesting import listed

# Far beyond rounding. The runner has checked the digits; this looks for another answer altogether.
_MOST_ERROR = 0.05


def fit(
    winner: Call, reference: Call | None, case: Table, weights: int, given: Sequence[Any]
) -> Call:
    """`reference` is there if it is in PyTorch. The last `weights` of the inputs are a model's."""

    def outputs(inputs: Sequence[Any]) -> list[Any]:
        return listed(outputs_of(winner(*inputs), case, inputs))

    given = _varied(given)
    with torch.no_grad() if torch else nullcontext():
        first = outputs(early := _copies(given))
        kept = _copies(first)
        for each in filter(is_array, early):
            each[...] = np.nan if "float" in arrays.dtype_of(each) else 0
        returned = winner(*(late := _copies(given)))
        second = listed(outputs_of(returned, case, late))
        if not _agree(second, kept):
            raise ValueError("it keeps the buffers of its first call")
        expected = listed(reference(*_copies(given))) if reference else second
        if reference and weights:
            other = [*given[:-weights], *map(_other, given[-weights:])]
            if not _agree(outputs(_copies(other)), listed(reference(*_copies(other))), expected):
                raise ValueError("it does not follow the weights that it is given")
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


def _copies(values: Sequence[Any]) -> list[Any]:
    return [copied(each.detach() if is_tensor(each) else each) for each in values]


def _varied(given: Sequence[Any]) -> list[Any]:
    """A warm-up on zeros would show nothing."""
    is_flat = [
        is_tensor(x) and x.ndim and x.numel() and not x.float().std(correction=0) for x in given
    ]
    return [_other(each) if flat else each for each, flat in zip(given, is_flat, strict=True)]


def _other(tensor: Any) -> Any:
    """Other numbers with the same signs, or positive ones for zeros."""
    if not (tensor.is_floating_point() and tensor.is_contiguous()):
        return tensor
    steps = 1 + torch.arange(tensor.numel(), device=tensor.device).view(tensor.shape) % 7 / 4
    values = tensor.detach().float()
    return (values.where(values != 0, 0.1) * steps).to(tensor.dtype)


def _agree(found: Sequence[Any], expected: Sequence[Any], unlike: Sequence[Any] = ()) -> bool:
    """Whether they differ by little, beside the way from `unlike`, or zero, to the expected."""
    for outputs in zip_longest(found, expected, unlike, fillvalue=0):
        a, b, c = (np.float64(arrays.on_host(x) if is_array(x) else x) for x in outputs)
        if not np.array_equal(np.isnan(a), np.isnan(b)):
            return False
        error, size, apart = (
            np.linalg.norm(np.nan_to_num(x, posinf=0, neginf=0)) for x in (a - b, b, b - c)
        )
        if error > _MOST_ERROR * (apart or size):
            return False
    return True


def aligned(call: Call, case: Table) -> Call:
    places = [n for n, spec in enumerate(case["inputs"]) if spec and "value" not in spec]
    outputs = {each["name"] for each in case["outputs"]}
    in_place = [n for n in places if case["inputs"][n]["name"] in outputs]

    def aligned_call(*inputs: Any) -> Any:
        for place in places:
            if arrays.address(inputs[place]) % ALIGNMENT:
                break
        else:
            return call(*inputs)
        returned = call(*[_aligned(each) if n in places else each for n, each in enumerate(inputs)])
        return outputs_of(returned, case, inputs) if in_place else returned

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


def fit_for_autograd(call: Call, given: Sequence[Any]) -> Call:
    needs = list(map(needs_gradient, given))
    inputs = _copies(given := _varied(given))
    leaves = [each.requires_grad_() for each in compress(inputs, needs)]
    outputs = list(filter(needs_gradient, listed(call(*inputs))))
    # Random, since a norm's gradient is zero for ones.
    random = torch.Generator().manual_seed(0)
    above = [torch.randn(each.shape, generator=random).to(each) for each in outputs]

    def backward(gradients: Sequence[Any]) -> list[Any]:
        found = torch.autograd.grad(outputs, leaves, gradients, True, materialize_grads=True)
        return _copies(found)

    first = backward(used := _copies(above))
    overwrites_above = not all(map(torch.equal, used, above))
    overwritten = [
        is_tensor(a) and not torch.equal(a, b) for a, b in zip(inputs, given, strict=True)
    ]
    try:
        repeats = _agree(backward(_copies(above)), first)
    except RuntimeError:
        repeats = False

    def guarded(*inputs: Any) -> Any:
        returned = call(
            *[copied(a) if is_lost else a for a, is_lost in zip(inputs, overwritten, strict=True)]
        )
        for output in filter(needs_gradient, listed(returned)):
            output.register_hook(_before_backward(overwrites_above, repeats))
        return returned

    return guarded


def _before_backward(overwrites: bool, repeats: bool) -> Call:
    is_spent = False

    def hook(gradient: Any) -> Any:
        nonlocal is_spent
        if torch.is_grad_enabled():
            raise RuntimeError(
                "a winner's second derivative is unchecked, so create_graph is refused"
            )
        if is_spent:
            raise RuntimeError(
                "this winner's backward overwrites what it saved, so it runs only once"
            )
        is_spent = not repeats
        # It was checked with a dense one, and `sum()` gives one element that stands for all.
        if overwrites or not gradient.is_contiguous() or gradient.data_ptr() % ALIGNMENT:
            return gradient.clone(memory_format=torch.contiguous_format)
        return None

    return hook
