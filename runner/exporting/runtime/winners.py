"""From a winner's file, in whichever form it is written, to a function of the kernel's inputs."""

import inspect
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

from runner.exporting.runtime import arrays, native
from runner.exporting.runtime.arrays import torch
from runner.exporting.runtime.references import (
    ModelReference,
    Table,
    tensor_of,
    with_weights,
)
from zoo.cases.dtypes import dtype_named
from zoo.cases.nesting import listed
from zoo.problems.loading import load_module

if torch:
    from runner.pytorch.autograd_functions import further_arguments, sole_function
    from runner.pytorch.problem_file import MODULE, keywords

Call = Callable[..., Any]


def load(
    folder: Path, winner: Table, case: Table, kernel: Table, reference: Any, like: Any
) -> Call:
    """`like` is one of the arrays that it will be given."""
    gpu = arrays.gpu_of(like)
    if "unit" in winner:
        return _on_gpu(_writing(native.load(folder, winner, gpu), case), like, for_both=False)
    with arrays.on_gpu_of(like, for_both=False) if gpu is not None else nullcontext():
        module = _module(folder / winner["file"], reference)
        if hasattr(module, "prepare") and not (
            kernel["form"] != "numpy" and hasattr(module, "ModelNew")
        ):
            return _on_gpu(_prepared(module, case, winner["tunables"]), like, for_both=True)
        call = _in_pytorch(module, case, kernel, reference, arrays.as_tensor(like).device)
    if arrays.is_tensor(like):
        return _on_gpu(call, like, for_both=False)

    def converting(*inputs: Any) -> Any:
        with torch.no_grad():
            returned = listed(call(*map(arrays.as_tensor, inputs)))
        return [arrays.as_plain(each) for each in returned]

    return _on_gpu(converting, like, for_both=True)


_loaded = cache(load_module)


def _module(path: Path, reference: Any) -> ModuleType:
    """A model's solution is loaded for each case, as it may keep the case's dtype in a constant."""
    if not isinstance(reference, ModelReference):
        return _loaded(path)
    # KernelBench's solutions count on the problem's names, and kernelbench.com's import them.
    source = reference.source_of({"attrs": {}})
    names = {name: value for name, value in vars(source).items() if not name.startswith("__")}
    theirs = sys.modules.get("reference")
    sys.modules["reference"] = source
    try:
        return load_module(path, names if b"ModelNew" in path.read_bytes() else {})
    finally:
        del sys.modules["reference"]
        sys.modules.update({"reference": theirs} if theirs else {})


def _in_pytorch(
    module: ModuleType, case: Table, kernel: Table, reference: Any, device: Any
) -> Call:
    entries = {n: vars(module).get(n) for n in ("ModelNew", "optimize", "run", "Model")}
    name = next((n for n, own in entries.items() if own and own.__module__ != MODULE), "")
    count = len(case["inputs"]) - len(weights := kernel["weights"])
    if not name:
        return _applying(sole_function(module), case, reference.for_case(case, device), weights)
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
    attrs = keywords(like, case["attrs"], count)
    if isinstance(function, torch.nn.Module):
        function.requires_grad_(False)
    if weights and name != "run":
        own = list(like.state_dict())
        prefix = "_orig_mod." * hasattr(function, "_orig_mod")
        names = [prefix + each for each in (weights if set(weights) == set(own) else own)]
        return lambda *given: with_weights(
            function, dict(zip(names, given[count:], strict=True)), given[:count]
        )
    function = partial(function, **attrs) if attrs else function
    if name != "run" or _takes(function, count):
        return function
    return _writing(lambda inputs, outputs: function(*{**inputs, **outputs}.values()), case)


def _applying(function: Any, case: Table, model: Any, weights: Sequence[str]) -> Call:
    """An autograd.Function takes the inputs and the parameters, but a model's buffers by name."""
    count = len(case["inputs"]) - len(weights)
    parameters = dict(model.named_parameters()) if weights else {}
    state = dict(model.state_dict(keep_vars=True)) if weights else {}
    further = further_arguments(function, count, model, case["attrs"])
    if len(parameters) == len(weights):
        return (lambda *given: function.apply(*given, *further)) if further else function.apply
    places = {id(tensor): count + number for number, tensor in enumerate(state.values())}
    rest = [*parameters.values(), *further]
    return lambda *given: function.apply(
        *given[:count], *[given[places[id(each)]] if id(each) in places else each for each in rest]
    )


def _takes(function: Call, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _writing(run: native.Run, case: Table) -> Call:
    """For code that writes into the outputs that it is given."""
    names = [spec and spec["name"] for spec in case["inputs"]]
    first = next(i for i, spec in enumerate(case["inputs"]) if spec and "value" not in spec)

    def call(*given: Any) -> list[Any]:
        inputs = {name: each for name, each in zip(names, given, strict=True) if name}
        outputs = {
            each["name"]: inputs[each["name"]]
            if each["name"] in inputs
            else arrays.empty(each["shape"], each["dtype"], given[first])
            for each in case["outputs"]
        }
        run(inputs, outputs)
        return list(outputs.values())

    return call


def _prepared(module: ModuleType, case: Table, tuned: Table) -> Call:
    declared = getattr(module, "TUNABLES", {})

    class Tunables(dict[str, Any]):
        def __missing__(self, name: str) -> Any:
            return next(iter(declared[name]))

    specs = [each for each in case["inputs"] if each]
    inputs = {s["name"]: tensor_of(s["dtype"], s["shape"], s.get("strides")) for s in specs}
    outputs = {s["name"]: tensor_of(s["dtype"], s["shape"]) for s in case["outputs"]}
    scalars = {s["name"]: dtype_named(s["dtype"]).type(s["value"]) for s in specs if "value" in s}
    written = [name for name in outputs if name not in inputs]
    signature = SimpleNamespace(inputs=inputs, outputs=outputs, attrs=case["attrs"])
    signature.tunables, signature.in_place = Tunables(tuned), [n for n in inputs if n in outputs]
    # What `prepare` has allocated serves one call at a time.
    run, lock = module.prepare(signature), threading.Lock()
    returns: list[bool] = []

    def plainly(given: Table, wanted: Table) -> None:
        plain = {n: scalars[n] if n in scalars else arrays.as_plain(a) for n, a in given.items()}
        targets = {name: arrays.as_plain(array) for name, array in wanted.items()}
        with lock:
            if not returns:
                returns.append(_leaves_untouched(run, plain, targets, written))
            returned = run(plain, targets)
            for name, value in zip(written, listed(returned, written), strict=False):
                if returns[0]:
                    targets[name][...] = (
                        arrays.as_plain(value) if arrays.is_tensor(value) else value
                    )

    return _writing(plainly, case)


def _leaves_untouched(run: native.Run, inputs: Table, outputs: Table, names: Sequence[str]) -> bool:
    """Whether it returns its outputs. Code that writes them may return anything."""
    marks = [outputs[name].reshape(-1).view("u1") for name in names]
    for each in marks:
        each.fill(0xA5)
    returned = run(inputs, outputs)
    return returned is not None and all((each == 0xA5).all() for each in marks)


def _on_gpu(call: Call, like: Any, *, for_both: bool) -> Call:
    if arrays.gpu_of(like) is None:
        return call
    is_tensor, gpu = arrays.is_tensor(like), arrays.gpu_of(like)

    def on_gpu(*inputs: Any) -> Any:
        if is_tensor and not for_both and torch.cuda.current_device() == gpu:
            return call(*inputs)
        with arrays.on_gpu_of(next(filter(arrays.is_array, inputs)), for_both=for_both):
            return call(*inputs)

    return on_gpu
