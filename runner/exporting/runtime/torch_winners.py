"""Winners in the forms that PyTorch's users write: a model, `optimize`, `run` or a Function."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch

from runner.exporting.runtime.cases import Table
from runner.exporting.runtime.torch_references import ModelReference, with_weights
from runner.pytorch.autograd_functions import further_arguments, sole_function
from runner.pytorch.problem_file import MODULE, keywords
from zoo.problems.loading import load_module


def beside_problem(path: Path, reference: ModelReference) -> ModuleType:
    """KernelBench's solutions count on the problem's names, and kernelbench.com's import them.

    It is loaded for each case, as it may keep the case's dtype in a constant.
    """
    source = reference.source_of({"attrs": {}})
    names = {name: value for name, value in vars(source).items() if not name.startswith("__")}
    theirs = sys.modules.get("reference")
    sys.modules["reference"] = source
    try:
        return load_module(path, names if b"ModelNew" in path.read_bytes() else {})
    finally:
        del sys.modules["reference"]
        sys.modules.update({"reference": theirs} if theirs else {})


def function_of(
    module: ModuleType, case: Table, kernel: Table, reference: Any, device: Any
) -> tuple[Callable[..., Any], bool]:
    """Of the inputs and then the weights; and whether it takes the outputs too."""
    entries = {name: vars(module).get(name) for name in ("ModelNew", "optimize", "run", "Model")}
    name = next((n for n, own in entries.items() if own and own.__module__ != MODULE), "")
    count = len(case["inputs"]) - len(weights := kernel["weights"])
    if not name:
        function, model = sole_function(module), reference.for_case(case, device)
        further = further_arguments(function, count, model, case["attrs"])
        return (lambda *given: function.apply(*given, *further)), False
    function = like = getattr(module, name)
    if name == "optimize":
        like = reference.for_case(case, device)
        # The baseline `compiled` would otherwise discard all that this process has compiled.
        with patch("torch.compiler.reset"):
            function = function(like)
    elif name != "run" and isinstance(reference, ModelReference):
        function = like = reference.build(reference.source_of(case), function).to(device)
    elif name != "run":
        function = like = function(*getattr(module, "get_init_inputs", list)()).to(device)
    if isinstance(function, torch.nn.Module):
        function.requires_grad_(False)
    if weights and name != "run":
        has_names = like.state_dict().keys() >= {*weights}
        own = weights if has_names else [each for each, _ in like.named_parameters()]
        names = ["_orig_mod." * hasattr(function, "_orig_mod") + each for each in own]

        def call(*given: Any) -> Any:
            held = dict(zip(names, given[count:], strict=True))
            return with_weights(function, held, given[:count])

        return call, False
    if attrs := keywords(like, case["attrs"], count):
        function = partial(function, **attrs)
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return function, name == "run"
    return function, False
