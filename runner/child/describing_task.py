"""Reads the shapes of a GPU MODE task's cases, on PyTorch's `meta` device where that can be."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from runner.pytorch import problem as problems
from runner.pytorch.fake_cuda import cuda_as
from runner.pytorch.task import Task
from zoo.cases.nesting import listed
from zoo.cases.task_data import DATA, RETURNS, identifier
from zoo.errors import InputError


def suits_a_trial(nbytes: int, flops: int) -> bool:
    """Whether the import also runs a case of this size on the CPU."""
    return nbytes <= 2**27 and flops <= 2e10


class _Run(NamedTuple):
    # What a case's entry needs, as JSON.
    form: dict[str, Any]
    nbytes: int
    flops: int
    outputs: dict[str, Any]


class _Watch(TorchDispatchMode):  # type: ignore[misc]
    """Notes the memory that is left blank or is written. Where `meta` lacks a value, that is 1."""

    def __init__(self) -> None:
        super().__init__()
        self.blank: set[Any] = set()
        self.written: set[Any] = set()
        self.has_guessed = False

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, function.overloadpacket.__name__
        if function._schema.is_mutable and torch.Tag.inplace_view not in function.tags:
            self.written |= set(map(_memory, listed(kwargs.get("out", args[:1]))))
        if name == "geqrf" and (a := args[0]).is_meta:
            # PyTorch has no rule for its shapes, and to run it takes seconds and gigabytes.
            return a.new_empty(a.shape), a.new_empty((*a.shape[:-2], min(a.shape[-2:])))
        try:
            result = function(*args, **kwargs)
        except RuntimeError:
            if not any(getattr(each, "is_meta", False) for each in args):
                raise
            self.has_guessed = True
            args, kwargs = tree_map_only(torch.Tensor, _ones, (args, kwargs))
            result = tree_map_only(torch.Tensor, lambda t: t.to("meta"), function(*args, **kwargs))
        if "empty" in name:
            self.blank.add(_memory(result))
        return result


def _memory(tensor: Any) -> Any:
    return tensor.untyped_storage()


def _ones(tensor: Any) -> Any:
    if not tensor.is_meta:
        return tensor
    return torch.ones((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)


def describe_task(file: str, cases: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """`cases` are the arguments of `generate_input`."""
    problems.set_up()
    with cuda_as("cpu"):
        task = Task(Path(file))
    runs, warning = [_sketch(task, case) for case in cases], ""
    case, least = min(zip(cases, runs, strict=True), key=lambda each: each[1].nbytes)
    if suits_a_trial(least.nbytes, least.flops):
        try:
            real, other = (_run(task, case, "cpu", shift=shift) for shift in (0, 1))
        except Exception as error:
            why = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            warning = f"its reference does not run on the CPU, so it may need a GPU: {why}"
        else:
            if real.form != other.form:
                raise InputError("the sizes or plain numbers in its data change with the seed")
            if fault := _fault(task, case, real, real.outputs):
                warning = f"its own checker refuses its reference's answer: {fault[:200]}"
            # A reference's float64 may be there for accuracy alone, and solutions need not pay.
            narrow = {name: _narrowed(tensor) for name, tensor in real.outputs.items()}
            is_wide = any(tensor.dtype == torch.float64 for tensor in real.outputs.values())
            is_given = any(each["dtype"] == "float64" for each in real.form["inputs"].values())
            narrows = is_wide and not is_given and not _fault(task, case, real, narrow)
            if narrows or real.form != least.form:
                how = _sketch if real.form == least.form else _run
                runs = [how(task, case, narrows=narrows) for case in cases]
    described = [run.form | {"nbytes": run.nbytes, "flops": run.flops} for run in runs]
    return {"cases": described, "warning": warning}


def _fault(task: Task, case: Mapping[str, Any], run: _Run, outputs: Mapping[str, Any]) -> str:
    with cuda_as("cpu"):
        _, given = task.flatten(task.generate(case, case.get("seed", 0)))
        return task.fault(run.form["attrs"], given, outputs)


def _narrowed(tensor: Any) -> Any:
    return tensor.float() if tensor.dtype == torch.float64 else tensor


def _sketch(task: Task, case: Mapping[str, Any], *, narrows: bool = False) -> _Run:
    numpy, tolist = torch.Tensor.numpy, torch.Tensor.tolist
    values: Any = {"numpy": lambda t: numpy(_ones(t)), "tolist": lambda t: tolist(_ones(t))}
    with suppress(Exception), torch.device("meta"), patch.multiple(torch.Tensor, **values):
        return _run(task, case, "meta", narrows=narrows)
    return _run(task, case, narrows=narrows)


def _run(
    task: Task, case: Mapping[str, Any], device: str = "cpu", shift: int = 0, narrows: bool = False
) -> _Run:
    with cuda_as(device), _Watch() as watch:
        nesting, inputs = task.flatten(data := task.generate(case, case.get("seed", 0) + shift))
        blank, watch.written, watch.has_guessed = watch.blank - watch.written, set(), False
        with FlopCounterMode(display=False) as counter:
            result, _ = problems.with_autograd_if_needed(lambda: task.module.ref_kernel(data))
    if not all(map(torch.is_tensor, returned := listed(result))):
        raise InputError("its ref_kernel returns more than tensors")
    outputs: dict[str, Any] = {}
    names: dict[str, str] = {}
    returns = task.nest(result, "output", outputs)
    buffers = {n: t for n, t in inputs.items() if _memory(t) in blank and t.is_contiguous()}
    for name, tensor in list(outputs.items()):
        form = _form(held := _narrowed(tensor) if narrows else tensor)
        # The buffer that is passed in for an output is that output.
        own = [n for n, t in buffers.items() if _memory(t) is _memory(tensor) or not returned[1:]]
        own = [n for n in own if n in inputs and _form(inputs[n]) == form]
        names[name] = own[0] if own else identifier(name, [*inputs, *names.values()])
        inputs.pop(names[name], None)
        outputs[name] = held
    for node in ast.walk(returns):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    outputs = {names[name]: tensor for name, tensor in outputs.items()}
    entry: dict[str, Any] = {
        "attrs": {DATA: nesting, RETURNS: ast.unparse(returns)},
        "inputs": {name: _form(tensor) for name, tensor in inputs.items()},
        "outputs": {name: _form(tensor) for name, tensor in outputs.items()},
        "blank": [name for name, tensor in inputs.items() if _memory(tensor) in blank],
        "written": [name for name, tensor in inputs.items() if _memory(tensor) in watch.written],
    }
    used = [t for name, t in (inputs | outputs).items() if name not in entry["blank"]]
    nbytes = sum({_memory(tensor): tensor.nbytes for tensor in used}.values())
    flops = 0 if watch.has_guessed else counter.get_total_flops()
    return _Run(entry, nbytes, flops, outputs)


def _form(tensor: Any) -> dict[str, Any]:
    return {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.shape)}
