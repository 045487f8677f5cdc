"""A problem's PyTorch code, as the reference, the baselines and the importer all run it."""

import ast
import inspect
import random
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np
import torch

from runner.pytorch.weights import Build, ModelWeights
from zoo.cases import CONSTANTS as CONSTANTS
from zoo.cases import Signature, stated_dtype
from zoo.cases.nesting import listed
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem

Result = TypeVar("Result")

# KernelBench's. `Model` and `ModelNew` are each built after it, and a case's own inputs drawn.
WEIGHTS_SEED = 42
# The name of a loaded problem.
MODULE = "zoo_problem"
# Where a loaded problem keeps the values for its constant parameters.
VALUES = "__zoo_values__"
# And the constants that it was loaded with.
_CONSTANTS = "__zoo_constants__"
DTYPES = {name: each for name, each in vars(torch).items() if isinstance(each, torch.dtype)}


def set_up() -> None:
    """float32 means float32: by default cuDNN rounds to TF32, ten times beyond the tolerance."""
    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)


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


def maker(model_class: Any, module: ModuleType) -> Callable[[], Any]:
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


def seed(number: int) -> None:
    random.seed(number)
    np.random.seed(number)
    torch.manual_seed(number)


@contextmanager
def shifting_seeds(number: int, usual: int = WEIGHTS_SEED) -> Iterator[None]:
    """A generator that seeds itself would give the same numbers in every fresh draw."""

    def shifted(set_seed: Any, bits: int = 64) -> Any:
        return lambda seed: set_seed((int(seed) + number - usual) % 2**bits)

    class Generator(torch.Generator):  # type: ignore[misc]
        def manual_seed(self, seed: int) -> Any:
            return shifted(super().manual_seed)(seed)

    with (
        patch.multiple(torch, Generator=Generator, manual_seed=shifted(torch.manual_seed)),
        patch.object(np.random, "seed", shifted(np.random.seed, 32)),
    ):
        yield


def reference_of(
    module: ModuleType, problem: TorchProblem, device: Any, *, in_eval: bool = False
) -> Any:
    """The model with its checked weights, or the function."""
    name = "Model" if problem.is_model else "run"
    if (defined := getattr(module, name, None)) is None:
        raise InputError(f"defines no {name}")
    if not problem.is_model:
        return defined
    make = maker(defined, module)
    if device == "meta":
        model = make()
    elif (values := vars(module).get(VALUES)) is None:
        weights = ModelWeights(make)
        model, vars(module)[VALUES] = weights.model(), weights.values
    else:
        model = Build(make, values).model
    return ready(model, problem, device, in_eval=in_eval)


def ready(model: Any, problem: TorchProblem, device: Any, *, in_eval: bool) -> Any:
    """It stays in training mode, as in KernelBench, so batch norm uses the batch's statistics.

    Dropout is made to do nothing. Code that has some of its own goes by `self.training`, and then
    needs `in_eval`, which leaves only the norms in training mode.
    """
    model = model.to(device)
    if not problem.turns_dropout_off:
        return model
    for layer in model.modules():
        if in_eval:
            layer.training = isinstance(layer, torch.nn.modules.batchnorm._NormBase)
        elif isinstance(layer, torch.nn.modules.dropout._DropoutNd):
            layer.p = 0.0
        elif isinstance(layer, torch.nn.MultiheadAttention | torch.nn.RNNBase):
            layer.dropout = 0.0
    if not in_eval:
        for name in ("dropout", "dropout1d", "dropout2d", "dropout3d"):
            setattr(torch.nn.functional, name, _no_dropout)
    return model


def _no_dropout(
    input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> torch.Tensor:
    return input


def with_autograd_if_needed(attempt: Callable[[], Result]) -> tuple[Result, bool]:
    """It is off where it can be, as in KernelBench, so that a model records no graph."""
    try:
        return attempt(), False
    except RuntimeError as error:
        if not re.search("requires?[ _]grad", str(error)):
            raise
    with torch.enable_grad():
        return attempt(), True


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


def as_argument(name: str, scalar: Any, problem: TorchProblem, device: Any) -> Any:
    """For an input of shape [], which comes as a NumPy scalar."""
    if name not in problem.scalar_tensors:
        return scalar.item()
    return torch.tensor(scalar.item(), dtype=getattr(torch, scalar.dtype.name), device=device)


def with_in_place(returned: Any, case: Signature) -> dict[str, Any]:
    """Every output by its name, if the in-place ones were returned too."""
    values = listed(returned, list(case.outputs))
    if len(values) != len(case.outputs):
        return {}
    by_name = dict(zip(case.outputs, values, strict=True))
    shapes = (
        getattr(by_name[name], "shape", None) == case.outputs[name].shape for name in case.in_place
    )
    return by_name if all(shapes) else {}
