"""Reads a problem's shapes and operation counts on PyTorch's `meta` device, which holds no data."""

import ast
import copy
import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from runner.pytorch import problem as problems
from zoo.cases.nesting import listed
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem

# A smoke case is shrunk to this, if it can be.
_SMOKE_BYTES, _SMOKE_FLOPS = 2**21, 2e8
# Up to this, it is also run on the CPU.
_TRIAL_BYTES, _TRIAL_FLOPS = 2**27, 2e10
# Smaller constants are axes, strides and filter sizes.
_SMALLEST_HALVED = 8
# With rounding errors over this share of the output's size, no tolerance can follow that size.
_NOISY = 2e-5


@dataclass(frozen=True)
class Description:
    # Name to shape and dtype. An input that is a Python number has its value too.
    inputs: dict[str, dict[str, Any]]
    outputs: dict[str, dict[str, Any]]
    weight_bytes: int
    # Of the tensors and the weights, each counted once.
    nbytes: int
    flops: int

    @property
    def smoke_excess(self) -> float:
        return max(self.nbytes / _SMOKE_BYTES, self.flops / _SMOKE_FLOPS)


class _RandomnessWatch(TorchDispatchMode):  # type: ignore[misc]
    operation = ""

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.overloadpacket.__name__
        # Attention and RNNs bear the tag for their dropout, which is zero or is seen by itself.
        if torch.Tag.nondeterministic_seeded in function.tags and "attention" not in name:
            self.operation = self.operation or name
        return function(*args, **kwargs or {})


def describe_model(file: str) -> dict[str, Any]:
    """For a KernelBench problem: the published case, a smoke case, and the `[torch]` table."""
    problems.set_up()
    path, problem = Path(file), TorchProblem(is_model=True)
    with _RandomnessWatch() as watch:
        published = _describe(path, problem, {}, watch)
    if watch.operation:
        problem = replace(problem, turns_dropout_off=True)
        with _RandomnessWatch() as watch:
            published = _describe(path, problem, {}, watch)
        if watch.operation:
            raise InputError(f"its output is random, since forward calls {watch.operation}")
    constants, smoke = _shrink(path, problem, published)
    is_small = smoke.nbytes <= _TRIAL_BYTES and smoke.flops <= _TRIAL_FLOPS
    scalars = [
        n for n, each in published.inputs.items() if not each["shape"] and "value" not in each
    ]
    return {
        "published": vars(published),
        "smoke": vars(smoke),
        "constants": constants,
        "is_noisy": is_small and _is_noisy(path, problem, constants),
        "torch": vars(problem)
        | {"has_weights": published.weight_bytes > 0, "scalar_tensors": scalars},
        "summary": _summary(path),
    }


def describe_function(file: str, inputs: list[Mapping[str, Any]]) -> dict[str, Any]:
    """For each case of a definition: its operations, and the inputs that it updates."""
    problems.set_up()
    return {"cases": [_describe_call(Path(file), each) for each in inputs]}


def _describe_call(path: Path, inputs: Mapping[str, Any]) -> dict[str, Any]:
    module = problems.load_problem(path)
    function = problems.reference_of(module, TorchProblem(), "meta")
    parameters = list(inspect.signature(function).parameters)
    if set(parameters) == set(inputs) and parameters != list(inputs):
        orders = f"({', '.join(parameters)}), but its inputs are ({', '.join(inputs)})"
        raise InputError(f"its run takes {orders}, and solutions get them by position")
    arguments = {
        name: each["value"]
        if "value" in each
        else torch.empty(each["shape"], dtype=getattr(torch, each["dtype"]), device="meta")
        for name, each in inputs.items()
    }
    try:
        with FlopCounterMode(display=False) as counter, torch.device("meta"):
            problems.with_autograd_if_needed(lambda: function(*arguments.values()))
    except Exception:  # Code that looks at its data cannot run there.
        return {"flops": 0, "in_place": [], "is_dense": False}
    # An integer tensor is likely to hold indices or lengths.
    is_dense = all(_is_float(each) for each in arguments.values() if torch.is_tensor(each))
    return {
        "flops": counter.get_total_flops(),
        "in_place": _updated(arguments),
        "is_dense": is_dense,
    }


def _updated(arguments: Mapping[str, Any]) -> list[str]:
    return [
        n for n, each in arguments.items() if torch.is_tensor(each) and each.ndim and each._version
    ]


def _describe(
    path: Path, problem: TorchProblem, constants: Mapping[str, Any], watch: Any = None
) -> Description:
    with torch.device("meta"):
        module = problems.load_problem(path, constants)
        model = problems.reference_of(module, problem, "meta", in_eval=True)
        if not hasattr(module, "get_inputs"):
            raise InputError("defines no get_inputs")
        with problems.WithoutCuda("meta"):
            given = [
                each.clone() if torch.is_tensor(each) else each for each in module.get_inputs()
            ]
        arguments = dict(zip(_parameter_names(model), given, strict=False))
        if watch:
            watch.operation = ""
        with FlopCounterMode(display=False) as counter:
            result, _ = problems.with_autograd_if_needed(lambda: model(*given))
    returned = listed(result)
    names = ["output"] if len(returned) == 1 else [f"output_{n}" for n in range(len(returned))]
    if isinstance(result, dict) and len(result) == len(returned):
        names = [
            key if str(key).isidentifier() else n for key, n in zip(result, names, strict=True)
        ]
    outputs = {n + "_" * (n in arguments): t for n, t in zip(names, returned, strict=True)}
    tensors = [each for each in [*given, *returned] if torch.is_tensor(each)]
    if any(tensor.numel() == 0 for tensor in tensors) and constants:
        raise InputError("a tensor is empty")
    outputs |= {name: arguments[name] for name in _updated(arguments)}
    weight_bytes = sum(t.nbytes for t in [*model.parameters(), *model.buffers()])
    return Description(
        inputs={name: _described(name, each) for name, each in arguments.items()},
        outputs={name: _described(name, each) for name, each in outputs.items()},
        weight_bytes=weight_bytes,
        nbytes=weight_bytes + sum(tensor.nbytes for tensor in tensors),
        flops=counter.get_total_flops(),
    )


def _parameter_names(model: Any) -> Iterator[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    yield from (each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    yield from (f"input_{number}" for number in range(1000))


def _described(name: str, value: Any) -> dict[str, Any]:
    if torch.is_tensor(value):
        return {"dtype": str(value.dtype).removeprefix("torch."), "shape": list(value.shape)}
    dtypes = {bool: "bool", int: "int64", float: "float64"}
    if type(value) not in dtypes:
        raise InputError(f"{name} is a {type(value).__name__}, and not a tensor or a number")
    return {"dtype": dtypes[type(value)], "shape": [], "value": value}


def _shrink(
    path: Path, problem: TorchProblem, published: Description
) -> tuple[dict[str, Any], Description]:
    """Halve the file's largest constant, again and again, as long as the problem still runs."""
    original = {name: v for name, v in problems.constants_of(path).items() if any(_sizes(v))}
    constants, best = original, published
    while best.smoke_excess > 1:
        for trial in _halvings(constants):
            with suppress(Exception):
                smaller = _describe(path, problem, trial)
                if smaller.nbytes < best.nbytes or smaller.flops < best.flops:
                    constants, best = trial, smaller
                    break
        else:
            break
    return {name: value for name, value in constants.items() if value != original[name]}, best


def _halvings(constants: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Equal sizes often must stay equal, so they are first halved together.

    A number of groups counts fourfold: with one channel in each, group norm would give only zeros.
    """
    weights = {name: 4 if "group" in name.lower() else 1 for name in constants}
    sizes = {name: [weights[name] * size for size in _sizes(v)] for name, v in constants.items()}
    for size in sorted({size for own in sizes.values() for size in own}, reverse=True):
        holders = [name for name in constants if size in sizes[name]]
        for chosen in [holders, *([name] for name in holders if holders[1:])]:
            yield {
                name: _halved(value, size // weights[name]) if name in chosen else value
                for name, value in constants.items()
            }


def _sizes(value: Any) -> list[int]:
    items = value if isinstance(value, tuple | list) else [value]
    return [item for item in items if type(item) is int and item >= _SMALLEST_HALVED]


def _halved(value: Any, size: int) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_halved(item, size) for item in value)
    return value // 2 if type(value) is int and value == size else value


def _is_noisy(path: Path, problem: TorchProblem, constants: Mapping[str, Any]) -> bool:
    """Whether its output is mostly rounding error, as a sum that cancels is. It must repeat too."""
    module = problems.load_problem(path, constants)
    model = problems.reference_of(module, problem, "cpu", in_eval=True)
    with problems.WithoutCuda("cpu"):
        inputs = module.get_inputs()

    def call(function: Any, widens: bool = False) -> list[Any]:
        copies = [
            each.double() if widens and _is_float(each) else copy.deepcopy(each) for each in inputs
        ]
        result, _ = problems.with_autograd_if_needed(lambda: function(*copies))
        return [torch.as_tensor(each) for each in listed(result)]

    first = call(model)
    if not all(a.allclose(b, equal_nan=True) for a, b in zip(first, call(model), strict=True)):
        raise InputError("its output changes from call to call, as the model keeps a state")
    try:
        exact = call(model.double(), widens=True)
    except RuntimeError:
        return False
    return any(
        (rounded - wide).abs().sub(_NOISY * wide.abs()).nan_to_num().max()
        > _NOISY * min(1, math.sqrt(wide.nan_to_num().square().mean()))
        for rounded, wide in zip(first, exact, strict=True)
        if rounded.dtype == torch.float32
    )


def _is_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.is_floating_point())


def _summary(path: Path) -> str:
    """The first paragraph of what the file says of its model."""
    classes = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef)]
    text = next((ast.get_docstring(node) for node in classes if node.name == "Model"), None)
    return " ".join((text or "").partition("\n\n")[0].split())
