"""Building and calling a winner in C++ or CUDA, with the runner's flags and adapter."""

import ctypes
import hashlib
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from runner.devices.cpu_name import cpu_name
from runner.exporting.runtime.arrays import address, stream_of
from runner.native.flags import cpp_flags, nvcc_flags, nvcc_link_flags
from runner.native.values import values_of
from runner.toolchain.cache import cached_folder
from runner.toolchain.cxx import LINK_FLAGS, STANDARDS, compiler_version, run_compiler
from runner.toolchain.toolkit import find_toolkit

Run = Callable[[Mapping[str, Any], Mapping[str, Any]], Any]


def load(folder: Path, winner: Mapping[str, Any], gpu: int | None) -> Run:
    library = _library(folder, winner["unit"], winner["arch"], gpu)
    values, pointers = values_of(winner["arguments"])
    # It was checked on one thread, where a race between OpenMP's threads cannot show.
    has_openmp = hasattr(library, "omp_set_num_threads")

    def run(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        for slot, name in pointers:
            slot.pointer = address(array := outputs[name] if name in outputs else inputs[name])
        if gpu is not None:
            values[-1].pointer = stream_of(array)
        if has_openmp:
            threads = library.omp_get_max_threads()
            library.omp_set_num_threads(1)
        fault = library.kernel_zoo_call(values)
        if has_openmp:
            library.omp_set_num_threads(threads)
        if fault := fault or (gpu is not None and library.kernel_zoo_last_error()):
            raise RuntimeError(f"{winner['file']} failed: {fault.decode(errors='replace')}")

    return run


@cache
def _library(folder: Path, unit: str, arch: str, gpu: int | None) -> Any:
    """It may keep scratch memory, so each kernel and each GPU has its own."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    code = "\n".join([unit, *(file.read_text("utf-8") for file in files)])
    includes = [str(folder), str(Path(__file__).parent)]

    def build_cpp(made: Path) -> None:
        (made / "unit.cpp").write_text(unit, "utf-8")
        flags = [*cpp_flags(code), *(f"-I{each}" for each in includes)]
        flags += ["unit.cpp", "-shared", *LINK_FLAGS, "-ounit.so"]
        if (done := run_compiler(flags, made)).returncode:
            raise RuntimeError(done.stderr)

    def build_cuda(made: Path) -> None:
        if (toolkit := find_toolkit()) is None:
            raise RuntimeError("nvcc was not found; install the CUDA toolkit, or set NVCC")
        (made / "unit.cu").write_text(unit, "utf-8")
        headers = re.findall(r'#\s*include\s*[<"]([^>"]+)', code)
        flags = [*nvcc_flags(arch), "unit.cu", "-o", "unit.so", *nvcc_link_flags(toolkit, headers)]
        # nvcc passes its arguments through a shell, so these folders are none of them.
        for standard in STANDARDS:
            done = toolkit.run([f"-std=c++{standard}", *flags], made, CPATH=":".join(includes))
            if not done.returncode:
                return
        raise RuntimeError(done.stdout)

    key = hashlib.sha256(
        repr((str(folder), code, arch, gpu, cpu_name(), compiler_version())).encode()
    )
    built = cached_folder(
        f"winner-{key.hexdigest()[:32]}", build_cpp if gpu is None else build_cuda
    )
    library = ctypes.CDLL(str(built / "unit.so"))
    library.kernel_zoo_call.restype = ctypes.c_char_p
    if gpu is not None:
        library.kernel_zoo_last_error.restype = ctypes.c_char_p
    return library
