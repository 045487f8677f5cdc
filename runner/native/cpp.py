"""Building a C++ file for this CPU."""

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.devices.emulated import build
from runner.devices.emulated.program import LINK_FLAGS, SECTION_FLAGS
from runner.native.unit import Unit
from runner.reasons import CaseFailure, Reason
from zoo.cases.dtypes import C_TYPES
from zoo.sources import native_code

_FLAGS = ("-std=gnu++20", "-O3", "-march=native", "-fPIC", "-pthread", "-w", *SECTION_FLAGS)


class CppCompiler:
    element_types = C_TYPES

    def load(self, unit: Unit) -> ctypes.CDLL:
        uses_openmp = re.search(r"#\s*pragma\s+omp\b|\bomp_\w+\(", native_code(unit.path))
        flags = [*_FLAGS, f"-I{unit.path.parent}", *["-fopenmp"] * bool(uses_openmp)]
        with build.workshop() as folder:
            unit.write(folder / "unit.cpp")
            # With the macros, which also say what this CPU can do.
            text = _compile([*flags, "-E", "-dD", "unit.cpp"], unit, folder)
            library = build.cached_path(*flags, text)
            if not library.exists():
                _compile([*flags, "unit.cpp", "-shared", *LINK_FLAGS, "-ounit.so"], unit, folder)
                (folder / "unit.so").replace(library)
        return ctypes.CDLL(str(library))

    def versions(self) -> dict[str, str]:
        return {"compiler": build.compiler_version()}

    def included_files(self, path: Path) -> list[Path]:
        arguments = [*_FLAGS, f"-I{path.parent}", "-E", "-xc++", str(path)]
        text = _compile(arguments, Unit(path, "", {}), path.parent)
        names = re.findall(r'^# \d+ "([^"<]+)"(?: [12])?$', text, re.MULTILINE)
        return sorted({(path.parent / name).resolve() for name in names})

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def stream(self) -> int:
        return 0

    def running(self) -> None:
        return None


def _compile(arguments: Sequence[str], unit: Unit, folder: Path) -> str:
    if build.find_compiler() is None:
        why = "no C++ compiler was found; install g++ or clang++, or set CXX"
        raise CaseFailure(Reason.UNAVAILABLE, why)
    if (done := build.run_compiler(list(arguments), folder)).returncode:
        raise unit.failure(done.stderr)
    return done.stdout
