"""Writing an exported package: the winners' sources, kernels.json, and a copy of the runtime."""

import json
import keyword
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from string import Template

from runner.exporting.calls import Table
from runner.exporting.choosing import Choice
from runner.native.compilers import CppCompiler, EmulatorCompiler
from runner.native.solution import Solution
from runner.native.unit import HEADERS
from zoo.cases.arguments import arguments_of
from zoo.cases.dtypes import dtype_named
from zoo.catalog import KernelFolder
from zoo.errors import InputError, some_of
from zoo.sources import CUDA_SUFFIX, NATIVE_SUFFIXES

TABLE = "kernels.json"

_TEMPLATE = Path(__file__).with_name("package_init.txt")
_OWN_NAMES = ("apply", "undo", "stats")
_RUNTIME = ("runner.exporting.runtime.dispatch", "kernel_zoo._modules")
_OUR_IMPORT = re.compile(r"^( *)from ((?:runner|zoo)\.[\w.]+) import (.*)", re.MULTILINE)
_BUILDS = re.compile(r"cpp_extension|ctypes|cffi|cupy")


@dataclass(frozen=True)
class Exported:
    kernel: KernelFolder
    table: Table
    choices: Sequence[Choice]

    @property
    def function(self) -> str:
        name = re.sub(r"\W", "_", self.kernel.name)
        is_taken = keyword.iskeyword(name) or name in _OWN_NAMES
        return f"kernel_{name}" if is_taken or not name[0].isalpha() else name

    @property
    def cases_without_winner(self) -> list[str]:
        won = {case.name for choice in self.choices for case in choice.cases}
        return [case.name for case in self.kernel.cases if case.name not in won]

    @property
    def usage(self) -> str:
        return f"{self.function}({', '.join([*self.table['inputs'], *self.table['weights']])})"


def check_place(folder: Path) -> None:
    """An earlier export is replaced, but nothing else."""
    if not folder.name.isidentifier() or keyword.iskeyword(folder.name):
        raise InputError(f'--into names the package, and "{folder.name}" cannot be imported')
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    try:
        written = {*json.loads((folder / TABLE).read_bytes())["files"], TABLE}
    except (OSError, ValueError, LookupError, TypeError):
        written = set()
    if others := [name for name in _files_in(folder) if name not in written]:
        raise InputError(f"{folder} holds {some_of(others)}, which no export wrote; choose another")


def write_package(folder: Path, kernels: Sequence[Exported], readme: str) -> None:
    """It appears whole or not at all."""
    functions = [each.function for each in kernels]
    if twice := [each.kernel.name for each in kernels if functions.count(each.function) > 1]:
        raise InputError(f"{some_of(twice)} would have one function's name; export them apart")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".exporting-") as staging:
        (draft := Path(staging, "new")).mkdir()
        tables = {each.kernel.name: _write_kernel(each, draft / "_kernels") for each in kernels}
        _copy_runtime(draft / "_runtime")
        lines = (
            f'{each.function} = _package.kernels["{each.kernel.name}"].function' for each in kernels
        )
        parts = {"functions": "\n".join(lines), "names": json.dumps([*_OWN_NAMES, *functions])}
        _write(draft / "__init__.py", Template(_TEMPLATE.read_text()).substitute(parts))
        _write(draft / "README.md", readme)
        _write(draft / TABLE, json.dumps({"kernels": tables, "files": _files_in(draft)}, indent=1))
        if folder.exists():
            folder.rename(Path(staging, "old"))
        draft.rename(folder)


def _files_in(folder: Path) -> list[str]:
    files = (file.relative_to(folder) for file in folder.rglob("*") if not file.is_dir())
    return sorted(file.as_posix() for file in files if "__pycache__" not in file.parts)


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")


def _write_kernel(exported: Exported, root: Path) -> Table:
    kernel, folder = exported.kernel, root / exported.kernel.name
    for file in [*kernel.problem.files(kernel.path), *kernel.path.glob("modules.json")]:
        (target := folder / file.relative_to(kernel.path)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    for choice in exported.choices:
        place = f"submission-{choice.submission_id}"
        for name, text in choice.code.source.items():
            _write(folder / place / name, text)
        on_device = choice.call.table["winners"].setdefault(choice.run.device.name, {})
        on_device[choice.mode] = {"folder": place, **_winner(choice, kernel, folder / place)}
    return exported.table | {"usage": exported.usage}


def _winner(choice: Choice, kernel: KernelFolder, folder: Path) -> Table:
    case, main = choice.call.forward[0], choice.code.entry
    tunables = {**case.signature.tunables, **choice.tuned.get(case.name, {})}
    is_native = main.endswith(NATIVE_SUFFIXES)
    builds = is_native or any(map(_BUILDS.search, choice.code.source.values()))
    winner: Table = {"file": main, "tunables": tunables}
    winner["needs_alignment"] = builds or choice.run.device.kind == "cuda"
    if not is_native:
        return winner
    specs = {each["name"]: each for each in choice.call.table["inputs"] if each}
    scalars = {
        n: dtype_named(s["dtype"]).type(s["value"]) for n, s in specs.items() if "value" in s
    }
    inputs = {
        n: replace(t, strides=specs[n].get("strides")) for n, t in case.signature.inputs.items()
    }
    signature = replace(case.signature, inputs=inputs, tunables=tunables)
    arguments = arguments_of(kernel.signature, signature, scalars)
    # Only their names for the element types are needed here.
    compiler = EmulatorCompiler() if main.endswith(CUDA_SUFFIX) else CppCompiler()
    unit = Solution(folder / main, compiler).build_for(signature, arguments, lambda unit: unit)
    unit = replace(unit, path=Path(main))
    code = unit.head.replace(f"{HEADERS[0].parent}/", "") + unit.body
    return winner | {"unit": code, "arch": choice.run.arch, "arguments": arguments}


def _copy_runtime(folder: Path) -> None:
    """Those of our modules that it needs, side by side, so that it imports nothing of ours."""
    _write(folder / "__init__.py", "")
    for header in HEADERS:
        shutil.copyfile(header, folder / header.name)
    modules = list(_RUNTIME)

    def relative(found: re.Match[str]) -> str:
        indent, module, names = found.groups()
        is_package = _file_of(module).name == "__init__.py"
        needed = [f"{module}.{name}" for name in names.split(", ")] if is_package else [module]
        modules.extend(each for each in needed if each not in modules)
        return f"{indent}from .{'' if is_package else _file_of(module).stem} import {names}"

    for file in map(_file_of, modules):
        with (folder / file.name).open("x", encoding="utf-8") as copy:
            copy.write(_OUR_IMPORT.sub(relative, file.read_text("utf-8")))


def _file_of(module: str) -> Path:
    spec = find_spec(module)
    assert spec
    return Path(str(spec.origin))
