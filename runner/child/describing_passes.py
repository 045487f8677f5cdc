"""Reads a problem's `PASSES`, and the tensors of its backward pass."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from runner.pytorch.backward import floating, weights_of
from zoo.cases.passes import BACKWARD, GRAD
from zoo.errors import InputError, excerpt

_PASSES = ("forward", BACKWARD)


def checked_passes(stated: Any) -> list[str]:
    if not (stated and isinstance(stated, list | tuple) and all(p in _PASSES for p in stated)):
        wanted = 'a list of "forward", "backward" or both'
        raise InputError(f"PASSES must be {wanted}, and not {excerpt(repr(stated))}")
    return list(stated)


def describe_gradients(
    model: Any, arguments: Mapping[str, Any], outputs: Mapping[str, Any]
) -> dict[str, Any]:
    """`outputs` are those of a forward pass, by their names in its case."""
    if updated := outputs.keys() & arguments.keys():
        raise InputError(f"it updates {min(updated)} in place, so it can have no backward case")
    names = [name for name, each in outputs.items() if floating(each)]
    above = dict(zip([f"d_{n}" for n in names] if names[1:] else ["dy"], names, strict=False))
    if taken := arguments.keys() & {"dy", *above}:
        raise InputError(f"a backward case needs the name {min(taken)}; give that input another")
    floats = [name for name, each in arguments.items() if floating(each) and each.itemsize > 1]
    inputs = [name for name in floats if _takes_a_gradient(model, arguments, name)]
    given, results = _forward(model, arguments, inputs)
    leaves = {GRAD + name: given[name] for name in inputs}
    leaves |= {n: w for n, (w, _) in weights_of(model, arguments).items() if w.requires_grad}
    leaves = {name: each for name, each in leaves.items() if each.numel()}
    if not (live := [each for each in results if each.requires_grad]):
        raise InputError("it has no backward pass, as no output has a gradient")
    ones = list(map(torch.ones_like, live))
    with FlopCounterMode(display=False) as counter:
        found = torch.autograd.grad(live, list(leaves.values()), ones, allow_unused=True)
    gradients = {n: leaves[n] for n, each in zip(leaves, found, strict=True) if each is not None}
    return {
        # An input of shape [] would be a constant of the case.
        "above": {name: _tensor(torch.atleast_1d(outputs[of])) for name, of in above.items()},
        "gradients": {name: _tensor(each) for name, each in gradients.items()},
        "nbytes": sum(each.nbytes for each in gradients.values()),
        "flops": counter.get_total_flops(),
    }


def _forward(model: Any, arguments: Mapping[str, Any], wanted: list[str]) -> tuple[Any, list[Any]]:
    given = {**arguments, **{name: arguments[name].detach().requires_grad_() for name in wanted}}
    with torch.enable_grad():
        return given, floating(model(*given.values()))


def _takes_a_gradient(model: Any, arguments: Mapping[str, Any], name: str) -> bool:
    """A loss's class weights, for one, do not."""
    try:
        _forward(model, arguments, [name])
    except RuntimeError as error:
        if "not differentiable with respect to" in str(error):
            return False
        raise
    return True


def _tensor(tensor: Any) -> dict[str, Any]:
    return {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.shape)}
