"""Building a .cu file for a GPU. Building needs no GPU."""

import ctypes
import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.devices.emulated import build
from runner.devices.emulated.program import LINK_FLAGS, SECTION_FLAGS, STANDARDS, VENDOR_HEADER
from runner.native.toolkit import INSTALL_ADVICE, DeviceCode, Toolkit, find_toolkit
from runner.native.unit import Unit
from runner.reasons import CaseFailure, Reason
from zoo.cases.dtypes import CUDA_TYPES

_FLAGS = (
    *("-O3", "-w", "-lineinfo", "--expt-relaxed-constexpr", "--extended-lambda", "-Xptxas=-v"),
    f"-Xcompiler=-fPIC,{','.join(SECTION_FLAGS)}",
)
# nvcc reads these itself.
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
# adapter.h notes each call of these.
_WAITS = ("cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaEventSynchronize")
# Each is linked if a header whose name starts so is included.
_LIBRARIES = ("cublasLt", "cublas", "curand", "cufft", "cusparse", "cusolver", "cudnn")
# From Hopper on, the suffix "a" adds the instructions of that one architecture, such as wgmma.
_FIRST_WITH_SUFFIX = 90


class NvccCompiler:
    element_types = CUDA_TYPES

    def __init__(self, arch: str) -> None:
        """`arch` is as in sm_90."""
        if (toolkit := find_toolkit()) is None:
            raise CaseFailure(Reason.UNAVAILABLE, f"nvcc was not found; {INSTALL_ADVICE}")
        self._toolkit: Toolkit = toolkit
        number = arch.removeprefix("sm_")
        number += "a" * (number.isdecimal() and int(number) >= _FIRST_WITH_SUFFIX)
        self._flags = [*_FLAGS, f"-gencode=arch=compute_{number},code=sm_{number}"]

    def device_code(self, unit: Unit) -> DeviceCode:
        folder = self._compiled(unit)
        log, ptx = ((folder / name).read_text("utf-8", "replace") for name in ("log", "unit.ptx"))
        return DeviceCode(log, ptx, (folder / "unit.cubin").read_bytes())

    def load(self, unit: Unit) -> ctypes.CDLL:
        compiled = self._compiled(unit)
        if not (library := compiled / "unit.so").exists():
            headers = [Path(name).name for name in (compiled / "included").read_text().split("\n")]
            wanted = [n for n in _LIBRARIES if any(h.startswith(n) for h in headers)]
            linker = [*(f"--wrap={name}" for name in _WAITS), "--as-needed"]
            linker += [flag.removeprefix("-Wl,") for flag in LINK_FLAGS]
            with build.workshop() as folder:
                shutil.copy(compiled / "unit.o", folder)
                arguments = ["-shared", "unit.o", "-o", "unit.so", f"-Xlinker={','.join(linker)}"]
                arguments += [*self._toolkit.link_flags(wanted), self._flags[-1]]
                self._run([*arguments, *_driver_flags()], unit, folder)
                (folder / "unit.so").replace(library)
        return ctypes.CDLL(str(library))

    def _compiled(self, unit: Unit) -> Path:
        """The folder in the cache that holds the object file, and what nvcc made on the way."""
        with build.workshop() as folder:
            unit.write(folder / "unit.cu")
            included = self._dependencies(unit, folder)
            hasher = hashlib.sha256(repr((self.versions(), self._flags, included[1:])).encode())
            for file in included:
                hasher.update(hashlib.sha256(file.read_bytes()).digest())
            if not (compiled := build.cache_dir() / f"nvcc-{hasher.hexdigest()[:32]}").exists():
                (made := folder / "made").mkdir()
                (made / "log").write_text(self._compile(unit, folder), "utf-8")
                (made / "included").write_text("\n".join(ascii(str(f))[1:-1] for f in included))
                for suffix in ("o", "ptx", "cubin"):
                    next(folder.glob(f"unit*.{suffix}")).rename(made / f"unit.{suffix}")
                with suppress(OSError):  # Another process was quicker.
                    made.rename(compiled)
        return compiled

    def _compile(self, unit: Unit, folder: Path) -> str:
        failures = []
        for standard in STANDARDS:
            try:
                arguments = [*self._flags, f"-std=c++{standard}", "--keep", "-c", "unit.cu"]
                return self._run(arguments, unit, folder)
            except CaseFailure as failure:
                failures.append(failure)
        raise failures[0]

    def _dependencies(self, unit: Unit, folder: Path) -> list[Path]:
        """unit.cu first."""
        self._run([*self._flags, "-M", "unit.cu", "-o", "rule"], unit, folder)
        lines = os.fsdecode((folder / "rule").read_bytes()).partition(" : ")[2].splitlines()
        names = (line.removesuffix("\\").strip().replace("\\ ", " ") for line in lines)
        # It also lists the names in #line directives.
        return [folder / name for name in dict.fromkeys(names) if (folder / name).is_file()]

    def _run(self, arguments: Sequence[str], unit: Unit, folder: Path) -> str:
        # nvcc passes its arguments through a shell, so the user's folder is not one of them.
        folders = filter(None, [str(unit.path.parent), os.environ.get("CPATH")])
        done = self._toolkit.run(arguments, folder, CPATH=os.pathsep.join(folders))
        if not done.returncode:
            return done.stdout
        missing = re.search(r"fatal error: (\S+): No such file", done.stdout)
        if missing and VENDOR_HEADER.fullmatch(missing[1]):
            why = f"the CUDA toolkit in {self._toolkit.root} has no <{missing[1]}>"
            why += "; PyPI has cuBLAS and its like, as in pip install 'cuda-toolkit[cublas]==13.*'"
            raise CaseFailure(Reason.UNAVAILABLE, why)
        if unfit := re.search(r"Unsupported gpu arch.*|unsupported GNU version.*", done.stdout):
            raise CaseFailure(Reason.UNAVAILABLE, f"nvcc {self._toolkit.version}: {unfit[0]}")
        raise unit.failure(done.stdout)

    def versions(self) -> dict[str, str]:
        flags = " ".join(os.environ[name] for name in _FLAG_VARIABLES if name in os.environ)
        return {"nvcc": f"{self._toolkit.version} {flags}".strip()}

    def included_files(self, path: Path) -> list[Path]:
        with build.workshop() as folder:
            (folder / "unit.cu").write_bytes(os.fsencode(f'#include "{path}"\n'))
            files = [file.resolve() for file in self._dependencies(Unit(path, "", {}), folder)[1:]]
        systems = (self._toolkit.root, Path("/usr/include"), Path("/usr/lib"))
        return sorted({file for file in files if not any(map(file.is_relative_to, systems))})

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def stream(self) -> int:
        import cupy

        return int(cupy.cuda.get_current_stream().ptr)

    def running(self) -> None:
        return None


def _driver_flags() -> list[str]:
    """The very library that CuPy has loaded, which in a container lies where ld does not look."""
    found = re.search(r"/\S+/libcuda\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return [f"-Xlinker={found[0]}"] if found else []
