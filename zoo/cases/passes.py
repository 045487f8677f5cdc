"""The backward case of a problem in PyTorch.

It has the attr `"pass": "backward"`. Its inputs are the forward pass's, then the gradient from
above: `dy`, or `d_<output>` for each of several floating outputs. Its outputs are `grad_<name>`,
for inputs and parameters.
"""

from dataclasses import replace
from itertools import takewhile

from zoo.cases import CaseDefinition, Signature
from zoo.cases.constants import CONSTANTS, stated_dtype
from zoo.errors import InputError

PASS, BACKWARD, GRAD = "pass", "backward", "grad_"


def is_backward(case: Signature) -> bool:
    return case.attrs.get(PASS) == BACKWARD


def is_narrow(case: Signature) -> bool:
    """Whether it computes in 16 bits."""
    names = [tensor.dtype_name for tensor in (*case.inputs.values(), *case.outputs.values())]
    return any("float16" in name for name in (*names, stated_dtype(case.attrs.get(CONSTANTS))))


def gradients(case: Signature) -> list[str]:
    """Those that autograd is to prepare for. A plain forward case has none."""
    named = case.attrs.get(PASS)
    return list(case.outputs) if named == BACKWARD else named if isinstance(named, list) else []


def upstream(case: Signature) -> list[str]:
    """The inputs that are gradients from above."""

    def is_one(name: str) -> bool:
        tensor = case.inputs[name]
        is_float = tensor.shape and "float" in tensor.dtype_name
        return bool(name.startswith("d_") and is_float and GRAD + name not in case.outputs)

    if not is_backward(case):
        return []
    if "dy" in case.inputs and case.inputs["dy"].shape:
        return ["dy"]
    if names := list(takewhile(is_one, reversed([*case.inputs]))):
        return names[::-1]
    advice = "dy, or d_OUTPUT for each of several outputs; that of a scalar has the shape [1]"
    raise InputError(f"a backward case's inputs must end with {advice}")


def forward_of(case: CaseDefinition) -> CaseDefinition:
    """The forward pass that precedes a backward one. Its attr lists the gradients to come."""
    own, above = case.signature, upstream(case.signature)
    signature = replace(
        own,
        inputs={name: tensor for name, tensor in own.inputs.items() if name not in above},
        outputs={
            f"forward {'output' if name == 'dy' else name[2:]}": own.inputs[name] for name in above
        },
        attrs={**own.attrs, PASS: list(own.outputs)},
    )
    return replace(case, signature=signature, data={n: case.data[n] for n in signature.inputs})


def is_backward_of(other: CaseDefinition, case: CaseDefinition) -> bool:
    own = case.signature
    if is_backward(own) or other.signature.attrs != {**own.attrs, PASS: BACKWARD}:
        return False
    first = forward_of(other)
    return (first.signature.inputs, first.data) == (own.inputs, case.data)
