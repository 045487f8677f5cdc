"""The parts of requests, back from JSON."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runner.reasons import CaseFailure, Reason
from zoo.cases import Signature, Tensor
from zoo.cases.dtypes import dtype_named
from zoo.problem_kinds import TorchProblem
from zoo.results import Scalar

Answer = dict[str, Any]
Declared = dict[str, list[Scalar]]


class _Tunables(dict[str, Scalar]):
    """`tunables[name]` falls back on the first declared value; `get` keeps its own default."""

    def __init__(self, given: Mapping[str, Scalar], declared: Declared) -> None:
        super().__init__(given)
        self._declared = declared

    def __missing__(self, name: str) -> Scalar:
        return self._declared[name][0]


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


def read_scalars(digits: Mapping[str, str], case: Signature) -> dict[str, Any]:
    return {
        name: np.frombuffer(bytes.fromhex(text), case.inputs[name].dtype)[0]
        for name, text in digits.items()
    }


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
