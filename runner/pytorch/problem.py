"""A problem's PyTorch code, as the reference, the baselines and the importer all run it."""

import ast
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from zoo.problem_kinds import TorchProblem

# KernelBench's. `Model` and `ModelNew` get the same weights because each is built after it.
WEIGHTS_SEED = 42
# The attr that holds a case's own values for the file's constants.
CONSTANTS = "constants"


def set_up() -> None:
    """float32 means float32: by default cuDNN rounds to TF32, ten times beyond the tolerance."""
    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)


class WithoutCuda(TorchFunctionMode):  # type: ignore[misc]
    """For a `get_inputs` that puts its tensors on the GPU, which is the runner's job."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.cuda:
            return args[0]

        def moved(value: Any) -> Any:
            is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
            return self._device if is_cuda else value

        return function(*map(moved, args), **{k: moved(v) for k, v in (kwargs or {}).items()})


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


def load_problem(path: Path, constants: Mapping[str, Any] = {}) -> ModuleType:
    """Run the file with other values for some constants. Sizes that it derives follow them."""
    tree = ast.parse(path.read_bytes(), path)
    assigned = dict(_assignments(tree))
    for name, value in constants.items():
        if name not in assigned:
            raise ValueError(f"attrs.{CONSTANTS} names {name}, which {path.name} does not assign")
        # JSON has no tuples.
        value = tuple(value) if isinstance(assigned[name].value, ast.Tuple) else value
        literal = ast.parse(repr(value), mode="eval").body
        assigned[name].value = ast.increment_lineno(literal, assigned[name].lineno - 1)
    module = sys.modules["zoo_problem"] = ModuleType("zoo_problem")
    module.__file__ = str(path)
    exec(compile(tree, path, "exec"), vars(module))
    return module


def _assignments(tree: ast.Module) -> Iterator[tuple[str, ast.Assign]]:
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            yield ast.unparse(statement.targets[0]).strip("()"), statement


def build_model(model_class: Any, module: ModuleType, problem: TorchProblem, device: Any) -> Any:
    """It stays in training mode, as in KernelBench, so batch norm uses the batch's statistics."""
    torch.manual_seed(WEIGHTS_SEED)
    arguments = module.get_init_inputs() if hasattr(module, "get_init_inputs") else []
    torch.manual_seed(WEIGHTS_SEED)
    model = model_class(*arguments).to(device)
    if problem.turns_dropout_off:
        model.eval()
        for layer in model.modules():
            if isinstance(layer, torch.nn.modules.batchnorm._NormBase):
                layer.train()
    return model


def reference_of(module: ModuleType, problem: TorchProblem, device: Any) -> Any:
    """The model, or the function."""
    name = "Model" if problem.is_model else "run"
    if (found := getattr(module, name, None)) is None:
        raise ValueError(f"defines no {name}")
    return build_model(found, module, problem, device) if problem.is_model else found


def as_argument(name: str, scalar: Any, problem: TorchProblem, device: Any) -> Any:
    """For an input of shape [], which comes as a NumPy scalar."""
    if name not in problem.scalar_tensors:
        return scalar.item()
    return torch.tensor(scalar.item(), dtype=getattr(torch, scalar.dtype.name), device=device)


def listed(returned: Any, names: list[str]) -> list[Any]:
    """One output, or several in order or by name."""
    if isinstance(returned, dict):
        return [returned[name] for name in names or returned]
    return list(returned) if isinstance(returned, tuple | list) else [returned]
