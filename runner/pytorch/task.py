"""A GPU MODE task's code, whose functions take one nested `data`, as functions of a case's tensors.

A case's attrs say how its tensors are nested, in Python: `data` may be `(x, {'bias': bias}, out)`
and `returns` may be `out`. An output that `data` names is passed in. `Cache(keys=keys, length=3)`
is an object of one of the task's classes, with those attributes.
"""

import ast
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from runner.pytorch import problem as problems
from runner.pytorch import problem_file
from zoo.cases import Signature
from zoo.cases.dtypes import SMALL_FLOATS
from zoo.cases.nesting import listed
from zoo.cases.task_data import DATA, RETURNS, identifier, parse_nesting
from zoo.errors import InputError

_FUNCTIONS = ("generate_input", "ref_kernel", "check_implementation")
_SEEDS = 2**12


class Task:
    # The folder and the modules of the last one in this process, whose names the next one needs.
    _latest: tuple[str, list[str]] | None = None

    @staticmethod
    @lru_cache(maxsize=1)
    def at(path: Path) -> "Task":
        return Task(path)

    def __init__(self, path: Path) -> None:
        """Its files become modules under their own names, which is how submissions import them."""
        if Task._latest:
            sys.path.remove(Task._latest[0])
            for name in Task._latest[1]:
                sys.modules.pop(name, None)
        names = [file.stem for file in path.parent.glob("*.py")]
        Task._latest = str(path.parent), names
        sys.path.insert(0, str(path.parent))
        # A cached .pyc misses an edit made within the same second.
        sys.dont_write_bytecode = True
        importlib.invalidate_caches()
        self.module = importlib.import_module(path.stem)
        if missing := [name for name in _FUNCTIONS if not hasattr(self.module, name)]:
            raise InputError(f"its {path.name} defines no {missing[0]}")
        modules = [sys.modules[name] for name in names if name in sys.modules]
        found = (each for module in modules for each in vars(module).values())
        self._classes = {c.__name__: c for c in found if type(c) is type and c.__module__ in names}

    def generate(self, params: Mapping[str, Any], seed: int) -> Any:
        """Another seed than the case's own gives other numbers of the same kind.

        A task may compute with its seed, as by adding it to the data. So the one that it gets stays
        small, and PyTorch's generators are shifted by the whole difference.
        """
        generate, own = self.module.generate_input, params.get("seed", 0)
        if seed != own and ("seed" in params or "seed" in inspect.signature(generate).parameters):
            params = {**params, "seed": own + 1 + seed % _SEEDS}
        problem_file.seed(seed)
        with problems.shifting_seeds(seed, own):
            return generate(**params)

    def flatten(self, data: Any) -> tuple[str, dict[str, Any]]:
        """Its nesting, and its tensors under the names that `ref_kernel` gives them."""
        tensors: dict[str, Any] = {}
        names = self._unpacked_as()
        if type(data) is tuple and len(data) == len(names):
            parts = [self.nest(*each, tensors) for each in zip(data, names, strict=True)]
            return ast.unparse(ast.Tuple(parts)), tensors
        return ast.unparse(self.nest(data, "data", tensors)), tensors

    def _unpacked_as(self) -> list[str]:
        for function in ast.parse(Path(str(self.module.__file__)).read_bytes()).body:
            if isinstance(function, ast.FunctionDef) and function.name == "ref_kernel":
                for node in ast.walk(function):
                    match node:
                        case ast.Assign([ast.Tuple(parts)], ast.Name()):
                            return [ast.unparse(part).strip("_") or "data" for part in parts]
        return []

    def nest(self, value: Any, name: str, tensors: dict[str, Any]) -> ast.expr:
        """Adds the value's tensors to `tensors`."""

        def part(key: Any, item: Any) -> ast.expr:
            return self.nest(item, f"{name}_{key}", tensors)

        if torch.is_tensor(value):
            name = identifier(name, [*tensors, *self._classes, "torch"])
            tensors[name] = _as_held(value)
            text = name if tensors[name] is value else f"{name}.view({value.dtype})"
            return ast.parse(text, mode="eval").body
        if isinstance(value, torch.dtype):
            return ast.parse(str(value), mode="eval").body
        if value is None or type(value) in (bool, int, float, str):
            return ast.Constant(value)
        if type(value) in (tuple, list, torch.Size) or _is_torch_result(value):
            parts = [part(*each) for each in enumerate(value)]
            return ast.List(parts) if type(value) is list else ast.Tuple(parts)
        if type(value) is dict:
            return ast.Dict([part("key", k) for k in value], [part(*e) for e in value.items()])
        if type(value) in self._classes.values() and hasattr(value, "__dict__"):
            fields = [ast.keyword(key, part(key, item)) for key, item in _state(value).items()]
            return ast.Call(ast.Name(type(value).__name__), [], fields)
        raise InputError(f"{name} is a {type(value).__name__}, which a case cannot hold")

    def builder(self, nesting: str) -> Callable[[Mapping[str, Any]], Any]:
        """From tensors by name to new containers, since a call may change those."""
        code = compile(parse_nesting(nesting, problem_file.DTYPES), "<attrs>", "eval")
        known = {name: partial(_instance, each) for name, each in self._classes.items()}
        known |= {"__builtins__": {}, "torch": SimpleNamespace(**problem_file.DTYPES)}  # type: ignore[dict-item]
        return partial(eval, code, known)

    def flat(self, function: Any, case: Signature, *, converts: bool) -> Callable[..., Any]:
        """As a function of the inputs and the outputs' buffers, which returns the outputs."""
        names, build = [*case.inputs, *case.outputs], self.builder(case.attrs.get(DATA, ""))
        dtypes = [problem_file.DTYPES[tensor.dtype_name] for tensor in case.outputs.values()]

        def convert(value: Any, dtype: Any) -> Any:
            if type(value) is not torch.Tensor or value.dtype == dtype:
                return value
            value = _as_held(value)
            return value.to(dtype) if converts and torch.can_cast(value.dtype, dtype) else value

        def call(*tensors: Any) -> Any:
            values = listed(returned := function(build(dict(zip(names, tensors, strict=True)))))
            return list(map(convert, values, dtypes)) if len(values) == len(dtypes) else returned

        return call

    def fault(self, attrs: Mapping[str, Any], given: Any, outputs: Mapping[str, Any]) -> str:
        """What the task's own checker finds wrong. It may write to what is `given` for `data`."""
        data, output = self.builder(attrs[DATA])(given), self.builder(attrs[RETURNS])
        try:
            verdict = self.module.check_implementation(data, output(outputs))
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # The outputs may hold a wild index.
            return f"check_implementation raised {type(error).__name__}: {error}"
        # Early tasks return only the message.
        if verdict is None or isinstance(verdict, str | list):
            return str(verdict or "")
        is_right, message = verdict if isinstance(verdict, tuple) else (verdict, "")
        return "" if is_right else str(message or "check_implementation refuses it")


def _as_held(tensor: Any) -> Any:
    """A type that case files lack, such as packed fp4, travels as bytes."""
    is_known = str(tensor.dtype).removeprefix("torch.") in SMALL_FLOATS
    is_exotic = tensor.is_floating_point() and tensor.itemsize == 1 and not is_known
    return tensor.view(torch.uint8) if is_exotic else tensor


def _is_torch_result(value: Any) -> bool:
    return type(value).__module__ == "torch.return_types"


def _state(value: Any) -> dict[str, Any]:
    if not isinstance(value, torch.nn.Module):
        return dict(vars(value))
    usual = vars(torch.nn.Module())
    own = {name: item for name, item in vars(value).items() if name not in usual}
    return {**own, **value._parameters, **value._buffers, **value._modules}


def _instance(kind: type, /, **state: Any) -> Any:
    made: Any = object.__new__(kind)
    if isinstance(made, torch.nn.Module):
        torch.nn.Module.__init__(made)
        made._buffers.update({n: state.pop(n) for n in list(state) if torch.is_tensor(state[n])})
    vars(made).update(state)
    return made
