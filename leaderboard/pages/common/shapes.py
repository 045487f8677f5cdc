"""What cases compute on: their shapes as text, and their sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leaderboard.models import Case, CaseState, Kernel
from zoo.results import Scalar


@dataclass(frozen=True)
class Shape:
    """A case's input tensors, and by name every value that can tell it from another case."""

    name: str
    label: str
    tensors: Mapping[str, Mapping[str, Any]]
    # `boxes[1]` for a tensor's length, and scalar inputs, attributes and axes by their names.
    values: Mapping[str, Scalar]


def load_shapes(kernel: Kernel) -> dict[int, Shape]:
    """By case id, for the cases that can rank."""
    cases = kernel.cases.filter(state__in=(CaseState.RANKED, CaseState.WAITING, CaseState.OPTIONAL))
    shown = cases.only("kernel_id", "name", "label", "axes", "definition")
    return {case.pk: shape_of(case) for case in shown.order_by("position", "pk")}


def shape_of(case: Case) -> Shape:
    inputs = case.definition.get("inputs", {})
    tensors = {name: tensor for name, tensor in inputs.items() if tensor["shape"]}
    values: dict[str, Scalar] = {
        f"{name}[{axis}]": length
        for name, tensor in tensors.items()
        for axis, length in enumerate(tensor["shape"])
    }
    if tensors:
        values["dtype"] = next(iter(tensors.values()))["dtype"]
    scalars = {name: t["data"].get("value") for name, t in inputs.items() if not t["shape"]}
    for name, value in {**scalars, **case.definition.get("attrs", {}), **case.axes}.items():
        if value is not None:
            values[name] = value if isinstance(value, Scalar) else str(value)
    return Shape(case.name, case.label, tensors, values)


def describe(shape: Shape) -> str:
    """boxes [1×8400×4], scores [1×80×8400]; or the axes of a case that has no definition."""
    tensors = [f"{name} [{lengths(tensor['shape'])}]" for name, tensor in shape.tensors.items()]
    return ", ".join(tensors or [f"{name}={value}" for name, value in shape.values.items()])


def lengths(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def as_number(value: Scalar) -> float | None:
    """Tools write sizes as numbers or as text."""
    if isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if abs(number) < float("inf") else None
