"""A reference in PyTorch, which takes every call that has no winner."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from runner.exporting.runtime.cases import Table, as_json, misuse, outputs_of
from runner.pytorch.problem_file import constants_of, keywords, load_problem, maker
from zoo.cases.constants import CONSTANTS


class FunctionReference:
    """problem.py's `run`."""

    def __init__(self, folder: Path, kernel: Table) -> None:
        self.run, self._cases = load_problem(folder / "problem.py").run, kernel["cases"]
        self._attrs = {
            case["name"]: keywords(self.run, case["attrs"], len(case["inputs"]))
            for case in self._cases
        }

    def attrs_of(self, case: Table) -> dict[str, Any]:
        """Those that a call of this case gives."""
        return self._attrs[case["name"]]

    def is_call_of(self, case: Table, attrs: Table) -> bool:
        return bool(attrs == self.attrs_of(case))

    def for_case(self, case: Table, device: Any) -> Any:
        return self.run

    def __call__(self, inputs: Sequence[Any], attrs: Table) -> Any:
        return outputs_of(self.run(*inputs, **attrs), self._cases[0], inputs)


class ModelReference:
    """problem.py's `Model`. A call gives the model's inputs, and then its parameters."""

    def __init__(self, folder: Path, kernel: Table) -> None:
        self.path, self._kernel = folder / "problem.py", kernel
        self._defaults = as_json(constants_of(self.path))
        self._models: dict[str, Any] = {}

    def attrs_of(self, case: Table) -> dict[str, Any]:
        return {CONSTANTS: case["attrs"].get(CONSTANTS, {})}

    def is_call_of(self, case: Table, attrs: Table) -> bool:
        """A call need give only the constants that tell it from other cases of its shapes."""
        alike = [each for each in self._kernel["cases"] if each["inputs"] == case["inputs"]]
        given = attrs.get(CONSTANTS, {})
        meant = [each["name"] for each in alike if self._has(each, given)]
        return meant == [case["name"]] and not [name for name in attrs if name != CONSTANTS]

    def _has(self, case: Table, constants: Table) -> bool:
        own = {**self._defaults, **case["attrs"].get(CONSTANTS, {})}
        return all(name in own and own[name] == value for name, value in constants.items())

    def build(self, source: ModuleType, model_class: Any = None, shift: int = 0) -> Any:
        """As the runner does: dropout does nothing, and a norm uses the batch's statistics."""
        seed = torch.default_generator.manual_seed
        make = maker(model_class or source.Model, source, lambda number: seed(number + shift))
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            model = make()
        for layer in model.modules() if self._kernel["turns_dropout_off"] else ():
            layer.training = isinstance(layer, torch.nn.modules.batchnorm._NormBase)
        return model

    def source_of(self, case: Table) -> ModuleType:
        return load_problem(self.path, case["attrs"].get(CONSTANTS, {}))

    def for_case(self, case: Table, device: Any) -> Any:
        return self.build(self.source_of(case)).to(device)

    def __call__(self, inputs: Sequence[Any], attrs: Table) -> Any:
        names, cases = self._kernel["weights"], self._kernel["cases"]
        if unknown := [name for name in attrs if name != CONSTANTS]:
            raise misuse(self._kernel, f"{unknown[0]} is no keyword but may be among `constants`; ")
        tensors = [each for each in inputs if torch.is_tensor(each)]
        if len(inputs) != len(cases[0]["inputs"]) or not tensors:
            raise misuse(self._kernel)
        own, weights = inputs[: len(inputs) - len(names)], inputs[len(inputs) - len(names) :]
        given = [list(getattr(each, "shape", ())) for each in inputs]
        alike = [n for n, case in enumerate(cases) if given == [s["shape"] for s in case["inputs"]]]
        shapes = tuple(tuple(each.shape) for each in weights)
        place = tensors[0].dtype, tensors[0].device
        key = _prepare(self, tuple(alike), shapes, *place, as_json(attrs.get(CONSTANTS, {})))
        returned = with_weights(self._models[key], dict(zip(names, weights, strict=True)), own)
        return outputs_of(returned, cases[0], inputs)

    def _prepare(self, alike: Any, shapes: Any, dtype: Any, device: Any, given: Table) -> str:
        """Each thread has its own, as `with_weights` changes a model for the time of a call."""
        key = repr((alike, shapes, dtype, device, given, threading.get_ident()))
        if key not in self._models:
            cases = [self._kernel["cases"][number] for number in alike] or self._kernel["cases"]
            name = str(dtype).removeprefix("torch.")
            cases = [c for c in cases if any(s["dtype"] == name for s in c["inputs"])] or cases
            sources = filter(None, (self._resized(case, shapes, given) for case in cases))
            found = {_settings(source): source for source in sources}
            model = self.build(found.popitem()[1]) if len(found) == 1 else None
            if model is None or tuple(tuple(each.shape) for each in model.parameters()) != shapes:
                raise ValueError(
                    f"{self._kernel['usage']} cannot tell how to build its Model for these tensors."
                    f' Give the constants of {self.path}, as in constants={{"N": 512}}'
                )
            self._models[key] = model.to(device)
        return key

    def _resized(self, case: Table, shapes: Any, given: Table) -> ModuleType | None:
        """The case's file, with other values for the constants that are its weights' sizes."""
        constants = dict(case["attrs"].get(CONSTANTS, {}))
        sizes = self._defaults | constants
        for spec, shape in zip(case["inputs"][::-1], shapes[::-1], strict=False):
            for old, new in zip(spec["shape"], shape, strict=False):
                names = [name for name in sizes if sizes[name] == old]
                if old != new and len(names) == 1:
                    constants[names[0]] = new
                elif old != new and not given:
                    return None
        return load_problem(self.path, {**constants, **given})


def _prepare(reference: ModelReference, *arguments: Any) -> str:
    return reference._prepare(*arguments)


# torch.compile runs it as it traces, and not in the graph.
vars(_prepare)["_dynamo_marked_constant"] = True


def _settings(source: ModuleType) -> str:
    """All that a `Model` gets from its file, but for a dtype, which the call's weights bring."""
    methods = (each for each in vars(source.Model).values() if hasattr(each, "__code__"))
    read = sorted({name for each in methods for name in each.__code__.co_names} & {*vars(source)})
    values = [*getattr(source, "get_init_inputs", list)(), *map(vars(source).get, read)]
    return repr([v for v in values if not (callable(v) or isinstance(v, torch.dtype))])


def with_weights(model: Callable[..., Any], weights: Table, inputs: Sequence[Any]) -> Any:
    return torch.func.functional_call(model, weights, tuple(inputs)) if weights else model(*inputs)
