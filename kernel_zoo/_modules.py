"""Putting kernels in the place of the modules that they were traced from.

An exported package holds a copy of this file, so it imports only the standard library and PyTorch.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch
from torch.nn.modules import module as global_hooks

Attempt = Callable[..., Any]

TENSOR = "<tensor>"
PLAIN = (type(None), bool, int, float, str)
_ONE_TENSOR = [[TENSOR], {}]


def form_of(value: Any, tensors: list[Any]) -> Any:
    """Arguments without their tensors, which go to `tensors`. Of an object, only its class."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return TENSOR
    if isinstance(value, (tuple, list)):
        return [form_of(each, tensors) for each in value]
    if isinstance(value, dict):
        return {key: form_of(value[key], tensors) for key in sorted(value)}
    return value if isinstance(value, PLAIN) else type(value)


def autocast_of(tensor: Any) -> str | None:
    if not torch._C._is_any_autocast_enabled() or not torch.is_autocast_enabled(tensor.device.type):
        return None
    return str(torch.get_autocast_dtype(tensor.device.type))


def parts_of(module: Any) -> dict[str, Any]:
    return dict(module.named_modules(remove_duplicate=False))


def has_hooks(part: Any) -> bool:
    forward = part._forward_hooks or part._forward_pre_hooks
    return bool(forward or part._backward_hooks or part._backward_pre_hooks)


def describe(part: Any, names: Iterable[str]) -> dict[str, Any]:
    """What these settings and methods are, alike in every process."""
    own, found = vars(part) | part._parameters | part._buffers, {}
    for name in sorted(names):
        if name in own and not is_patch(own[name]):
            found[name] = _described(own[name])
        else:
            classes = (vars(each) for each in type(part).__mro__ if name in vars(each))
            found[name] = [_described(each[name]) for each in classes]
    return found


def _described(value: Any, depth: int = 4) -> Any:
    if isinstance(value, torch.Tensor):
        return TENSOR if type(value) in (torch.Tensor, torch.nn.Parameter) else type(value).__name__
    if isinstance(value, PLAIN):
        return repr(value)
    if isinstance(value, (tuple, list)):
        return [_described(each, depth) for each in value]
    if isinstance(value, dict):
        return {str(key): _described(each, depth - 1) for key, each in value.items() if depth > 0}
    if isinstance(value, (MethodType, staticmethod, classmethod, property)):
        return _described(value.fget if isinstance(value, property) else value.__func__, depth)
    if isinstance(value, FunctionType) and depth > 0 and _is_foreign(inspect.unwrap(value)):
        return _digest(inspect.unwrap(value), depth)
    if inspect.isroutine(value) or isinstance(value, (type, ModuleType)):
        return getattr(value, "__qualname__", value.__name__)
    if isinstance(value, partial):
        return _described([value.func, value.args, value.keywords], depth)
    if not hasattr(value, "__dict__"):
        return repr(value.tolist() if hasattr(value, "tolist") else value)
    return [type(value).__name__, _described(vars(value), depth - 1)]


def _is_foreign(function: Any) -> bool:
    """What PyTorch's own functions compute does not change with their code."""
    return isinstance(function, FunctionType) and not str(function.__module__).startswith("torch.")


def _digest(function: FunctionType, depth: int) -> str:
    """Of its code, and of the functions and constants that it names."""
    code: object
    try:
        code = inspect.getsource(function).split()
    except OSError:  # It was typed at a prompt.
        own = function.__code__
        code = own.co_code, own.co_names, _described(own.co_consts)
    scope = inspect.getclosurevars(function)
    named = sorted({**scope.globals, **scope.nonlocals}.items())
    used = [each for _, each in named if isinstance(each, (*PLAIN, tuple, FunctionType))]
    text = repr([code, _described([function.__defaults__, used], depth - 1)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _Form(NamedTuple):
    """A way to call a module that a kernel stands for."""

    kernel: str
    attempt: Attempt
    arguments: Any
    autocast: str | None
    # For the module and each one below it: its path, class, count of children and plain settings.
    parts: list[tuple[list[str], type, int, list[tuple[str, Any]]]]
    # The index of a weight's part, the dict that holds it there, and its name.
    weights: list[tuple[int, str, str]]
    attrs: dict[str, Any]
    returns: Any
    # The index of each output that is an input, updated in place, and the index of that input.
    in_place: list[list[int]]


def _fit(module: Any, traced: Mapping[str, Any], kernel: str, attempt: Attempt) -> _Form | None:
    if type(module).__name__ != traced["parts"][""]["class"]:
        return None
    if list(parts := parts_of(module)) != list(traced["parts"]):
        return None
    checks, weights = [], []
    for path, part in parts.items():
        was = traced["parts"][path]
        if type(part).__name__ != was["class"] or describe(part, was["reads"]) != was["reads"]:
            return None
        own = vars(part) | part._parameters | part._buffers
        settings = [(n, own[n]) for n in was["reads"] if n in own and is_plain(own[n])]
        settings.append(("training", was["training"]))
        checks.append((path.split(".") if path else [], type(part), len(part._modules), settings))
    for weight in traced["weights"]:
        path, _, name = weight.rpartition(".")
        stores = (s for s in ("_parameters", "_buffers") if name in getattr(parts[path], s))
        weights.append((list(parts).index(path), next(stores, "__dict__"), name))
    call = {key: traced[key] for key in ("arguments", "autocast", "attrs", "returns", "in_place")}
    return _Form(kernel, attempt, parts=checks, weights=weights, **call)


def is_plain(value: Any) -> bool:
    return all(map(is_plain, value)) if isinstance(value, tuple) else isinstance(value, PLAIN)


def _live_weights(module: Any, form: _Form) -> list[Any] | None:
    """None if the module has changed since it was patched, or a hook would be skipped."""
    parts, weights = [], []
    for path, kind, children, settings in form.parts:
        part = module
        for step in path:
            part = part._modules.get(step)
        if type(part) is not kind or len(part._modules) != children:  # type: ignore[attr-defined]
            return None
        if path and (has_hooks(part) or _has_global_hooks()):
            return None
        for name, value in settings:
            now = getattr(part, name)
            if now is not value and (value is None or now != value):
                return None
        parts.append(part)
    for index, store, name in form.weights:
        if (weight := getattr(parts[index], store).get(name)) is None:
            return None
        weights.append(weight)
    return weights


def _has_global_hooks() -> bool:
    forward = global_hooks._global_forward_hooks or global_hooks._global_forward_pre_hooks
    backward = global_hooks._global_backward_hooks or global_hooks._global_backward_pre_hooks
    return bool(forward or backward)


def _as_returned(result: Any, form: _Form, inputs: Any) -> Any:
    outputs = list(result) if isinstance(result, (tuple, list)) else [result]
    for output, given in form.in_place:
        if outputs[output] is not inputs[given]:
            outputs[output] = inputs[given].copy_(outputs[output])
    if form.returns == TENSOR:
        return outputs[0]
    return tuple([outputs.pop(0) if each else None for each in form.returns])


def _patch(forms: list[_Form]) -> Callable[..., Any]:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        inputs: Any
        if len(args) == 1 and not kwargs and isinstance(args[0], torch.Tensor):
            inputs, arguments = args, _ONE_TENSOR
        else:
            inputs = []
            arguments = form_of((args, kwargs), inputs)
        is_counted = False
        for form in forms:
            if arguments != form.arguments or autocast_of(inputs[0]) != form.autocast:
                continue
            if (weights := _live_weights(self, form)) is not None:
                result, is_counted = form.attempt(*inputs, *weights, **form.attrs), True
                if result is not None:
                    is_as_it_is = form.returns == TENSOR and not form.in_place
                    return result if is_as_it_is else _as_returned(result, form, inputs)
        if not is_counted:
            forms[0].attempt()
        return type(self).forward(self, *args, **kwargs)

    vars(forward)["traced_forms"] = forms
    return forward


def is_patch(value: Any) -> bool:
    """A pickled model comes back with its class's own method in the patch's place."""
    if not isinstance(value, MethodType):
        return False
    own = getattr(type(value.__self__), "forward", None)
    return hasattr(value, "traced_forms") or value.__func__ is own


def apply(model: Any, kernels: Mapping[str, tuple[Mapping[str, Any], Attempt]]) -> dict[str, int]:
    """Patch the model in place. It returns how many modules each kernel now stands for."""
    counts = dict.fromkeys(kernels, 0)
    for module in model.modules():
        forms = []
        for kernel, (traced, attempt) in kernels.items():
            fits = [_fit(module, each, kernel, attempt) for each in traced["modules"]]
            forms += [form for form in fits if form]
            counts[kernel] += any(fits)
        if forms:
            earlier = getattr(module.forward, "traced_forms", [])
            forms += [form for form in earlier if form.kernel not in kernels]
            # As a method, so that a deep copy of the model binds it to the copy.
            module.forward = MethodType(_patch(forms), module)
    return counts


def undo(model: Any) -> None:
    for module in model.modules():
        if is_patch(vars(module).get("forward")):
            del module.forward
