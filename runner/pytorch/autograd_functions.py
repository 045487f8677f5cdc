"""A file whose solution is one `torch.autograd.Function`. Exported packages have a copy."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch

from runner.reasons import CaseFailure, Reason


def sole_function(module: ModuleType) -> Any:
    """The file's one autograd.Function, which may be an imported one if it defines none."""
    kinds = {each for each in vars(module).values() if isinstance(each, type)}
    found = [k for k in kinds - {torch.autograd.Function} if issubclass(k, torch.autograd.Function)]
    found = [each for each in found if each.__module__ == module.__name__] or found
    return found[0] if len(found) == 1 else None


def further_arguments(
    function: Any, inputs: int, reference: Any, attrs: Mapping[str, Any]
) -> list[Any]:
    """Those that follow the inputs and the model's parameters.

    They are the attrs, or the model's attributes, that have their names.
    """
    weights = len([*reference.parameters()]) if isinstance(reference, torch.nn.Module) else 0
    has_context = function.setup_context is torch.autograd.Function.setup_context
    count, signature = has_context + inputs + weights, inspect.signature(function.forward)
    known = {**vars(reference), **dict(getattr(reference, "named_buffers", dict)()), **attrs}
    rest = [*signature.parameters.values()][count:]
    while rest and rest[-1].name not in known:
        rest.pop()
    try:
        signature.bind(*range(count), **{each.name: 0 for each in rest if each.name in known})
    except TypeError as error:
        detail = f"{function.__name__} must take the inputs, then {weights} weights: {error}"
        raise CaseFailure(Reason.BUILD, detail) from None
    return [known.get(each.name, each.default) for each in rest]
