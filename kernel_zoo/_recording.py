"""One call of a module, written down as plain PyTorch code.

The call runs on real tensors, and each operation becomes a line. A size or a dtype that the module
asks for is a Symbol, which carries its expression into the code. Where Python needs its value, as
in a branch, the code gets an assertion, so it refuses the inputs for which it would be wrong.
"""

import ast
import inspect
import keyword
import math
import operator
import re
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from kernel_zoo import _modules
from kernel_zoo._modules import PLAIN, TENSOR

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_OPERATORS |= {"pow": "**", "matmul": "@"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LAYOUT = {"shape", "size", "dim", "ndim", "numel", "dtype", "stride", "__len__"}
_LAYOUT |= {"is_contiguous", "is_floating_point", "is_complex", "element_size"}
# The answers to these change how a module computes, and not what.
_PLACE = {"device", "is_cuda", "is_cpu", "is_nested", "is_sparse", "layout", "requires_grad"}
_LONGEST_LINE = 80
_CONTAINERS = list, dict, OrderedDict
_RESERVED = {"torch", "F", "run", "draw", "len", "numbers", "float", *keyword.kwlist}
_INTERNALS = {*vars(torch.nn.Module()), *dir(torch.nn.Module)} - {"forward"}


class Untraceable(Exception):
    pass


@dataclass(frozen=True)
class Recording:
    # The body of `run`. It holds `numbers[0]` and so on, so that modules can share it.
    lines: tuple[str, ...]
    numbers: list[float]
    # By the names of `run`'s parameters: the inputs, then the weights.
    tensors: dict[str, Any]
    outputs: dict[str, Any]
    # The module's own settings that it read, to name numbers by.
    settings: list[tuple[str, Any]]
    # The weights that get no gradient.
    buffers: set[str]
    # Its entry in modules.json, but for the attrs.
    module: dict[str, Any]
    dtypes: set[Any]
    # False if it has a backward pass of its own, stops gradients, or overwrites an input.
    is_differentiable: bool


class Symbol:
    def __init__(self, recorder: "_Recorder", text: str, value: Any) -> None:
        self.recorder, self.text, self.value = recorder, text, value

    def fixed(self) -> Any:
        value = tuple(self.value) if isinstance(self.value, tuple) else self.value
        text = f"{self.text} == {value}"
        if isinstance(value, bool):
            text = self.text if value else f"not {self.text}"
        self.recorder.require(text)
        return self.value

    def __index__(self) -> int:
        """PyTorch asks too, only to check the arguments of a call that the recorder then gets."""
        self.recorder.checks.setdefault(_call_site(), len(self.recorder.lines))
        return operator.index(self.fixed())

    def __neg__(self) -> "Symbol":
        return Symbol(self.recorder, f"(-{self.text})", -self.value)

    def __float__(self) -> float:
        return float(self.fixed())

    def __bool__(self) -> bool:
        return bool(self.fixed())

    def __hash__(self) -> int:
        return hash(self.fixed())

    def __len__(self) -> int:
        return int(Symbol(self.recorder, f"len({self.text})", len(self.value)))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> "Symbol":
        text = f"{self.text}[{self.recorder.index(index)}]"
        return Symbol(self.recorder, text, self.value[_real(index)])

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        """Having this lets it pass for any argument. The recorder takes the call first."""
        return NotImplemented


def _call_site() -> tuple[Any, int]:
    frame = sys._getframe(2)
    return frame, frame.f_lasti


def _operation(name: str, sign: str, is_reflected: bool) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if torch.is_tensor(other):
            return NotImplemented
        left, right = (other, self) if is_reflected else (self, other)
        value = getattr(operator, name)(_real(left), _real(right))
        if name in _COMPARISONS:
            left, right = (self.recorder.text(each, shares=False) for each in (left, right))
            opposite = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
            self.recorder.require(f"{left} {sign if value else opposite[sign]} {right}")
            return value
        text = f"({self.recorder.text(left)} {sign} {self.recorder.text(right)})"
        return Symbol(self.recorder, text, value)

    return method


for _name, _sign in (_OPERATORS | _COMPARISONS).items():
    setattr(Symbol, f"__{_name}__", _operation(_name, _sign, False))
    if _name in _OPERATORS:
        setattr(Symbol, f"__r{_name}__", _operation(_name, _sign, True))


def _real(value: Any) -> Any:
    def real(leaf: Any) -> Any:
        if isinstance(leaf, slice):
            return slice(*map(real, (leaf.start, leaf.stop, leaf.step)))
        return leaf.value if isinstance(leaf, Symbol) else leaf

    return tree_map(real, value)


@cache
def _functions() -> dict[int, str]:
    homes = {"torch.special": torch.special, "torch.linalg": torch.linalg, "torch.fft": torch.fft}
    homes |= {"torch": torch, "F": torch.nn.functional}
    return {
        id(function): f"{prefix}.{name}"
        for prefix, home in homes.items()
        for name, function in vars(home).items()
        if inspect.isroutine(function)
    }


class _Recorder(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tensors: Mapping[str, Any], is_symbolic: bool) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.numbers: list[float] = []
        self.dtypes: set[Any] = set()
        # How many lines there were when the code at a place asked for a Symbol's value.
        self.checks: dict[object, int] = {}
        self.is_pure, self.is_differentiable, self._is_symbolic = True, True, is_symbolic
        # It holds each tensor, so that no id comes twice.
        self._known = {id(tensor): (name, tensor) for name, tensor in tensors.items()}
        self._first_name, self._first = next(iter(tensors.items()))
        self._autocast, self._taken = _modules.autocast_of(self._first), set(tensors)

    def require(self, condition: str) -> None:
        if (line := f'assert {condition}, "the trace saw no other"') not in self.lines:
            self.lines.append(line)

    def text(self, value: Any, shares: bool = True) -> str:
        """With `shares`, another module may have other numbers in the same places."""
        if isinstance(value, Symbol):
            return value.text
        if torch.is_tensor(value):
            if id(value) not in self._known:
                raise Untraceable("it uses a tensor that is no input, no weight and no result")
            return self._known[id(value)][0]
        if isinstance(value, tuple | list):
            items = ", ".join(self.text(each, shares) for each in value)
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, int | float) and not isinstance(value, bool) and shares:
            self.numbers.append(float(value) if isinstance(value, float) else int(value))
            return f"numbers[{len(self.numbers) - 1}]"
        if value == self._first.device:
            return f"{self._first_name}.device"
        if isinstance(value, (*PLAIN, torch.dtype, torch.memory_format, torch.layout)):
            return repr(value)
        raise Untraceable(f"it passes a {type(value).__name__} to PyTorch")

    def index(self, value: Any) -> str:
        if type(value) is tuple and value:
            return ", ".join(map(self.index, value)) + "," * (len(value) == 1)
        if isinstance(value, slice):
            ends = (value.start, value.stop, value.step)
            return ":".join("" if e is None else self.text(e) for e in ends).removesuffix(":")
        return "..." if value is ... else self.text(value)

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        del self.lines[self.checks.get(_call_site(), len(self.lines)) :]
        self.checks.clear()
        kwargs, name = kwargs or {}, function.__name__
        name = function.__self__.__name__ if name == "__get__" else name
        given = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        versions = [each._version for each in given]
        result = function(*_real(args), **_real(kwargs))
        is_pure = versions == [each._version for each in given]
        is_same = is_pure and any(result is each for each in given)
        if name in _PLACE or name == "_set_grad_enabled" or (is_same and "dropout" in name):
            return result
        call = self._call(function, name, args, kwargs)
        if name in _LAYOUT:
            symbol = Symbol(self, call, result)
            is_open = self._is_symbolic and not isinstance(result, bool) and name != "__len__"
            return symbol if is_open else symbol.fixed()
        if _modules.autocast_of(self._first) != self._autocast:
            raise Untraceable("it switches autocast on or off")
        self.is_pure &= is_pure
        self.is_differentiable &= torch.is_grad_enabled()
        # With another dtype or layout, `x.float()` and its like would give another tensor.
        result = result.detach() if is_same else result
        results = list(result) if isinstance(result, tuple | list) else [result]
        if not all(torch.is_tensor(each) or each is None for each in results):
            raise Untraceable(f"it reads a tensor's values in Python, with {name}")
        if not is_pure and (result is None or id(results[0]) in self._known):
            self.lines.append(call)
            return result
        targets = ", ".join(self._name(name, each) for each in results)
        self.lines.append(
            f"{targets}{',' * (result is not results[0] and not results[1:])} = {call}"
        )
        return result

    def _name(self, operation: str, tensor: Any) -> str:
        self._taken.add(name := unique(operation.strip("_"), self._taken))
        if tensor is not None:
            self._known[id(tensor)] = name, tensor
            self.dtypes.add(tensor.dtype)
        return name

    def _call(self, function: Any, name: str, args: Any, kwargs: Mapping[str, Any]) -> str:
        if name in ("__getitem__", "__setitem__"):
            item = f"{self.text(args[0])}[{self.index(args[1])}]"
            return f"{item} = {self.text(args[2])}" if args[2:] else item
        if inspect.isfunction(function):
            # Such a function passes on even the options that it was not given.
            known = inspect.signature(function).parameters
            unused = {k for k, each in known.items() if each.default in (None, False)}
            kwargs = {
                k: v for k, v in kwargs.items() if k not in unused or v is not known[k].default
            }
        texts = [*map(self.text, args), *(f"{k}={self.text(v)}" for k, v in kwargs.items())]
        if function.__name__ == "__get__":
            return f"{texts[0]}.{name}"
        if public := _functions().get(id(function)):
            return f"{public}({', '.join(texts)})"
        if not (args and torch.is_tensor(args[0]) and hasattr(torch.Tensor, name)):
            raise Untraceable(f"it calls {function}, which is not one of PyTorch's functions")
        signs = _OPERATORS | {"div": "/"}
        if len(texts) == 2 and not kwargs and (sign := signs.get(name.removeprefix("__r")[:-2])):
            return f"{texts[1]} {sign} {texts[0]}"
        if len(texts) == 2 and not kwargs and (sign := signs.get(name)):
            return f"{texts[0]} {sign} {texts[1]}"
        return f"{texts[0]}.{name}({', '.join(texts[1:])})"


def unique(name: str, taken: Collection[str]) -> str:
    name = re.sub(r"\W+", "_", name, flags=re.ASCII)
    names = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 3))
    return next(each for each in names if each not in taken and each not in _RESERVED)


def copied(tensor: Any) -> Any:
    """With its strides, which `clone` keeps only if they leave no gaps."""
    reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    span = tensor.detach().as_strided([reach + 1 if tensor.numel() else 0], [1])
    return span.clone().as_strided(tensor.shape, tensor.stride())


def function_of(lines: Collection[str], names: Collection[str], numbers: Any) -> Any:
    body = "\n    ".join(lines)
    scope = {"torch": torch, "F": torch.nn.functional, "numbers": numbers}
    exec(f"def run({', '.join(names)}):\n    {body}", scope)
    return scope["run"]


def _stand_in(module: Any) -> Any:
    """A copy that a call may change. It shares only the memory of the parameters."""
    twin = object.__new__(type(module))
    state = {n: v.copy() if type(v) in _CONTAINERS else v for n, v in vars(module).items()}
    vars(twin).update(state)
    for store in (vars(twin), twin._parameters, twin._buffers):
        for name, value in store.items():
            if torch.is_tensor(value):
                is_shared = store is twin._parameters and not value.is_inference()
                store[name] = value.detach() if is_shared else copied(value)
    twin._modules.update({n: _stand_in(m) for n, m in module._modules.items() if m is not None})
    vars(twin).pop("forward", None)
    return twin


def _state(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {
        f"{path}.{name}".lstrip("."): value
        for path, part in parts.items()
        for name, value in (part._parameters | part._buffers | vars(part)).items()
        if name not in _INTERNALS
    }


def record(module: Any, args: Any, kwargs: Any) -> Recording:
    """Raises Untraceable. Neither the module nor the arguments are changed."""
    tensors: list[Any] = []
    for leaf in tree_leaves(_modules.form_of((args, kwargs), tensors)):
        if not isinstance(leaf, PLAIN):
            raise Untraceable(f"it takes a {leaf.__name__}, which no kernel can")
    if not tensors:
        raise Untraceable("it takes no tensor")
    if any(map(_modules.has_hooks, list(module.modules())[1:])):
        raise Untraceable("a module inside it has a hook")
    with torch.inference_mode(False), torch.enable_grad():
        try:
            return _record(module, (args, kwargs), is_symbolic=True)
        except Exception:
            # Some code takes no Symbol, as `torch.finfo(x.dtype)` does not.
            return _record(module, (args, kwargs), is_symbolic=False)


def _inputs(module: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """In the order of `form_of`, by the names of the parameters that take them."""
    parameters = inspect.signature(module.forward).parameters.values()
    names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    named: dict[str, Any] = {}
    for name, value in [
        *zip(names + ["x"] * len(args), args, strict=False),
        *sorted(kwargs.items()),
    ]:
        _modules.form_of(value, tensors := [])  # type: ignore[var-annotated]
        for tensor in tensors:
            named[unique(name, named)] = tensor
    return {"x": named.popitem()[1]} if len(named) == 1 else named


def _copies(arguments: Any) -> Any:
    """A tensor that is given twice has one copy."""
    copies = {id(each): copied(each) for each in tree_leaves(arguments) if torch.is_tensor(each)}
    return tree_map(lambda each: copies.get(id(each), each), arguments)


def _record(module: Any, given: Any, is_symbolic: bool) -> Recording:
    args, kwargs = tree_map_only(torch.Tensor, copied, given)
    parts = _modules.parts_of(twin := _stand_in(module))
    tensors, before, paths = _inputs(twin, args, kwargs), _state(parts), {}
    first = next(iter(tensors))
    for path, value in before.items():
        if torch.is_tensor(value):
            # A name cannot start with a number, as the path "0.weight" does.
            name = re.sub(r"^(\d[\d.]*)\.(.*)", r"\2_\1", path)
            paths[name := unique(f"weight_{name}" if name[0].isdigit() else name, tensors)] = path
            tensors[name] = value
    versions = {name: tensor._version for name, tensor in tensors.items()}
    reads: dict[int, set[str]] = {id(part): {"forward"} for part in parts.values()}

    def noting(part: Any, name: str) -> Any:
        reads.get(id(part), set()).add(name)
        return object.__getattribute__(part, name)

    random, recorder = _random_state(tensors[first]), _Recorder(tensors, is_symbolic)
    with patch.object(torch.nn.Module, "__getattribute__", noting), recorder:
        returned = twin.forward(*args, **kwargs)
    changed = [name for name, tensor in tensors.items() if tensor._version != versions[name]]
    lasting = [*(paths[name] for name in changed if name in paths), *_changes(module, twin, before)]
    if lasting or not torch.equal(random, _random_state(tensors[first])):
        what = f"changes its {lasting[0]}" if lasting else "draws random numbers"
        raise Untraceable(f"it {what}" + " in training mode" * module.training)

    outputs, returns, in_place = _outputs(returned, tensors, changed)
    lines = [*recorder.lines, f"return {', '.join(map(recorder.text, outputs.values()))}"]
    lines = _nested(lines) if recorder.is_pure else lines
    if autocast := _modules.autocast_of(tensors[first]):
        head = f"with torch.autocast({first}.device.type, {autocast}):"
        lines = [head, *(f"    {line}" for line in lines)]
    weights = {name: paths[name] for name in paths if name in names_in(lines)}
    run = function_of(lines, [*(inputs := _inputs(twin, *given)), *weights], recorder.numbers)
    again = run(*map(copied, inputs.values()), *(tensors[name] for name in weights))
    args, kwargs = _copies(given)
    real = filter(torch.is_tensor, tree_leaves(_stand_in(module).forward(*args, **kwargs)))
    try:
        torch.testing.assert_close(tree_leaves(again), list(real), equal_nan=True)
    except AssertionError:
        raise Untraceable("its calls of PyTorch's functions do not give its result") from None

    described, settings = {}, []
    for path, part in parts.items():
        names = reads[id(part)] - _INTERNALS - part._modules.keys()
        settings += [(name, vars(part).get(name)) for name in sorted(names)]
        described[path] = {"class": type(part).__name__, "training": part.training}
        described[path]["reads"] = _modules.describe(part, names)
    settings += inspect.signature(twin.forward).bind(*args, **kwargs).arguments.items()
    entry = {"parts": described, "arguments": _modules.form_of(given, []), "autocast": autocast}
    parameters = dict(module.named_parameters(remove_duplicate=False))
    return Recording(
        lines=tuple(lines),
        numbers=recorder.numbers,
        tensors=inputs | {name: tensors[name] for name in weights},
        outputs=outputs,
        settings=[
            (n, v) for n, own in settings if _modules.is_plain(own) for v in tree_leaves(own)
        ],
        buffers={name for name, path in weights.items() if path not in parameters},
        module=entry | {"weights": [*weights.values()], "returns": returns, "in_place": in_place},
        dtypes=recorder.dtypes,
        is_differentiable=recorder.is_differentiable and not in_place,
    )


def _changes(module: Any, twin: Any, before: Mapping[str, Any]) -> Iterator[str]:
    """The attributes that a call has left otherwise in the module's stand-in."""
    original = _state(_modules.parts_of(module))
    for path, value in _state(_modules.parts_of(twin)).items():
        if path not in before or value is not before[path]:
            yield path
        elif torch.is_tensor(value):
            # Batch norm updates its statistics with no new version.
            if not (value.is_set_to(original[path]) or value.equal(original[path])):
                yield path
        elif [*map(id, tree_leaves(value))] != [*map(id, tree_leaves(original[path]))]:
            yield path


def names_in(lines: Iterable[str]) -> list[str]:
    nodes = ast.walk(ast.parse("\n".join(lines)))
    return [node.id for node in nodes if isinstance(node, ast.Name)]


def _nested(lines: list[str]) -> list[str]:
    """A result that is used once goes where it is used, so that its memory is freed as early."""
    counts, kept, rest = Counter(names_in(lines)), [], list(lines)
    while rest:
        name, _, value = (line := rest.pop(0)).partition(" = ")
        if counts[name] == 2:
            index = next(i for i, each in enumerate(rest) if name in names_in([each]))
            joined = re.sub(rf"(?<![.\w'])({name})\b(?!=)", f"({value})", rest[index])
            joined = ast.unparse(ast.parse(joined))
            width = len(re.sub(r"numbers\[\d+]", "0", joined))
            if width <= _LONGEST_LINE or rest[index] == f"return {name}":
                rest[index] = joined
                continue
        kept.append(line)
    return kept


def _outputs(
    returned: Any, tensors: Mapping[str, Any], changed: Collection[str]
) -> tuple[dict[str, Any], Any, list[list[int]]]:
    """By name, with their places in what is returned, and those that are inputs."""
    values = returned if type(returned) is tuple else (returned,)
    if odd := [each for each in values if not (each is None or torch.is_tensor(each))]:
        raise Untraceable(f"it returns a {type(odd[0]).__name__}, and not tensors")
    outputs: dict[str, Any] = {}
    for value in (each for each in values if each is not None):
        name = next((name for name in changed if tensors[name] is value), None)
        memory = {t.untyped_storage().data_ptr() for t in (*tensors.values(), *outputs.values())}
        if name is None and value.untyped_storage().data_ptr() in memory:
            raise Untraceable("it returns its input, or a view of a tensor that exists already")
        outputs[name or unique("y", {*tensors, *outputs})] = value
    if lost := [name for name in changed if name not in outputs]:
        raise Untraceable(f"it changes {lost[0]} in place, and does not return it")
    if not outputs:
        raise Untraceable("it returns no tensor")
    in_place = [[n, list(tensors).index(name)] for n, name in enumerate(outputs) if name in changed]
    places = [None if each is None else TENSOR for each in values]
    return outputs, places if values is returned else TENSOR, in_place


def _random_state(tensor: Any) -> Any:
    on_gpu = [torch.cuda.get_rng_state(tensor.device)] if tensor.is_cuda else []
    return torch.cat([torch.get_rng_state(), *on_gpu])
