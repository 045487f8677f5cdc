"""The three ways in which a kernel's folder says what is right. Nothing here runs their code."""

import ast
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from zoo.text import read_file

TIMED_KINDS = ("cpu", "cuda")

_NOT_CODE = ("kernel.toml", "cases.json")


@dataclass(frozen=True)
class NumpyProblem:
    """reference.py computes the answer, and cases.json holds the cases."""

    file_name: ClassVar[str] = "reference.py"

    def files(self, folder: Path) -> list[Path]:
        """Those whose content decides what is right."""
        return _used_files(folder / self.file_name)

    def code_hash(self, folder: Path) -> str | None:
        """Of those files. None if the folder lacks its reference."""
        return hash_of(self.files(folder), folder)


@dataclass(frozen=True)
class TorchProblem:
    """The table `[torch]`: the reference is written in PyTorch."""

    # Whether it defines `Model`, as KernelBench's do, and not a function `run`.
    is_model: bool = False
    has_weights: bool = False
    # The model has dropout, which would make its output random.
    turns_dropout_off: bool = False
    # Inputs of shape [] that are passed as tensors. The others are Python numbers.
    scalar_tensors: Sequence[str] = ()
    # What its set calls it: a definition's name, or a file's such as level1/23_Softmax.py.
    source: str = ""
    # Whether it is one of GPU MODE's tasks, which brings its own generator and checker.
    is_task: bool = False

    @property
    def file_name(self) -> str:
        return "reference.py" if self.is_task else "problem.py"

    def files(self, folder: Path) -> list[Path]:
        return _used_files(folder / self.file_name)

    def code_hash(self, folder: Path) -> str | None:
        how = [self.is_model, self.turns_dropout_off, sorted(map(str, self.scalar_tensors))]
        return hash_of(self.files(folder), folder, how)


@dataclass(frozen=True)
class ProgramProblem:
    """The folder's own program prints result documents, in place of a reference and cases."""

    # Its benchmark.py, or its kernel.toml if that names a `command`.
    file_name: str
    command: Sequence[str] = ()
    # The kinds of device that it runs on, and its deadline.
    devices: Sequence[str] = TIMED_KINDS
    timeout_s: float | None = None

    def files(self, folder: Path) -> list[Path]:
        return []

    def code_hash(self, folder: Path) -> None:
        """It is its own judge, so an edit makes a new version of it, and no new problem."""


Problem = NumpyProblem | TorchProblem | ProgramProblem


def _used_files(main: Path) -> list[Path]:
    """The file, then those below its folder that it imports or names, transitively."""
    found = [main] if main.is_file() else []
    for file in found:
        named = _named_files(tree, file.parent) if (tree := parse(file)) else ()
        # Unlike Path's, this takes any text, however long.
        found += [p for p in dict.fromkeys(named) if p not in found and os.path.isfile(p)]  # noqa: PTH113
    return found


def _named_files(tree: ast.Module, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        modules = []
        match node:
            case ast.Import(names):
                modules = [alias.name for alias in names]
            case ast.ImportFrom(module, names, 0 | 1):
                modules = [f"{module or ''}.{alias.name}".lstrip(".") for alias in names]
            case ast.Constant(str() as text) if text not in _NOT_CODE and ".." not in text:
                yield from [] if text.startswith("/") else [folder / text]
        for parts in (module.split(".") for module in modules):
            for stem in (folder.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                yield from (stem.with_name(f"{stem.name}.py"), stem / "__init__.py")


def parse(file: Path) -> ast.Module | None:
    try:
        return ast.parse(read_file(file)) if file.suffix == ".py" else None
    except (SyntaxError, ValueError):
        return None


def hash_of(files: Sequence[Path], folder: Path, settings: Sequence[object] = ()) -> str | None:
    contents: dict[str, Any] = {}
    for file in files:
        if tree := parse(file):
            content = _plain(tree)
        else:
            content = hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        contents[file.relative_to(folder).as_posix()] = content
    text = json.dumps([contents, settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest() if files else None


def _plain(node: Any) -> Any:
    """A syntax tree without its docstrings, the same under every release of Python.

    `ast.dump` is not: each release adds fields, which are empty in code that an older one can read.
    """
    match node:
        case list():
            return [_plain(item) for item in node if not _says_nothing(item)]
        case ast.Constant(value):
            return f"{value:#x}" if type(value) is int else ascii(value)
        case ast.JoinedStr(parts):
            # Some releases leave an empty text among an f-string's parts.
            return ["JoinedStr", [part for part in _plain(parts) if part != "''"]]
        case ast.AST():
            fields = ((name, _plain(value)) for name, value in ast.iter_fields(node))
            return [type(node).__name__, {name: value for name, value in fields if value}]
    return node


def _says_nothing(node: Any) -> bool:
    match node:
        case ast.Expr(ast.Constant(str())) | ast.Pass():
            return True
    return False
