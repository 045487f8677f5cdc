"""A problem's PyTorch code, as the reference, the baselines and the importer all run it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np
import torch

from runner.pytorch.problem_file import WEIGHTS_SEED, maker
from runner.pytorch.weights import Build, ModelWeights
from zoo.cases import Signature
from zoo.cases.nesting import listed
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem

Result = TypeVar("Result")

# Where a loaded problem keeps the values for its constant parameters.
VALUES = "__zoo_values__"


def set_up() -> None:
    """float32 means float32: by default cuDNN rounds to TF32, ten times beyond the tolerance."""
    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)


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
