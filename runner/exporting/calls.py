"""A kernel's cases as the calls that an exported package can tell apart: its kernels.json."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from zoo.cases import CaseDefinition, Tensor, passes
from zoo.cases.constants import CONSTANTS
from zoo.catalog import KernelFolder
from zoo.errors import InputError
from zoo.problems.reference import Reference

Table = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """Cases that differ only in their data."""

    table: Table
    forward: list[CaseDefinition] = field(default_factory=list)
    backward: list[CaseDefinition] = field(default_factory=list)


def describe(
    kernel: KernelFolder, reference: Reference, has_gains: bool
) -> tuple[Table, list[Call]]:
    """Strides take making the inputs, and matter only if some entry `has_gains`."""
    form = "numpy" if not kernel.torch else "model" if kernel.torch.is_model else "function"
    forward = [case for case in kernel.cases if not passes.is_backward(case.signature)]
    if not forward:
        raise InputError("it has no forward case")
    longest = sorted(forward, key=lambda case: -len(case.signature.inputs))
    names = list(dict.fromkeys(name for case in longest for name in case.signature.inputs))
    table: Table = {"form": form, "inputs": names, "weights": [], "scratch": list(kernel.scratch)}
    table |= {"turns_dropout_off": bool(kernel.torch and kernel.torch.turns_dropout_off)}
    weights_of: Any = _weights(kernel, table) if form == "model" else lambda _: []
    calls: dict[str, Call] = {}
    for case in forward:
        inputs = _inputs(case, reference, has_gains and bool(kernel.torch))
        weights = weights_of(json.dumps(case.signature.attrs.get(CONSTANTS, {})))
        if calls and table["weights"] != [each["name"] for each in weights]:
            raise InputError("its Model has other weights from case to case")
        table["weights"] = [each["name"] for each in weights]
        described = {
            "inputs": [*inputs.values(), *weights] if kernel.torch else [*map(inputs.get, names)],
            "outputs": [_tensor(name, each) for name, each in case.signature.outputs.items()],
            "attrs": dict(case.signature.attrs),
        }
        key = json.dumps(described, sort_keys=True)
        call = calls.setdefault(key, Call({"name": case.name, **described, "winners": {}}))
        call.forward.append(case)
        call.backward.extend(each for each in kernel.cases if passes.is_backward_of(each, case))
    return table | {"cases": [call.table for call in calls.values()]}, list(calls.values())


def _inputs(case: CaseDefinition, reference: Reference, may_stride: bool) -> dict[str, Table]:
    if may_stride and any(data["kind"] == "generated" for data in case.data.values()):
        reference.inputs(case)
    scalars, strides = reference.scalars(case), reference.strides(case)
    return {
        name: _tensor(name, tensor)
        | ({"value": scalars[name].item()} if name in scalars else {})
        | ({"strides": list(strides[name])} if name in strides else {})
        for name, tensor in case.signature.inputs.items()
    }


def _tensor(name: str, tensor: Tensor) -> Table:
    return {"name": name, "dtype": tensor.dtype_name, "shape": list(tensor.shape)}


def _weights(kernel: KernelFolder, table: Table) -> Any:
    from runner.exporting.runtime.arrays import dtype_of
    from runner.exporting.runtime.torch_references import ModelReference

    reference = ModelReference(kernel.path, table)

    @cache
    def of(constants: str) -> Sequence[Table]:
        source = reference.source_of({"attrs": {CONSTANTS: json.loads(constants)}})
        model = reference.build(source)
        if fixed := _fixed_tensors(model):
            other = _fixed_tensors(reference.build(source, shift=1))
            if drawn := [name for name in fixed if not fixed[name].equal(other[name])]:
                raise InputError(f"its Model's {drawn[0]} is random, and no parameter to pass")
        return [
            {
                "name": name,
                "dtype": dtype_of(t),
                "shape": list(t.shape),
                "strides": list(t.stride()),
            }
            for name, t in model.named_parameters()
        ]

    return of


def _fixed_tensors(model: Any) -> Table:
    """Those that a call cannot replace: its buffers and plain attributes."""
    held = (pair for layer in model.modules() for pair in (vars(layer) | layer._buffers).items())
    return {name: value for name, value in held if hasattr(value, "data_ptr")}
