"""What a native `solution` is called with, from `signature` in kernel.toml."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from zoo.cases import Signature, expressions
from zoo.errors import InputError, Problem, errors_in, excerpt

_SCALAR = re.compile(r"\s*([A-Za-z_]\w*)\s*=(.*)", re.DOTALL)


class Argument(NamedTuple):
    name: str
    # None for a tensor, which is passed as a pointer.
    value: int | float | None = None


def arguments_of(
    items: Sequence[str], case: Signature, inputs: Mapping[str, Any]
) -> list[Argument]:
    """With no items: the inputs, the outputs, then the first input's number of elements."""
    tensors = {**case.outputs, **case.inputs}
    if not items:
        names = dict.fromkeys([*case.inputs, *case.outputs])
        first = next((t for t in case.inputs.values() if t.shape), next(iter(tensors.values())))
        return [*(_named(name, case, inputs) for name in names), Argument("n", first.size)]
    shapes, arguments = {name: tensor.shape for name, tensor in tensors.items()}, []
    scalars = {name: inputs[name].item() for name, t in case.inputs.items() if not t.shape}
    strides = {name: tensor.strides for name, tensor in tensors.items()}
    for index, item in enumerate(items):
        place = f"signature[{index}]"
        if item.strip() in tensors:
            arguments.append(_named(item.strip(), case, inputs))
        elif scalar := _SCALAR.fullmatch(item):
            with errors_in(place):
                value = expressions.evaluate(scalar[2], shapes, case.attrs, scalars, strides)
            arguments.append(Argument(scalar[1], int(value) if value.is_integer() else value))
        else:
            message = f'"{excerpt(item)}" is neither NAME = FORMULA nor one of {", ".join(tensors)}'
            raise InputError(Problem(place, message))
    return arguments


def _named(name: str, case: Signature, inputs: Mapping[str, Any]) -> Argument:
    """A rank-0 input is passed by value."""
    is_scalar = name in case.inputs and not case.inputs[name].shape
    return Argument(name, inputs[name].item() if is_scalar else None)
