"""The compilers' flags for a `solution`. An exported package builds with the same."""

import re
from collections.abc import Sequence
from pathlib import Path

from runner.toolchain.cxx import LINK_FLAGS, SECTION_FLAGS
from runner.toolchain.toolkit import Toolkit

CPP_FLAGS = ("-std=gnu++20", "-O3", "-march=native", "-fPIC", "-pthread", "-w", *SECTION_FLAGS)
_NVCC_FLAGS = (
    *("-O3", "-w", "-lineinfo", "--expt-relaxed-constexpr", "--extended-lambda", "-Xptxas=-v"),
    f"-Xcompiler=-fPIC,{','.join(SECTION_FLAGS)}",
)
# adapter.h notes each call of these.
_WAITS = ("cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaEventSynchronize")
# Each is linked if a header whose name starts so is included.
_LIBRARIES = ("cublasLt", "cublas", "curand", "cufft", "cusparse", "cusolver", "cudnn")
# From Hopper on, the suffix "a" adds the instructions of that one architecture, such as wgmma.
_FIRST_WITH_SUFFIX = 90


def cpp_flags(code: str) -> list[str]:
    uses_openmp = re.search(r"#\s*pragma\s+omp\b|\bomp_\w+\(", code)
    return [*CPP_FLAGS, *["-fopenmp"] * bool(uses_openmp)]


def nvcc_flags(arch: str) -> list[str]:
    """`arch` is as in sm_90. Its flag comes last."""
    number = arch.removeprefix("sm_")
    number += "a" * (number.isdecimal() and int(number) >= _FIRST_WITH_SUFFIX)
    return [*_NVCC_FLAGS, f"-gencode=arch=compute_{number},code=sm_{number}"]


def nvcc_link_flags(toolkit: Toolkit, headers: Sequence[str]) -> list[str]:
    wanted = [n for n in _LIBRARIES if any(Path(header).name.startswith(n) for header in headers)]
    linker = [*(f"--wrap={name}" for name in _WAITS), "--as-needed"]
    linker += [flag.removeprefix("-Wl,") for flag in LINK_FLAGS]
    flags = ["-shared", f"-Xlinker={','.join(linker)}", *toolkit.link_flags(wanted)]
    # The very driver that is loaded, which in a container lies where ld does not look.
    found = re.search(r"/\S+/libcuda\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return [*flags, f"-Xlinker={found[0]}"] if found else flags
