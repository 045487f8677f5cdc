"""Loading a problem.py with a case's constants. An exported package has a copy of this."""

import ast
import inspect
import random
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from zoo.cases.constants import CONSTANTS, stated_dtype
from zoo.errors import InputError

# KernelBench's. `Model` and `ModelNew` are each built after it, and a case's own inputs drawn.
WEIGHTS_SEED = 42
# The name of a loaded problem.
MODULE = "zoo_problem"
# Where it keeps the constants that it was loaded with.
_CONSTANTS = "__zoo_constants__"
DTYPES = {name: each for name, each in vars(torch).items() if isinstance(each, torch.dtype)}


def constants_of(path: Path) -> dict[str, Any]:
    """The file's top-level sizes, such as `batch_size = 128`, by what they are assigned to."""
    found = {}
    for name, statement in _assignments(ast.parse(path.read_bytes(), path)):
        parts = (ast.Constant, ast.Tuple, ast.List, ast.BinOp, ast.operator, ast.expr_context)
        if all(isinstance(node, parts) for node in ast.walk(statement.value)):
            found[name] = eval(compile(ast.Expression(statement.value), path, "eval"))
        else:
            found.pop(name, None)
    return found


def assignments_of(tree: ast.Module) -> dict[str, ast.stmt]:
    """The last top-level statement that assigns each name. A comprehension's are its own."""
    return {
        node.id: statement
        for statement in tree.body
        if isinstance(statement, ast.Assign | ast.AnnAssign)
        for target in getattr(statement, "targets", None) or [vars(statement)["target"]]
        for node in ast.walk(target)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def load_problem(path: Path, constants: Mapping[str, Any] = {}) -> ModuleType:
    """Run the file with other values for some constants. Sizes that it derives follow them."""
    tree = ast.parse(path.read_bytes(), path)
    assigned, in_any_way = dict(_assignments(tree)), assignments_of(tree)
    for name, value in constants.items():
        own = assigned[name].value if name in assigned else None
        # JSON has neither tuples nor dtypes.
        code = repr(tuple(value) if isinstance(own, ast.Tuple) else value)
        if not isinstance(getattr(own, "value", None), str):
            code = re.sub(rf"'torch\.({'|'.join(DTYPES)})'", r"__import__('torch').\1", code)
        if own:
            literal = ast.parse(code, mode="eval").body
            assigned[name].value = ast.increment_lineno(literal, assigned[name].lineno - 1)
        elif last := in_any_way.get(name):
            again = ast.increment_lineno(ast.parse(f"{name} = {code}").body[0], last.lineno - 1)
            tree.body.insert(tree.body.index(last) + 1, again)
        else:
            raise InputError(f"attrs.{CONSTANTS} names {name}, which {path.name} does not assign")
    module = sys.modules[MODULE] = ModuleType(MODULE)
    vars(module).update({"__file__": str(path), _CONSTANTS: constants})
    exec(compile(tree, path, "exec"), vars(module))
    return module


def _assignments(tree: ast.Module) -> Iterator[tuple[str, ast.Assign]]:
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            yield ast.unparse(statement.targets[0]).strip("()"), statement


def seed(number: int) -> None:
    random.seed(number)
    np.random.seed(number)
    torch.manual_seed(number)


def maker(
    model_class: Any, module: ModuleType, seed: Callable[[int], object] = seed
) -> Callable[[], Any]:
    """A weight that names no dtype gets the case's `dtype`, if that is one to compute in."""
    constants = vars(module).get(_CONSTANTS, {})
    dtype = DTYPES.get(stated_dtype(constants))
    is_default = dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    # A solution's file is loaded once for all cases, and may have its own copy of the constant.
    own = vars(inspect.getmodule(model_class) or module)
    for name in (name for name in constants if dtype_of(vars(module).get(name))):
        if type(own.get(name)) is type(vars(module)[name]):
            own[name] = vars(module)[name]

    def make() -> Any:
        usual = torch.get_default_dtype()
        torch.set_default_dtype(dtype if is_default else usual)
        try:
            seed(WEIGHTS_SEED)
            arguments = module.get_init_inputs() if hasattr(module, "get_init_inputs") else []
            seed(WEIGHTS_SEED)
            return model_class(*arguments)
        finally:
            torch.set_default_dtype(usual)

    return make


def dtype_of(value: Any) -> Any:
    """The dtype that it is or names, if any."""
    return DTYPES.get(str(value).removeprefix("torch."))


def keywords(function: Any, attrs: Mapping[str, Any], positional: int) -> dict[str, Any]:
    """The attrs that it has parameters for. Others may be there for a formula's sake."""
    if not (attrs := {name: value for name, value in attrs.items() if name != CONSTANTS}):
        return {}
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:  # An extension's function does not say.
        return {}
    taken = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    named = attrs.keys() if takes_any else {each.name for each in parameters}
    return {name: attrs[name] for name in attrs if name in named and name not in taken[:positional]}
