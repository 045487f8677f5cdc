"""A kernel's reference, which takes every call that has no winner."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from runner.exporting.runtime import arrays
from runner.exporting.runtime.arrays import torch
from zoo.cases.dtypes import dtype_named
from zoo.cases.nesting import listed
from zoo.problems.loading import load_module

if torch:
    from runner.pytorch.problem_file import constants_of, keywords, load_problem, maker

# A part of kernels.json.
Table = Mapping[str, Any]


def packed(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def outputs_of(returned: Any, case: Table, inputs: Sequence[Any]) -> Any:
    """In the case's order. A tensor that is updated in place may be returned too, or not."""
    names = [each["name"] for each in case["outputs"]]
    own = {s["name"]: given for s, given in zip(case["inputs"], inputs, strict=False) if s}
    if len(values := listed(returned, names)) != len(names):
        written = [name for name in names if name not in own]
        own |= zip(written, listed(returned, written) if written else [], strict=True)
        return packed([own[name] for name in names])
    for name, value in zip(names, values, strict=True):
        if name in own and value is not own[name]:
            own[name][...] = value
    return packed([own.get(name, value) for name, value in zip(names, values, strict=True)])


def tensor_of(dtype: str, shape: Sequence[int], strides: Any = None) -> SimpleNamespace:
    """As `case.inputs` has it."""
    size, element = int(np.prod(shape)), dtype_named(dtype)
    sizes = {"size": size, "nbytes": size * element.itemsize, "strides": strides and tuple(strides)}
    return SimpleNamespace(shape=tuple(shape), dtype=element, dtype_name=dtype, **sizes)


class FunctionReference:
    """problem.py's `run`."""

    def __init__(self, folder: Path, kernel: Table) -> None:
        self.run, self._cases = load_problem(folder / "problem.py").run, kernel["cases"]

    def attrs_of(self, case: Table) -> dict[str, Any]:
        """Those that a call must state to be this case."""
        return keywords(self.run, case["attrs"], len(case["inputs"]))

    def for_case(self, case: Table, device: Any) -> Any:
        return self.run

    def __call__(self, inputs: Sequence[Any], attrs: Table) -> Any:
        return outputs_of(self.run(*inputs, **attrs), self._cases[0], inputs)


class ModelReference:
    """problem.py's `Model`. A call gives the model's inputs, then its `state_dict`'s values."""

    def __init__(self, folder: Path, kernel: Table) -> None:
        self.path, self._kernel = folder / "problem.py", kernel
        self._models: dict[str, Any] = {}

    def attrs_of(self, case: Table) -> dict[str, Any]:
        is_ambiguous = any(
            other["inputs"] == case["inputs"] and other["attrs"] != case["attrs"]
            for other in self._kernel["cases"]
        )
        return dict(case["attrs"]) if is_ambiguous else {}

    def build(self, source: ModuleType, model_class: Any = None) -> Any:
        """As the runner does: dropout does nothing, and a norm uses the batch's statistics."""
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            model = maker(
                model_class or source.Model, source, torch.default_generator.manual_seed
            )()
        for layer in model.modules() if self._kernel["turns_dropout_off"] else ():
            layer.training = isinstance(layer, torch.nn.modules.batchnorm._NormBase)
        return model

    def source_of(self, case: Table) -> ModuleType:
        return load_problem(self.path, case["attrs"].get("constants", {}))

    def for_case(self, case: Table, device: Any) -> Any:
        return self.build(self.source_of(case)).to(device)

    def __call__(self, inputs: Sequence[Any], attrs: Table) -> Any:
        names, case = self._kernel["weights"], self._kernel["cases"][0]
        if len(inputs) != len(case["inputs"]):
            raise TypeError(f"call it as {self._kernel['usage']}")
        own, weights = inputs[: len(inputs) - len(names)], inputs[len(inputs) - len(names) :]
        first = next(each for each in inputs if arrays.is_tensor(each))
        shapes = tuple(tuple(each.shape) for each in weights)
        key = _prepare(self, shapes, first.dtype, first.device, attrs.get("constants"))
        returned = with_weights(self._models[key], dict(zip(names, weights, strict=True)), own)
        return outputs_of(returned, case, inputs)

    def _prepare(self, shapes: Any, dtype: Any, device: Any, constants: Table | None) -> str:
        if (key := repr((shapes, dtype, device, constants))) not in self._models:
            source = (
                load_problem(self.path, constants) if constants else self._source(shapes, dtype)
            )
            model = self.build(source)
            if tuple(tuple(each.shape) for each in model.state_dict().values()) != shapes:
                raise ValueError(self._unknown)
            self._models[key] = model.to(device)
        return key

    def _source(self, shapes: Any, dtype: Any) -> ModuleType:
        """Loaded with the constants that give these weights, if the cases leave no doubt."""
        cases, found = self._kernel["cases"], {}
        name = str(dtype).removeprefix("torch.")
        cases = [c for c in cases if any(each["dtype"] == name for each in c["inputs"])] or cases[
            :1
        ]
        for case in cases:
            constants = dict(case["attrs"].get("constants", {}))
            sizes = constants_of(self.path) | constants
            known = [each["shape"] for each in case["inputs"][len(case["inputs"]) - len(shapes) :]]
            pairs = {p for old, new in zip(known, shapes, strict=True) for p in zip(old, new)}  # noqa: B905
            named = {p: [n for n in sizes if sizes[n] == p[0]] for p in pairs if p[0] != p[1]}
            if all(len(names) == 1 for names in named.values()):
                source = load_problem(self.path, constants | {n[0]: p[1] for p, n in named.items()})
                found[_settings(source)] = source
        if len(found) != 1:
            raise ValueError(self._unknown)
        return found.popitem()[1]

    @property
    def _unknown(self) -> str:
        return (
            f"{self._kernel['usage']} cannot tell how to build its Model for these tensors. "
            f'Give values for the constants of {self.path}, as in constants={{"N": 512}}'
        )


def _prepare(reference: ModelReference, *arguments: Any) -> str:
    return reference._prepare(*arguments)


# torch.compile runs it as it traces, and not in the graph.
vars(_prepare)["_dynamo_marked_constant"] = True


def _settings(source: ModuleType) -> str:
    """All that a `Model` gets from its file: its arguments, and the constants that it reads."""
    methods = (each for each in vars(source.Model).values() if hasattr(each, "__code__"))
    read = sorted({name for each in methods for name in each.__code__.co_names} & {*vars(source)})
    values = [vars(source)[name] for name in read if not callable(vars(source)[name])]
    return repr((getattr(source, "get_init_inputs", list)(), values))


def with_weights(model: Callable[..., Any], weights: Table, inputs: Sequence[Any]) -> Any:
    if not weights:
        return model(*inputs)
    return torch.func.functional_call(model, weights, tuple(inputs), tie_weights=False)


class NumpyReference:
    """reference.py. It computes on the host."""

    def __init__(self, folder: Path, kernel: Table) -> None:
        self._folder, self._kernel = folder, kernel

    @cached_property
    def _module(self) -> ModuleType:
        return load_module(self._folder / "reference.py")

    def attrs_of(self, case: Table) -> dict[str, Any]:
        return dict(case["attrs"])

    def __call__(self, inputs: Sequence[Any], attrs: Table) -> Any:
        if torch and torch.is_grad_enabled() and any(map(needs_gradient, inputs)):
            raise RuntimeError(f"{self._kernel['usage']} is in NumPy, and has no backward pass")
        if not 0 < len(inputs) <= len(names := self._kernel["inputs"]):
            raise TypeError(f"call it as {self._kernel['usage']}")
        given = {name: each for name, each in zip(names, inputs, strict=False) if each is not None}
        first = next(filter(arrays.is_array, given.values()))
        hosted = {n: arrays.on_host(a) if arrays.is_array(a) else a for n, a in given.items()}
        attrs = dict(attrs)
        shapes = attrs.pop("output_shapes", {})
        like = max(self._kernel["cases"], key=lambda case: _likeness(case, hosted, attrs))
        types = {each["name"]: each["dtype"] for each in like["inputs"] if each}
        for name in (name for name in given if not np.ndim(hosted[name])):
            hosted[name] = np.asarray(hosted[name], dtype_named(types.get(name, "float64")))[()]
        has_types, has_shapes, _ = _likeness(like, hosted, attrs)
        outputs: dict[str, Any] = {}
        for each in like["outputs"]:
            shape = shapes.get(each["name"], each["shape"] if has_shapes else None)
            outputs[each["name"]] = (
                _Unsized(each) if shape is None else tensor_of(each["dtype"], shape)
            )
        tensors = {name: tensor_of(each.dtype.name, each.shape) for name, each in hosted.items()}
        case = SimpleNamespace(inputs=tensors, outputs=outputs, attrs=attrs, tunables={})
        answer = self._module.reference(case, hosted)
        results = [
            arrays.as_kind(np.array(answer[name], each.dtype if has_types else None), first)
            for name, each in outputs.items()
        ]
        return outputs_of(results, like, inputs)


class _Unsized:
    """An output's tensor, where no case says how large it is."""

    def __init__(self, output: Table) -> None:
        self._name, self.dtype = output["name"], dtype_named(output["dtype"])

    @property
    def shape(self) -> tuple[int, ...]:
        example = f'output_shapes={{"{self._name}": (100, 3)}}'
        raise ValueError(f"the reference needs the shape of {self._name}; give it as in {example}")


def _likeness(case: Table, inputs: Table, attrs: Table) -> tuple[bool, bool, bool]:
    """Whether it has the arrays' dtypes, all the inputs' shapes and values, and their names."""
    own = {each["name"]: each for each in case["inputs"] if each}
    has_names = own.keys() == inputs.keys()
    pairs = [(own[name], inputs[name]) for name in own.keys() & inputs.keys()]
    has_types = all(spec["dtype"] == given.dtype.name for spec, given in pairs if np.ndim(given))
    has_shapes = all(
        is_value(given, spec) if "value" in spec else list(np.shape(given)) == spec["shape"]
        for spec, given in pairs
    )
    return has_types, has_names and has_shapes and case["attrs"] == attrs, has_names


def is_value(given: Any, spec: Table) -> bool:
    """Whether it is that scalar input's value, as far as its dtype can tell."""
    if getattr(given, "shape", ()) != () or not hasattr(given, "__float__"):
        return False
    if "float" in spec["dtype"]:
        given = float(dtype_named(spec["dtype"]).type(float(given)))
    return bool(given == spec["value"])


def needs_gradient(value: Any) -> bool:
    return bool(getattr(value, "requires_grad", False))


REFERENCES: dict[str, Any] = {
    "function": FunctionReference,
    "model": ModelReference,
    "numpy": NumpyReference,
}
