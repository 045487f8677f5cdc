"""How far honest rounding moves a reference's outputs, which no fixed tolerance can say."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from itertools import product
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from runner.pytorch.backward import weights_of
from zoo.cases import Signature, passes

_NARROW = (torch.float16, torch.bfloat16)
# The least share by which a number is nudged. It is far beyond float32's own errors.
_LEAST_NUDGE = 1e-5
# An output with fewer elements says too little of its own noise in one pair of runs.
_FEW, _PAIRS_FOR_FEW = 16, 3


def noise_and_truths(
    model: Any, case: Signature, given: Callable[[], Any], solve: Callable[[Any], Any], own: Any
) -> list[list[Any]]:
    """The noise of each output in `own` and, in 16 bits, its true value. It spoils the model.

    They are the range and the mean of the answers when numbers are nudged as by a rounding, one way
    and then the other. A backward pass is often one operation, so what it is given is nudged too.
    """
    moved = {*passes.upstream(case), *case.outputs} if passes.is_backward(case) else set()
    originals = {w: w.data for n, (w, _) in weights_of(model, case.inputs).items() if n in moved}

    def run(change: Callable[[Any], Any], mode: Any = None) -> list[Any]:
        inputs = {n: change(x) if {n, passes.GRAD + n} & moved else x for n, x in given().items()}
        for parameter, original in originals.items():
            parameter.data = change(original)
        # The mode cannot round every kind of tensor, such as a sparse one.
        with suppress(Exception) if mode else nullcontext(), mode or nullcontext():
            return _comparable(solve(inputs))
        return run(change)

    own, answers, is_narrow = _comparable(own), [], passes.is_narrow(case)
    # Two answers to the same inputs differ where a GPU's atomic additions race.
    again = run(lambda each: each) if is_narrow else own
    # In 16 bits, one pair shows too few of a gradient's jumps.
    usual = 2 if is_narrow and moved else 1
    pairs = _PAIRS_FOR_FEW if any(each.numel() < _FEW for each in own) else usual
    for seed, sign in product(range(pairs), (1, -1)):
        torch.manual_seed(seed)
        answers.append(run(partial(_nudged, sign), _Rounding(sign) if is_narrow else None))
    stacks = [torch.stack(each) for each in zip(*answers, *[own] * (not is_narrow), strict=True)]
    noise = [
        torch.fmax(stack.amax(0) - stack.amin(0), (first - second).abs()).nan_to_num(0, 0, 0)
        for stack, first, second in zip(stacks, own, again, strict=True)
    ]
    return [noise, [stack.mean(0) for stack in stacks]] if is_narrow else [noise]


class _Rounding(TorchDispatchMode):  # type: ignore[misc]
    """Each 16-bit result is computed in float32 and rounded once, so no long sum goes astray."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or flex_attention, which compiles itself, would fail from then on."""
        return True

    def __init__(self, sign: int) -> None:
        super().__init__()
        self._sign = sign

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        given, exact = (args, kwargs or {}), None
        dtypes = {getattr(each, "dtype", None) for each in tree_leaves(given)}
        # Bytes may be a workspace that was laid out for 16 bits, as a recurrent layer's is.
        if not getattr(operation, "is_view", True) and torch.uint8 not in dtypes:
            with suppress(RuntimeError):
                wide_args, wide_kwargs = tree_map(partial(self._operand, operation), given)
                exact = operation(*wide_args, **wide_kwargs)
        found = operation(*args, **kwargs or {})
        for each, wide in zip(tree_leaves(found), tree_leaves(exact), strict=False):
            if getattr(each, "dtype", None) in _NARROW and torch.is_tensor(wide):
                nudged = _nudged(self._sign, wide, each.dtype)
                each.copy_(wide.where(wide.to(each.dtype) == wide, nudged))
        return found

    def _operand(self, operation: Any, value: Any) -> Any:
        """Fused attention hides the scores, which any other code rounds."""
        hides = "attention" in str(operation) and getattr(value, "dtype", None) in _NARROW
        return _nudged(self._sign, _wide(value), value.dtype) if hides else _wide(value)


def _comparable(outputs: Any) -> list[Any]:
    tensors = map(torch.as_tensor, outputs.values())
    return [y if y.dtype == torch.float64 else y.float() for y in tensors]


def _wide(value: Any) -> Any:
    """A tensor is copied, as an operation may write to it."""
    if torch.is_tensor(value):
        return value.to(_wide(value.dtype), copy=True)
    return torch.float32 if value in _NARROW else value


def _nudged(sign: int, tensor: Any, dtype: Any = None) -> Any:
    share = sign * max(torch.finfo(dtype or tensor.dtype).eps / 4, _LEAST_NUDGE)
    factor = torch.randn(tensor.shape, device=tensor.device).mul_(share).add_(1)
    return torch.empty_like(tensor).copy_(tensor * factor)
