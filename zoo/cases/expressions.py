"""The formulas of case files, worked out from their syntax tree and never run as code."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from zoo.errors import InputError, excerpt

MAX_LENGTH = 500

_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "min": min,
    "max": max,
    "ceil": math.ceil,
    "floor": math.floor,
    "log2": math.log2,
    "sqrt": math.sqrt,
}
_ALLOWED = (
    "numbers, + - * / // % **, attrs.NAME, dim(shapes.NAME, AXIS), numel(shapes.NAME), "
    f"rank(shapes.NAME) and {', '.join(_FUNCTIONS)}"
)


def evaluate(
    formula: str,
    shapes: Mapping[str, tuple[int, ...]],
    attrs: Mapping[str, object],
    scalars: Mapping[str, object] | None = None,
    strides: Mapping[str, tuple[int, ...] | None] = {},
) -> float:
    """A finite count of at least zero. All arithmetic is in doubles, so its cost is bounded.

    With `scalars`, the values of the rank-0 inputs, it is an argument and may be any number.
    """
    if len(formula) > MAX_LENGTH:
        raise InputError(f"the formula is longer than {MAX_LENGTH} characters")
    try:
        tree = ast.parse(formula.strip(), mode="eval")
        value = _Scope(shapes, attrs, scalars or {}, strides).number(tree.body)
    except InputError:
        raise
    except SyntaxError as error:
        raise InputError(f'"{excerpt(formula)}" is not a formula: {error.msg}') from None
    except (ArithmeticError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f'"{excerpt(formula)}" cannot be worked out: {error}') from None
    if scalars is None and not 0 <= value < math.inf:
        raise InputError(f'"{excerpt(formula)}" gives {value}, which is not a count')
    return value


@dataclass(frozen=True)
class _Scope:
    shapes: Mapping[str, tuple[int, ...]]
    attrs: Mapping[str, object]
    scalars: Mapping[str, object]
    strides: Mapping[str, tuple[int, ...] | None]

    def number(self, node: ast.expr) -> float:
        match node:
            case ast.Constant(int() | float() as value):
                return float(value)
            case ast.UnaryOp(ast.USub(), operand):
                return -self.number(operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.number(left), self.number(right))
            case ast.Attribute(ast.Name("attrs" | "inputs" as group), name):
                return self._setting(group, name)
            case ast.IfExp(ast.Attribute(ast.Name("has"), name), present, absent):
                return self.number(present if name in {*self.shapes, *self.attrs} else absent)
            case ast.Call(ast.Name("numel"), [shape], []):
                return float(math.prod(self._shape(shape)))
            case ast.Call(ast.Name("rank"), [shape], []):
                return float(len(self._shape(shape)))
            case ast.Call(ast.Name("dim"), [shape, axis], []):
                return float(self._shape(shape)[self._axis(shape, axis)])
            case ast.Call(ast.Name("stride"), [ast.Attribute(_, name) as shape, axis], []):
                index, own = self._axis(shape, axis), self.strides.get(name)
                return float(own[index] if own else math.prod(self._shape(shape)[index + 1 :]))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                return float(_FUNCTIONS[name](*map(self.number, arguments)))
        raise InputError(f'"{excerpt(ast.unparse(node))}" is not allowed; use {_ALLOWED}')

    def _setting(self, group: str, name: str) -> float:
        value = (self.attrs if group == "attrs" else self.scalars).get(name)
        if not isinstance(value, int | float):
            raise InputError(f"{group}.{name} is not a number of this case")
        return float(value)

    def _shape(self, node: ast.expr) -> tuple[int, ...]:
        match node:
            case ast.Attribute(ast.Name("shapes"), name) if name in self.shapes:
                return self.shapes[name]
        known = ", ".join(f"shapes.{name}" for name in self.shapes)
        raise InputError(f'"{excerpt(ast.unparse(node))}" is not one of {known}')

    def _axis(self, node: ast.expr, formula: ast.expr) -> int:
        shape, axis = self._shape(node), self.number(formula)
        if not axis.is_integer() or not -len(shape) <= axis < len(shape):
            raise InputError(f"{ast.unparse(node)} is {list(shape)} and has no axis {axis:g}")
        return int(axis) % len(shape)
