"""The parameters that a `solution` declares, and whether a case's arguments fit them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runner.reasons import CaseFailure, Reason
from zoo.cases import Signature
from zoo.cases.arguments import Argument

# The emulator's own names for CUDA's types.
_EMULATED_NAMES = {
    "emu::Float16<10>": "__half",
    "emu::Float16<7>": "__nv_bfloat16",
    "emu::Float8<3>": "__nv_fp8_e4m3",
    "emu::Float8<2>": "__nv_fp8_e5m2",
}
# A class is known by its name and size, so that a project's own half type fits too.
_BY_NAME = (
    ("bfloat16", 2, "bfloat|bf16"),
    ("float16", 2, "half|float16|fp16|f16"),
    ("float8_e4m3fn", 1, "e4m3"),
    ("float8_e5m2", 1, "e5m2"),
)


@dataclass(frozen=True)
class Parameter:
    is_pointer: bool
    is_const: bool
    # Of the value, or of what the pointer points to.
    kind: str
    size: int
    type_name: str

    @property
    def dtype(self) -> str | None:
        for dtype, size, pattern in _BY_NAME:
            if self.size == size and re.search(pattern, self.type_name, re.IGNORECASE):
                return dtype
        if self.kind in ("float", "int", "uint"):
            return f"{self.kind}{8 * self.size}"
        return "bool" if self.kind == "bool" else None

    @property
    def is_stream(self) -> bool:
        return self.is_pointer and self.type_name == "CUstream_st"

    def __str__(self) -> str:
        if self.is_stream:
            return "cudaStream_t"
        return f"{'const ' * self.is_const}{self.type_name}{'*' * self.is_pointer}"


def with_real_names(text: str) -> str:
    for emulated, real in _EMULATED_NAMES.items():
        text = text.replace(emulated, real)
    return text


def read_parameters(description: str) -> list[Parameter]:
    """From adapter.h's lines."""
    parameters = []
    for line in description.splitlines():
        form, constness, kind, size, spelling = line.split(" ", 4)
        name = spelling.partition("Type = ")[2].removesuffix("]")
        name = _EMULATED_NAMES.get(name, name)
        parameters.append(Parameter(form == "pointer", constness == "const", kind, int(size), name))
    return parameters


def check_fit(
    function: str,
    parameters: Sequence[Parameter],
    arguments: Sequence[Argument],
    case: Signature,
    types: Mapping[str, str],
) -> None:
    """A function of another form fails. One for other dtypes, or for smaller sizes, is skipped."""
    if fault := _other_form(parameters, arguments, case):
        declared = ", ".join(map(str, parameters))
        expected = f"void {function}({', '.join(_declare(a, case, types) for a in arguments)})"
        raise CaseFailure(Reason.BUILD, f"expected {expected}\nIt takes ({declared}): {fault}.")
    tensors = {**case.inputs, **case.outputs}
    for parameter, (name, value) in zip(parameters, arguments, strict=True):
        if value is None and parameter.kind != "void":
            if parameter.dtype != (dtype := tensors[name].dtype_name):
                raise CaseFailure(
                    Reason.UNSUPPORTED, f"{name} is {dtype}, but it takes {parameter}"
                )
        elif value is not None and parameter.kind in ("int", "uint"):
            bits = 8 * parameter.size - (parameter.kind == "int")
            if not -(2**bits) * (parameter.kind == "int") <= value < 2**bits:
                raise CaseFailure(Reason.UNSUPPORTED, f"{name} = {value} does not fit {parameter}")


def _other_form(
    parameters: Sequence[Parameter], arguments: Sequence[Argument], case: Signature
) -> str | None:
    if len(parameters) != len(arguments):
        return f"that is {len(parameters)} parameters, and not {len(arguments)}"
    for number, (parameter, (name, value)) in enumerate(zip(parameters, arguments, strict=True), 1):
        subject = f"parameter {number} gets {name}, so it"
        if value is None and (parameter.is_stream or not parameter.is_pointer):
            return f"{subject} must be a pointer"
        if value is None and parameter.is_const and name in case.outputs:
            return f"{subject} is written to and cannot be const"
        if value is not None and (parameter.is_pointer or parameter.kind == "other"):
            return f"{subject} must be a number"
        if isinstance(value, float) and not value.is_integer() and parameter.kind != "float":
            return f"{subject} must be a float or a double"
    return None


def _declare(argument: Argument, case: Signature, types: Mapping[str, str]) -> str:
    name, value = argument
    tensor = case.outputs.get(name) or case.inputs.get(name)
    if value is None and tensor:
        const = "const " * (name not in case.outputs)
        return f"{const}{types.get(tensor.dtype_name, 'void')}* {name}"
    return f"{'float' if isinstance(value, float) else 'int'} {name}"
