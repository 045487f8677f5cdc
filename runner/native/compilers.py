"""Building a `solution` for this CPU, for a GPU or for the emulator. Building needs no GPU."""

import ctypes
import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from runner.devices.emulated import host, settings
from runner.devices.emulated.errors import CompileException, NotEmulatedError
from runner.devices.emulated.program import VENDOR_HEADER, build_program
from runner.native.flags import CPP_FLAGS, cpp_flags, nvcc_flags, nvcc_link_flags
from runner.native.unit import Compiler, Unit
from runner.reasons import CaseFailure, Reason
from runner.toolchain.cache import build_folder, cached_folder
from runner.toolchain.cxx import LINK_FLAGS, STANDARDS, cached_path, run_compiler
from runner.toolchain.toolkit import INSTALL_ADVICE, DeviceCode, Toolkit, find_toolkit
from zoo.cases.dtypes import C_TYPES
from zoo.sources import native_code

# nvcc reads these itself.
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")


class CppCompiler(Compiler):
    element_types = C_TYPES

    def load(self, unit: Unit) -> ctypes.CDLL:
        flags = [*cpp_flags(native_code(unit.path)), f"-I{unit.path.parent}"]
        with build_folder() as folder:
            unit.write(folder / "unit.cpp")
            # With the macros, which also say what this CPU can do.
            text = _compile([*flags, "-E", "-dD", "unit.cpp"], unit, folder)
            library = cached_path(*flags, text)
            if not library.exists():
                _compile([*flags, "unit.cpp", "-shared", *LINK_FLAGS, "-ounit.so"], unit, folder)
                (folder / "unit.so").replace(library)
        return ctypes.CDLL(str(library))

    def included_files(self, path: Path) -> list[Path]:
        arguments = [*CPP_FLAGS, f"-I{path.parent}", "-E", "-xc++", str(path)]
        text = _compile(arguments, Unit(path, "", {}), path.parent)
        names = re.findall(r'^# \d+ "([^"<]+)"(?: [12])?$', text, re.MULTILINE)
        return sorted({(path.parent / name).resolve() for name in names})

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)


def _compile(arguments: Sequence[str], unit: Unit, folder: Path) -> str:
    if (done := run_compiler(arguments, folder)).returncode:
        raise unit.failure(done.stderr)
    return done.stdout


class NvccCompiler(Compiler):
    def __init__(self, arch: str) -> None:
        """`arch` is as in sm_90."""
        if (toolkit := find_toolkit()) is None:
            raise CaseFailure(Reason.UNAVAILABLE, f"nvcc was not found; {INSTALL_ADVICE}")
        self._toolkit: Toolkit = toolkit
        self._flags = nvcc_flags(arch)

    def device_code(self, unit: Unit) -> DeviceCode:
        folder = self._compiled(unit)
        log, ptx = ((folder / name).read_text("utf-8", "replace") for name in ("log", "unit.ptx"))
        return DeviceCode(log, ptx, (folder / "unit.cubin").read_bytes())

    def load(self, unit: Unit) -> ctypes.CDLL:
        compiled = self._compiled(unit)
        if not (library := compiled / "unit.so").exists():
            flags = nvcc_link_flags(self._toolkit, (compiled / "included").read_text().split("\n"))
            with build_folder() as folder:
                shutil.copy(compiled / "unit.o", folder)
                self._run(["unit.o", "-o", "unit.so", *flags, self._flags[-1]], unit, folder)
                (folder / "unit.so").replace(library)
        return ctypes.CDLL(str(library))

    def _compiled(self, unit: Unit) -> Path:
        """The folder in the cache that holds the object file, and what nvcc made on the way."""
        with build_folder() as folder:
            unit.write(folder / "unit.cu")
            included = self._dependencies(unit, folder)
            hasher = hashlib.sha256(repr((self.versions(), self._flags, included[1:])).encode())
            for file in included:
                hasher.update(hashlib.sha256(file.read_bytes()).digest())

            def fill(made: Path) -> None:
                (made / "log").write_text(self._compile(unit, folder), "utf-8")
                (made / "included").write_text("\n".join(ascii(str(f))[1:-1] for f in included))
                for suffix in ("o", "ptx", "cubin"):
                    next(folder.glob(f"unit*.{suffix}")).rename(made / f"unit.{suffix}")

            return cached_folder(f"nvcc-{hasher.hexdigest()[:32]}", fill)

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
        with build_folder() as folder:
            (folder / "unit.cu").write_bytes(os.fsencode(f'#include "{path}"\n'))
            files = [file.resolve() for file in self._dependencies(Unit(path, "", {}), folder)[1:]]
        systems = (self._toolkit.root, Path("/usr/include"), Path("/usr/lib"))
        return sorted({file for file in files if not any(map(file.is_relative_to, systems))})


class EmulatorCompiler(Compiler):
    """Where nvcc is at hand, it decides whether a failure is the file's or the emulator's."""

    def load(self, unit: Unit) -> ctypes.CDLL:
        arch = settings.current().arch
        try:
            library, is_doubtful = build_program(unit.head, unit.body, unit.path.parent, arch)
        except NotEmulatedError as error:
            raise CaseFailure(Reason.UNAVAILABLE, str(error)) from None
        except CompileException as error:
            failure = unit.failure(str(error))
            # nvcc is not asked to link.
            if "undefined reference" not in str(error) and _nvcc_refusal(unit) is None:
                why = f"nvcc builds it, but the emulator cannot: {failure.headline}"
                raise CaseFailure(Reason.UNAVAILABLE, why) from None
            raise failure from None
        if is_doubtful and (refusal := _nvcc_refusal(unit)) and refusal.reason is Reason.BUILD:
            raise refusal
        return host.load(library)

    def included_files(self, path: Path) -> list[Path]:
        """None are needed, as emulated results are never stored."""
        return []

    def running(self) -> AbstractContextManager[None]:
        return host.running()


def _nvcc_refusal(unit: Unit) -> CaseFailure | None:
    try:
        # Recent enough for nearly all that a file may use.
        NvccCompiler("sm_90").device_code(unit)
    except CaseFailure as failure:
        return failure
    return None
