"""Building a C++ file for this CPU, once for each state of its code."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.devices.emulated.build import cache_dir, compiler_version, find_compiler
from runner.reasons import CaseFailure, Reason
from zoo.results import Scalar

_HERE = Path(__file__).resolve().parent
_FLAGS = ("-std=gnu++20", "-O3", "-march=native", "-fPIC", "-pthread", "-w")
# A function of the user's is then itself, even if the C library has one of that name.
_LINK_FLAGS = ("-shared", "-fvisibility=protected", "-Wl,--no-undefined")


def build(path: Path, function: str, macros: Mapping[str, Scalar], uses_openmp: bool) -> Path:
    """The library that holds the adapter for that function."""
    defined = {**macros, "ZOO_FUNCTION": function}
    flags = [*_FLAGS, *["-fopenmp"] * uses_openmp]
    flags += [f"-D{name}={int(v) if isinstance(v, bool) else v}" for name, v in defined.items()]
    sources = ["-include", str(_HERE / "elements.h"), "-include", str(path), "-x", "c++"]
    sources.append(str(_HERE / "adapter.h"))
    # With the macros, which also say what this CPU can do.
    text = _compile([*flags, "-E", "-dD", *sources], path)
    key = hashlib.sha256(repr((compiler_version(), flags)).encode() + text).hexdigest()[:32]
    library = cache_dir() / f"cpu-{key}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent, prefix="build-") as folder:
            draft = Path(folder, "library.so")
            _compile([*flags, *_LINK_FLAGS, *sources, "-o", str(draft)], path)
            draft.replace(library)
    return library


def included_files(path: Path) -> list[Path]:
    """Those that are no system headers, wherever they lie."""
    text = os.fsdecode(_compile([*_FLAGS, "-E", "-x", "c++", str(path)], path))
    names = re.findall(r'^# \d+ "([^"<]+)"(?: [12])?$', text, re.MULTILINE)
    return sorted({Path(name).resolve() for name in names})


def _compile(arguments: Sequence[str], path: Path) -> bytes:
    if (compiler := find_compiler()) is None:
        why = "no C++ compiler was found; install g++ or clang++, or set CXX"
        raise CaseFailure(Reason.UNAVAILABLE, why)
    env = os.environ | {"LC_ALL": "C"}
    done = subprocess.run([*compiler, *arguments], env=env, capture_output=True)
    if done.returncode:
        raise CaseFailure(Reason.BUILD, _explain(done.stderr.decode(errors="replace"), path))
    return done.stdout


def _explain(log: str, path: Path) -> str:
    """The first error comes first, as tables show one line; and paths are the user's own."""
    log = log.replace(f"{path.parent}{os.sep}", "")
    lines = [line for line in log.splitlines() if "<command-line>:" not in line or "error" in line]
    first = next((line for line in lines if re.search("error|undefined reference", line)), "")
    if str(_HERE) in first:
        first = f"{path.name} must define one function solution(...), in no namespace or class"
    return "\n".join([first, *lines]).strip()
