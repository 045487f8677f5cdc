"""The parts of requests, to JSON in the parent and back in the child."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from runner.reasons import CaseFailure, Reason
from zoo.cases import Signature, Tensor
from zoo.cases.dtypes import dtype_named
from zoo.problem_kinds import TorchProblem
from zoo.results import Scalar

if TYPE_CHECKING:  # A child has no use for it.
    from zoo.catalog import KernelFolder

Answer = dict[str, Any]
Declared = dict[str, list[Scalar]]


@dataclass
class BaseSession:
    """Each public method of a subclass is a request."""

    transfer_fd: int
    channel_fd: int


class _Tunables(dict[str, Scalar]):
    """`tunables[name]` falls back on the first declared value; `get` keeps its own default."""

    def __init__(self, given: Mapping[str, Scalar], declared: Declared) -> None:
        super().__init__(given)
        self._declared = declared

    def __missing__(self, name: str) -> Scalar:
        return self._declared[name][0]


def describe_case(signature: Signature, tunables: Mapping[str, Scalar] = {}) -> dict[str, Any]:
    inputs, outputs = (
        {name: (t.shape, t.dtype.name, t.strides) for name, t in side.items()}
        for side in (signature.inputs, signature.outputs)
    )
    return {
        "inputs": inputs,
        "outputs": outputs,
        "attrs": signature.attrs,
        "tunables": {**signature.tunables, **tunables},
        "scratch": signature.scratch,
    }


def read_case(case: Mapping[str, Any], declared: Declared | None = None) -> Signature:
    inputs, outputs = (
        {
            name: Tensor(tuple(shape), dtype_named(dtype), strides and tuple(strides))
            for name, (shape, dtype, strides) in side.items()
        }
        for side in (case["inputs"], case["outputs"])
    )
    tunables = _Tunables(case["tunables"], declared or {})
    return Signature(inputs, outputs, case["attrs"], tunables, tuple(case["scratch"]))


def describe_scalars(scalars: Mapping[str, Any]) -> dict[str, str]:
    """Rank-0 inputs, as the hexadecimal digits of their bytes."""
    return {name: value.tobytes().hex() for name, value in scalars.items()}


def read_scalars(digits: Mapping[str, str], case: Signature) -> dict[str, Any]:
    return {
        name: np.frombuffer(bytes.fromhex(text), case.inputs[name].dtype)[0]
        for name, text in digits.items()
    }


def describe_problem(kernel: "KernelFolder") -> dict[str, Any]:
    return {"path": str(kernel.reference_file), "table": vars(kernel.torch)}


def read_problem(problem: Mapping[str, Any]) -> tuple[Path, TorchProblem]:
    return Path(problem["path"]), TorchProblem(**problem["table"])


def declared_tunables(module: object) -> Declared:
    declared: Any = getattr(module, "TUNABLES", {})
    try:
        tunables = {
            name: [v.item() if isinstance(v, np.generic) else v for v in values]
            for name, values in declared.items()
            if isinstance(name, str) and not isinstance(values, str)
        }
        if len(tunables) == len(declared) and all(
            values and all(isinstance(value, Scalar) for value in values)
            for values in tunables.values()
        ):
            return tunables
    except (AttributeError, TypeError):
        pass
    raise CaseFailure(
        Reason.BUILD, 'TUNABLES must map names to values to try: {"BLOCK": [64, 128]}'
    )
