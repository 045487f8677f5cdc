"""An implementation's source files, found without running them, and its version hash."""

import ast
import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zoo.errors import errors_in
from zoo.results import Implementation
from zoo.solution_files import SOLUTION_SUFFIX, read_solution
from zoo.text import read_file

# Any file that is named counts towards the hash. Only code is published, never a key or data.
CODE_SUFFIXES = (".py", ".cu", ".cuh", ".c", ".cc", ".cpp", ".h", ".hpp", ".inl", ".ptx", ".cl")
CPP_SUFFIXES = (".cpp", ".cc")
CUDA_SUFFIX = ".cu"
# Of a file that has `solution(...)`.
NATIVE_SUFFIXES = (CUDA_SUFFIX, *CPP_SUFFIXES)
# One that is never closed runs to the end. Failing there instead would take quadratic time.
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?', re.DOTALL)
_PYTHON_COMMENT_OR_STRING = re.compile(
    r"""(?sx) \#[^\n]* | (?:\A|:\n)\s*"{3}.*?"{3} | ("{3}|'{3}|["'])((?:\\.|[^\\])*?)(?:\1|\Z)"""
)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_HEADER = re.compile(r'#[ \t]*include[ \t]*["<](\w[\w+/.-]{0,200})[">]')
_QUOTED_FOLDER = re.compile(r"""(?<=["'])(?:\./)?\w[\w/-]{0,200}(?=["'])""")
_MAX_PUBLISHED_BYTES = 2**20
_QUOTED_NAME = re.compile(r"""(?<=["'])\w[\w+/. -]{0,200}\.\w{1,16}(?=\\?["'])""")
# Comments, and the blocks of a solution that the runner never runs.
_NEVER_RUNS = re.compile(r"(?m)^(?:def get_\w*inputs|if __name__).*(?:\n(?:[ \t].*)?$)*|# .*")
_HAS_KERNEL = re.compile(r"(?m)^(?:import|from) cupy\b|^from triton .*\bjit|triton\.jit|__global__")
_USES_CUDA = re.compile(r"""\.cuda\(|[(=] ?["']cuda|\.is_cuda|torch\.cuda\.(?:CUDAGraph|Stream)""")
_LOOKS_FIRST = re.compile(r"cuda\.is_available|if (?!not)[\w. (]{1,80}\.is_cuda|[=!]= ?.cuda")
_PYTHON_ENTRY = re.compile(
    r"(?m)^(?:def |class |from \.\S* import .*\b)?"
    r"(?:prepare|optimize|run|custom_kernel|ModelNew|Model)\b"
)
_LOOKS_UP = re.compile(r"__file__|\bsys\.path\b|\bimplementations\b")


def has_gpu_kernel(texts: Iterable[str]) -> bool:
    return any(_HAS_KERNEL.search(_NEVER_RUNS.sub("", text)) for text in texts)


def needs_gpu(texts: Iterable[str]) -> bool:
    """Whether this code has a GPU's kernel, or uses PyTorch's `cuda` without looking for one."""
    code = "\n".join(_NEVER_RUNS.sub("", text) for text in texts)
    return bool(
        _HAS_KERNEL.search(code) or (_USES_CUDA.search(code) and not _LOOKS_FIRST.search(code))
    )


def read_implementation(name: str, path: Path) -> Implementation:
    """The main file's own name plays no part in the hash, so a renamed copy is the same version."""
    if path.suffix == SOLUTION_SUFFIX:
        solution = read_solution(path)
        shown = {
            n: text for n, text in solution.sources.items() if len(text) <= _MAX_PUBLISHED_BYTES
        }
        return Implementation(name, solution.digest, shown)
    hasher, source = hashlib.sha256(), {}
    for file in source_files(path):
        relative = file.relative_to(path.parent).as_posix()
        if file.suffix in CODE_SUFFIXES and file.stat().st_size <= _MAX_PUBLISHED_BYTES:
            source[relative] = _text(file)
            digest = hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n"))
        else:
            with file.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256")
        hasher.update(f"{'' if file == path else relative!a}".encode() + digest.digest())
    return Implementation(name, hasher.hexdigest(), source)


def source_files(path: Path) -> list[Path]:
    """The file, then each below its folder that it imports or names in quotes, transitively."""
    found, waiting, include_paths = {path}, [path], _include_paths(path)
    while waiting:
        for file in _mentioned(waiting.pop(), include_paths):
            if file not in found and _is_file(file):
                found.add(file)
                waiting.append(file)
    return [path, *sorted(found - {path})]


def named_files(path: Path) -> list[Path]:
    """Those of its source files that it names itself."""
    return list(filter(_is_file, _mentioned(path, _include_paths(path))))


def has_python_entry(path: Path) -> bool:
    return _is_file(path) and bool(_PYTHON_ENTRY.search(_text(path)))


def reaches(user: Path, module: Path) -> bool:
    """Whether a file links to, imports or names a module in the folder above its own."""
    if user.name == module.name or not _is_file(user):
        return False
    text, name = _text(user), re.escape(module.stem)
    named = rf"""(?m)^\s*(?:from|import) [\w., ]*\b{name}\b|\b{name}\.py["']"""
    return user.samefile(module) or bool(_LOOKS_UP.search(text) and re.search(named, text))


class EntryPoint(NamedTuple):
    name: str
    is_template: bool
    is_device_code: bool


def entry_point(path: Path) -> EntryPoint | None:
    """The function that a native file offers. Its parameters are left to the compiler to read."""
    code = native_code(path)
    found = []
    for name in ("solution", "solve"):
        if named := re.search(rf"(?<![\w.>:]){name}\s*\(", code):
            declaration = re.split(r"[;{}]|^\s*#.*", code[: named.start()], flags=re.M)[-1]
            is_template = bool(re.search(r"\btemplate\s*<\s*\w", declaration))
            on_device = "__global__" in declaration or "__device__" in declaration
            found.append(EntryPoint(name, is_template, on_device and "__host__" not in declaration))
    return min(found, key=lambda entry: entry.is_device_code, default=None)


def native_code(path: Path) -> str:
    """That of the file and its local headers, without comments and strings."""
    texts = (_text(file) for file in included_files(path))
    return "\n".join(_COMMENT_OR_STRING.sub(" ", text) for text in texts)


def uncommented(file: Path) -> str:
    """Its code. Python's docstrings are left out, and its other strings are read as C++."""
    native = partial(_COMMENT_OR_STRING.sub, " ")
    if file.suffix != ".py":
        return native(_text(file))
    return _PYTHON_COMMENT_OR_STRING.sub(
        lambda found: native(found.expand(r"\n\2\n").replace(r"\n", "\n")), _text(file)
    )


def included_files(path: Path) -> list[Path]:
    """The code among its source files, and the local headers outside its folder too."""
    found: dict[Path, Path] = {}
    waiting = source_files(path)
    for file in waiting:
        if file.suffix in CODE_SUFFIXES and _is_file(file) and file.resolve() not in found:
            found[file.resolve()] = file
            waiting += (file.parent / name for name in _INCLUDE.findall(_text(file)))
    return list(found.values())


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False  # A quoted sentence may be too long for a file's name.


def _include_paths(path: Path) -> list[Path]:
    """The folders that a launcher may give its compiler, as with `extra_include_paths`."""
    names = _QUOTED_FOLDER.findall(_text(path)) if path.suffix == ".py" else []
    return [path.parent / name for name in set(names) if (path.parent / name).is_dir()]


def _mentioned(file: Path, include_paths: Iterable[Path]) -> Iterator[Path]:
    if file.suffix not in CODE_SUFFIXES:
        return
    text = _text(file)
    headers = [name for name in _HEADER.findall(text) if ".." not in name]
    yield from (folder / name for folder in include_paths for name in headers)
    yield from (file.parent / name for name in _QUOTED_NAME.findall(text) if ".." not in name)
    if file.suffix == ".py":
        # As in Path(__file__).with_suffix(".cu").
        suffixes = (s for s in CODE_SUFFIXES if f'"{s}"' in text or f"'{s}'" in text)
        yield from map(file.with_suffix, suffixes)
        for module in _relative_imports(text):
            yield file.parent.joinpath(*module).with_suffix(".py")
            yield file.parent.joinpath(*module, "__init__.py")


def _relative_imports(text: str) -> Iterator[list[str]]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level == 1:
            package = node.module.split(".") if node.module else []
            yield from (package[:depth] for depth in range(1, len(package) + 1))
            yield from ([*package, alias.name] for alias in node.names)


def _text(file: Path) -> str:
    with errors_in(file):
        data = read_file(file)
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\0", "\ufffd")
