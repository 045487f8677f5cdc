"""What is compiled for a user's file (the adapter, the macros, the file, two exports), and how."""

import ctypes
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.native.parameters import with_real_names
from runner.reasons import CaseFailure, Reason
from runner.sandbox.inside import SOURCE_FOLDER
from runner.toolchain.cxx import compiler_version
from runner.toolchain.toolkit import with_colons
from zoo.cases.dtypes import CUDA_TYPES
from zoo.results import Scalar

_HERE = Path(__file__).resolve().parent
# What a unit may include, besides the user's files.
HEADERS = (_HERE / "adapter.h", _HERE / "elements.h")
_EXPORTS_NAME = "the runner's adapter"
_EXPORTS = """
KERNEL_ZOO_EXPORT const char* kernel_zoo_parameters() {{
    return kernel_zoo_adapter::kernel_zoo_describe(&{0});
}}
KERNEL_ZOO_EXPORT const char* kernel_zoo_call(const void* kernel_zoo_values) {{
    return kernel_zoo_adapter::kernel_zoo_apply(&{0}, kernel_zoo_values);
}}
"""
# The header that has each element type of a template.
_TYPE_HEADERS = {
    "zoo::": f'"{_HERE / "elements.h"}"',
    "__half": "<cuda_fp16.h>",
    "__nv_bfloat16": "<cuda_bf16.h>",
    "__nv_fp8": "<cuda_fp8.h>",
}


@dataclass(frozen=True)
class Unit:
    path: Path
    # Such as `solution` or `solution<float>`.
    function: str
    macros: Mapping[str, Scalar]

    @property
    def head(self) -> str:
        wanted = [header for name, header in _TYPE_HEADERS.items() if f"<{name}" in self.function]
        if self.path.suffix != ".cu":
            wanted = [_TYPE_HEADERS["zoo::"]]
        return "".join(f"#include {header}\n" for header in [f'"{_HERE / "adapter.h"}"', *wanted])

    @property
    def body(self) -> str:
        values = {n: int(v) if isinstance(v, bool) else v for n, v in self.macros.items()}
        macros = "".join(f"#define {name} {value}\n" for name, value in values.items())
        exports = _EXPORTS.format(self.function)
        return f'{macros}#include "{self.path}"\n#line 1 "{_EXPORTS_NAME}"{exports}'

    def write(self, file: Path) -> None:
        file.write_bytes(os.fsencode(self.head + self.body))

    def failure(self, log: str) -> CaseFailure:
        """The first error comes first, as tables show one line; and paths are the user's own."""
        log = with_real_names(with_colons(log).replace(f"{self.path.parent}{os.sep}", ""))
        lines = [line for line in log.splitlines() if not re.search(r"\bunit\.c(u|pp)\b", line)]
        is_error = re.compile(r"\berror\b|fatal").search
        first = next(filter(is_error, [*lines, *log.splitlines()]), "")
        if str(_HERE) in first or _EXPORTS_NAME in first:
            first = (
                f"{self.path.name} must define one function solution(...), in no namespace or "
                "class, and have no bracket left open. In place of overloads, write a template"
            )
            lines = []
        if first.endswith("No such file or directory"):
            if not self.path.is_relative_to(SOURCE_FOLDER):
                first += "; list its folder in the variable CPATH"
            elif self.path.suffix != ".cu" and re.search(r"error: '?cuda\w*\.h", first):
                first += "; CUDA must be in a .cu file"
            else:
                first += "; submit it too, or remove the #include"
        if missing := re.search(r"undefined reference to `.*'", log):
            first = f"{missing[0]}: {self.path.name} must include the file that defines it"
        return CaseFailure(
            Reason.BUILD, "\n".join([first, *(x for x in lines if x != first)]).strip()
        )


class Compiler(ABC):
    """One of the three ways to build a unit and to call it."""

    # What a template is given for each dtype.
    element_types = CUDA_TYPES

    @abstractmethod
    def load(self, unit: Unit) -> ctypes.CDLL:
        """Built once for each state of its code. Raises CaseFailure."""

    @abstractmethod
    def included_files(self, path: Path) -> list[Path]:
        """Those that are no system headers, wherever they lie."""

    def versions(self) -> dict[str, str]:
        """For a document's environment."""
        return {"compiler": compiler_version()}

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def stream(self) -> int:
        """The runner's, as a cudaStream_t. On the emulated device, this CuPy is the fake."""
        import cupy

        return int(cupy.cuda.get_current_stream().ptr)

    def running(self) -> AbstractContextManager[None]:
        """What a call of CUDA code is made within."""
        return nullcontext()
