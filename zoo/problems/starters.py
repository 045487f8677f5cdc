"""Files to start an implementation from. Each runs as it is, and lacks only the answer."""

import keyword
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from textwrap import indent, wrap

from zoo.cases import CaseDefinition, Tensor, passes
from zoo.cases.arguments import Argument, arguments_of
from zoo.cases.case_data import make_array
from zoo.cases.dtypes import C_TYPES, CUDA_TYPES
from zoo.cases.task_data import DATA, RETURNS
from zoo.catalog import KernelFolder
from zoo.errors import InputError, excerpt
from zoo.text import decode, read_file

_TO_DO = "Your code goes here. It must write every element of {}."
# The words of C++ that are no keywords of Python, and that people do call tensors.
_RESERVED = {"auto", "bool", "char", "const", "default", "delete", "double", "float", "int", "long"}
_RESERVED |= {"new", "short", "signed", "switch", "template", "this", "union", "stream", "T"}
_TRITON_KERNEL = """import triton
import triton.language as tl


@triton.jit
def kernel(pointer, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
"""


@dataclass(frozen=True)
class Starter:
    language: str
    file_name: str
    text: str


def starters(kernel: KernelFolder) -> list[Starter]:
    """A model's weights exist only in PyTorch, so a problem that has some gets no other language.

    Nor does one whose cases are all backward.
    Raises InputError if the folder cannot be read.
    """
    in_pytorch = [
        Starter("PyTorch", "mine_torch.py", _pytorch(kernel, with_triton=False)),
        Starter("Triton", "mine_triton.py", _pytorch(kernel, with_triton=True)),
    ]
    if not (cases := _forward_cases(kernel)) or (kernel.torch and kernel.torch.has_weights):
        return in_pytorch
    others = [
        Starter("CUDA", "mine.cu", _native(kernel, is_cuda=True)),
        Starter("C++", "mine.cpp", _native(kernel, is_cuda=False)),
        Starter("NumPy or CuPy", "mine.py", _prepare(cases[0], "{}", "")),
    ]
    return [*in_pytorch, *others] if kernel.torch else [*others, *in_pytorch]


def _forward_cases(kernel: KernelFolder) -> list[CaseDefinition]:
    return [c for c in kernel.cases if not (kernel.torch and passes.is_backward(c.signature))]


def _variable(name: str) -> str:
    word = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return f"{word}_" if keyword.iskeyword(word) or word in _RESERVED or not word else word


def _to_do(case: CaseDefinition) -> str:
    return _TO_DO.format(" and ".join(map(_variable, case.signature.outputs)))


def _shown(tensor: Tensor) -> str:
    return f"{tensor.dtype_name}{list(tensor.shape)}"


def _prepare(case: CaseDefinition, wrap: str, launch: str) -> str:
    signature = case.signature
    lines = [
        f"{_variable(name)} = {(wrap if is_array else '{}').format(f'{side}[{name!r}]')}"
        f"  # such as {_shown(tensor)}"
        for side, tensors in (("inputs", signature.inputs), ("outputs", signature.outputs))
        for name, tensor in tensors.items()
        for is_array in [tensor.shape or side == "outputs"]
    ]
    body = indent("\n".join([*lines, f"# {_to_do(case)}", *filter(None, [launch])]), " " * 8)
    attrs = f"    # case.attrs holds {', '.join(map(ascii, signature.attrs))}.\n"
    return (
        "def prepare(case):  # not timed: compile and allocate here\n"
        f"{attrs * bool(signature.attrs)}    def run(inputs, outputs):  # timed\n{body}\n\n"
        "    return run\n"
    )


def _pytorch(kernel: KernelFolder, *, with_triton: bool) -> str:
    case = (_forward_cases(kernel) or [passes.forward_of(kernel.cases[0])])[0]
    inputs = list(map(_variable, case.signature.inputs))
    outputs = [_variable(n) for n in case.signature.outputs if n not in case.signature.in_place]
    arrays = [name for name, tensor in case.signature.inputs.items() if tensor.shape]
    first = _variable([*arrays, *case.signature.outputs][0])
    launch = f"kernel[(1,)]({first}, BLOCK=128)" * with_triton
    top = f"import torch\n{_TRITON_KERNEL * with_triton}\n\n"
    if kernel.torch is None:
        return top + _prepare(case, "torch.from_dlpack({})", launch)
    if kernel.torch.is_task:
        return _custom_kernel(case, top, with_triton=with_triton)
    if not kernel.torch.is_model:
        body = indent(f"# {_to_do(case)}\n{launch or 'pass'}", " " * 4)
        head = f"def run({', '.join([*inputs, *outputs])}):  # or leave out the outputs, and return"
        return f"{top}{head} them\n{body}\n"
    zeros = "torch.zeros_like(answer)"
    zeros = zeros if len(outputs) == 1 else "[torch.zeros_like(each) for each in answer]"
    lines = [
        "# Your code goes here, in place of these lines.",
        *filter(None, [launch]),
        f"answer = super().forward({', '.join(inputs)})",
        f"return {zeros}",
    ]
    problem = decode(read_file(kernel.reference_file)).rstrip()
    return (
        f"{problem}\n\n\n{top}class ModelNew(Model):\n    def forward(self, {', '.join(inputs)}):\n"
        f"{indent(chr(10).join(lines), ' ' * 8)}\n"
    )


def _custom_kernel(case: CaseDefinition, top: str, *, with_triton: bool) -> str:
    signature = case.signature
    data, returns = (str(signature.attrs.get(key, "")) for key in (DATA, RETURNS))
    names = re.fullmatch(r"\((\w+,[\w, ]*)\)", data)
    outputs = list(map(_variable, signature.outputs))
    shown = wrap(f"data is such as {excerpt(data, 600)}", 90)
    lines = [f"{names[1]} = data"] if names else [f"# {line}" for line in shown]
    if not (names and {*outputs} <= {*names[1].split(", ")}):
        # Their sizes differ from case to case, so the reference is asked.
        top = f"from reference import ref_kernel\n{top}"
        lines += [
            "# Your code goes here, in place of these lines.",
            f"{returns} = ref_kernel(data)",
        ]
        lines += [f"{name} = torch.zeros_like({name})" for name in outputs]
    else:
        lines.append(f"# {_to_do(case)}")
    lines += [f"kernel[(1,)]({outputs[0]}, BLOCK=128)"] * with_triton
    body = indent("\n".join([*lines, f"return {returns}"]), " " * 4)
    return f"{top}def custom_kernel(data):\n{body}\n"


def _native(kernel: KernelFolder, *, is_cuda: bool) -> str:
    calls = [(case, _arguments(kernel, case)) for case in _forward_cases(kernel)[:200]]
    # Where cases differ in their tensors, the first sets the form.
    calls = [(case, found) for case, found in calls if len(found) == len(calls[0][1])]
    parameters = list(_parameters(calls, CUDA_TYPES if is_cuda else C_TYPES))
    template = "template <class T>\n" * any(re.search(r"\bT\*", each) for each in parameters)
    listed, to_do = ", ".join(parameters), _to_do(calls[0][0])
    headers = "#include <cstdint>\n"
    if not is_cuda:
        return f"{headers}\n{template}void solution({listed}) {{\n    // {to_do}\n}}\n"
    for header, name in (("fp16", "__half"), ("bf16", "__nv_bfloat16"), ("fp8", "__nv_fp8")):
        headers += f"#include <cuda_{header}.h>\n" * (name in listed)
    names = ", ".join(parameter.rpartition(" ")[2] for parameter in parameters)
    return (
        f"{headers}\n{template}__global__ void kernel({listed}) {{\n    // {to_do}\n}}\n\n"
        f"{template}void solution({listed}, cudaStream_t stream) {{\n"
        f"    kernel<<<1, 256, 0, stream>>>({names});\n}}\n"
    )


def _arguments(kernel: KernelFolder, case: CaseDefinition) -> list[Argument]:
    scalars = {}
    for name, tensor in case.signature.inputs.items():
        if not tensor.shape:
            scalars[name] = tensor.dtype.type(1)
            # The kernel's own generators are code, which the server does not run.
            with suppress(KeyError, InputError):
                scalars[name] = make_array(tensor, case.data[name], folder=case.folder)[()]
    return arguments_of(kernel.signature, case.signature, scalars)


def _parameters(
    calls: Sequence[tuple[CaseDefinition, list[Argument]]], types: dict[str, str]
) -> Iterator[str]:
    leading: list[str] = []
    for position, (name, value) in enumerate(calls[0][1]):
        if value is not None:
            is_real = any(isinstance(arguments[position].value, float) for _, arguments in calls)
            yield f"{'float' if is_real else 'int64_t'} {_variable(name)}"
            continue
        dtypes = [
            {**case.signature.inputs, **case.signature.outputs}[arguments[position].name].dtype_name
            for case, arguments in calls
        ]
        # A template is given the type of the first tensor.
        leading = leading or dtypes
        if len(set(dtypes)) == 1:
            element = types.get(dtypes[0], "void")
        else:
            element = "T" if dtypes == leading else "void"
        const = "const " * (name not in calls[0][0].signature.outputs)
        yield f"{const}{element}* {_variable(name)}"
