"""The cases in kernels.json, and how a call's inputs and outputs relate to them."""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from runner.exporting.runtime import arrays
from zoo.cases.dtypes import dtype_named
from zoo.cases.nesting import listed

# A part of kernels.json.
Table = Mapping[str, Any]


def fits(given: Any, spec: Table | None) -> bool:
    """Whether it is like that input of a case. None stands for one that the case lacks."""
    if given is None or spec is None:
        return given is None and spec is None
    if "value" in spec:
        return is_value(given, spec)
    return (
        arrays.is_array(given)
        and arrays.dtype_of(given) == spec["dtype"]
        and list(given.shape) == spec["shape"]
        and arrays.has_strides(given, spec.get("strides") or arrays.dense(spec["shape"]))
    )


def is_value(given: Any, spec: Table) -> bool:
    """Whether it is that scalar input's value, as far as its dtype can tell."""
    if getattr(given, "shape", ()) != () or not hasattr(given, "__float__"):
        return False
    if "float" in spec["dtype"]:
        given = float(dtype_named(spec["dtype"]).type(float(given)))
    return bool(given == spec["value"])


def as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: as_json(each) for name, each in value.items()}
    if isinstance(value, tuple | list):
        return [as_json(each) for each in value]
    return str(value) if arrays.torch and isinstance(value, arrays.torch.dtype) else value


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
    size, element = math.prod(shape), dtype_named(dtype)
    sizes = {"size": size, "nbytes": size * element.itemsize, "strides": strides and tuple(strides)}
    return SimpleNamespace(shape=tuple(shape), dtype=element, dtype_name=dtype, **sizes)


def signature_of(inputs: Table, outputs: Table, attrs: Table, tunables: Table) -> SimpleNamespace:
    """The `case` that a reference and `prepare` get."""
    sides = {"inputs": inputs, "outputs": outputs, "in_place": [n for n in inputs if n in outputs]}
    return SimpleNamespace(**sides, attrs=attrs, tunables=tunables)


def misuse(kernel: Table, fault: str = "") -> TypeError:
    return TypeError(f"{fault}call it as {kernel['usage']}, with tensors")
