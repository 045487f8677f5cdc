"""What cases compute on: their shapes as text, their sizes, and choosing cases by them."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from leaderboard.models import Case, CaseState, Kernel
from zoo.errors import InputError, Problem, excerpt
from zoo.results import Scalar

MAX_CONDITIONS = 20
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_CONDITION = re.compile(r"([^<>!=]*)(<=|>=|!=|<|>|=)=?(.*)", re.DOTALL)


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


def matching(shapes: Iterable[Shape], conditions: Sequence[str]) -> list[str]:
    """The names of the cases that meet every condition. Matching none is an error."""
    left = list(shapes)
    known = list(dict.fromkeys(name for shape in left for name in shape.values))
    if len(conditions) > MAX_CONDITIONS or any(len(text) > 200 for text in conditions):
        raise InputError(Problem("shape", f"takes up to {MAX_CONDITIONS} short conditions"))
    for condition in conditions:
        if not (left := list(filter(_test(condition, known), left))):
            raise InputError(Problem("shape", f'no case is left by "{excerpt(condition)}"'))
    return [shape.name for shape in left]


def _test(condition: str, known: Sequence[str]) -> Callable[[Shape], bool]:
    if not (parts := _CONDITION.fullmatch(condition)):
        pattern = condition.replace("×", "x")
        return lambda shape: any(fnmatchcase(text, pattern) for text in _spellings(shape))
    name, sign, wanted = (part.strip() for part in parts.groups())
    if name not in known:
        names = ", ".join(map(excerpt, known[:20])) or "none"
        raise InputError(Problem("shape", f'no case has "{excerpt(name)}"; known: {names}'))
    limit = as_number(wanted)
    if limit is None and sign not in ("=", "!="):
        raise InputError(Problem("shape", f'{sign} needs a number, not "{excerpt(wanted)}"'))

    def test(shape: Shape) -> bool:
        if (value := shape.values.get(name)) is None:
            return False
        if limit is not None and (number := as_number(value)) is not None:
            return _COMPARISONS[sign](number, limit)
        return sign == ("=" if fnmatchcase(str(value).lower(), wanted.lower()) else "!=")

    return test


def _spellings(shape: Shape) -> list[str]:
    whole = ["x".join(map(str, tensor["shape"])) for tensor in shape.tensors.values()]
    return [*whole, *map(str, shape.values.values())]
