"""A reference in NumPy, which takes every call that has no winner. It computes on the host."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from runner.exporting.runtime import arrays
from runner.exporting.runtime.arrays import needs_gradient, torch
from runner.exporting.runtime.cases import (
    Table,
    is_value,
    misuse,
    outputs_of,
    signature_of,
    tensor_of,
)
from zoo.cases.dtypes import dtype_named, is_float
from zoo.problems.loading import load_module

_OUTPUT_SHAPES = "output_shapes"


class NumpyReference:
    def __init__(self, folder: Path, kernel: Table) -> None:
        self._folder, self._kernel = folder, kernel
        self._keywords = {_OUTPUT_SHAPES}.union(*(case["attrs"] for case in kernel["cases"]))

    @cached_property
    def _module(self) -> ModuleType:
        return load_module(self._folder / "reference.py")

    def attrs_of(self, case: Table) -> dict[str, Any]:
        return dict(case["attrs"])

    def is_call_of(self, case: Table, attrs: Table) -> bool:
        return bool(attrs == case["attrs"])

    def __call__(self, inputs: Sequence[Any], attrs: Table) -> Any:
        if torch and torch.is_grad_enabled() and any(map(needs_gradient, inputs)):
            raise RuntimeError(f"{self._kernel['usage']} is in NumPy, and has no backward pass")
        if unknown := attrs.keys() - self._keywords:
            raise misuse(self._kernel, f"no case has the attr {min(unknown)}; ")
        names, first = self._kernel["inputs"], next(filter(arrays.is_array, inputs), None)
        if first is None or len(inputs) > len(names):
            raise misuse(self._kernel)
        given = {name: each for name, each in zip(names, inputs, strict=False) if each is not None}
        given = {n: arrays.on_host(a) if arrays.is_array(a) else a for n, a in given.items()}
        shapes, attrs = attrs.get(_OUTPUT_SHAPES, {}), {**attrs}
        attrs.pop(_OUTPUT_SHAPES, None)
        like = max(self._kernel["cases"], key=lambda case: _likeness(case, given, attrs))
        types = {each["name"]: dtype_named(each["dtype"]) for each in like["inputs"] if each}
        given |= {n: np.asarray(a, types.get(n))[()] for n, a in given.items() if not np.ndim(a)}
        results, refusal = self._answer(like, given, attrs, shapes)
        if refusal:
            # Code that is written for one float may do as well with another. This shows whether.
            floats = (n for n in given.keys() & types.keys() if is_float(given[n].dtype))
            usual = given | {n: given[n].astype(types[n]) for n in floats if is_float(types[n])}
            expected, still = self._answer(like, usual, attrs, shapes)
            if still or not arrays.agree(results, expected):
                raise ValueError(f"the reference of {self._kernel['usage']} refuses: {refusal}")
        return outputs_of([arrays.as_kind(each, first) for each in results], like, inputs)

    def _answer(
        self, like: Table, given: Table, attrs: Table, shapes: Table
    ) -> tuple[list[Any], ValueError | None]:
        """With what `check_case` has against these inputs."""
        has_types, has_shapes, *_ = _likeness(like, given, attrs)
        outputs: dict[str, Any] = {}
        for each in like["outputs"]:
            shape = shapes.get(name := each["name"], each["shape"] if has_shapes else None)
            outputs[name] = _Unsized(each) if shape is None else tensor_of(each["dtype"], shape)
        tensors = {name: tensor_of(each.dtype.name, each.shape) for name, each in given.items()}
        case = signature_of(tensors, outputs, attrs, {})
        answer = self._module.reference(
            case, {**given, **{n: given[n].copy() for n in case.in_place}}
        )
        follows = {} if has_types else _new_dtypes(like, given)
        results = {
            name: np.array(answer[name], follows.get(each.dtype.name, each.dtype))
            for name, each in outputs.items()
        }
        outputs |= {name: tensor_of(each.dtype.name, each.shape) for name, each in results.items()}
        try:
            getattr(self._module, "check_case", lambda *_: None)(case, given)
        except ValueError as refusal:
            return list(results.values()), refusal
        return list(results.values()), None


def _new_dtypes(case: Table, given: Table) -> dict[str, Any]:
    """An output that has an input's dtype in the case follows it, but no float becomes whole."""
    specs = (each for each in case["inputs"] if each and each["shape"] and each["name"] in given)
    pairs = ((each["dtype"], given[each["name"]].dtype) for each in specs)
    return {old: new for old, new in pairs if is_float(new) or "float" not in old}


class _Unsized:
    """An output's tensor, where no case says how large it is."""

    def __init__(self, output: Table) -> None:
        self._name, self.dtype = output["name"], dtype_named(output["dtype"])

    @property
    def shape(self) -> tuple[int, ...]:
        example = f'{_OUTPUT_SHAPES}={{"{self._name}": (100, 3)}}'
        raise ValueError(f"the reference needs the shape of {self._name}; give it as in {example}")


def _likeness(case: Table, inputs: Table, attrs: Table) -> tuple[bool, bool, bool, int]:
    """Whether it has the arrays' dtypes, all shapes and values, and the names; its widest float."""
    own = {each["name"]: each for each in case["inputs"] if each}
    has_names = own.keys() == inputs.keys()
    pairs = [(own[name], inputs[name]) for name in own.keys() & inputs.keys()]
    has_types = all(s["dtype"] == arrays.dtype_of(given) for s, given in pairs if np.ndim(given))
    has_shapes = all(
        is_value(given, spec) if "value" in spec else list(np.shape(given)) == spec["shape"]
        for spec, given in pairs
    )
    floats = [dtype_named(s["dtype"]) for s, _ in pairs if s["shape"] and "float" in s["dtype"]]
    widest = max((each.itemsize for each in floats), default=0)
    return has_types, has_names and has_shapes and case["attrs"] == attrs, has_names, widest
