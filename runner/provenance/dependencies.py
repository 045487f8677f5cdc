"""What a loaded implementation depends on besides its hashed files: libraries, and other code.

This runs in the implementation's process, where `sys.path` is as the implementation left it. It
goes by what the source names, in functions too, and not by what the calls happen to load. So the
answer is the same whichever cases run, and `--stale` can have it without measuring.
"""

import ast
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Set
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from itertools import product
from pathlib import Path

from runner.provenance.git import files_named, repository_of
from zoo.software import IMPORTED_CODE, LIBRARIES, OTHER_LIBRARIES
from zoo.sources import CODE_SUFFIXES, has_gpu_kernel, included_files, named_files, source_files

# An empty file that marks the root of a repository whose files were copied to another machine.
COPY_MARK = ".copy-of-repository"

_BUILT = (".so", ".cubin", ".fatbin", ".ptx")
_SUFFIXES = (*CODE_SUFFIXES, *_BUILT)
_QUOTED_FILE = re.compile(
    rf"""["']([\w+/. -]{{0,200}}\w(?:{"|".join(map(re.escape, _SUFFIXES))}))\\?["']"""
)
_EXTENDS_PATH = re.compile(r"\bsys\.path\b|\baddsitedir\b|\bfrom sys import .*\bpath\b")
_EXTENDS_PATH_LATER = re.compile(r"(?m)^[ \t].*\b(?:sys\.path|addsitedir)\b")
_IMPORTS_BY_TEXT = re.compile(r"""\b(?:import_module|__import__)\(\s*["'](\w[\w.]*)["']\s*[,)]""")
_LOADS = re.compile(
    r"""\b(?:import_module|__import__)\((?!\s*["']\w[\w.]*["']\s*[,)])"""
    r"|\b(?:spec_from_file_location|SourceFileLoader|runpy|load_library|CDLL|exec\()"
)
_ASKS_DEVICE = re.compile(r"""(?i)\.is_c(?:uda|pu)|cuda\.\w|["']cuda|\.device(?:\.type)? *[=!]=""")
_QUOTED_FOLDER = re.compile(r"""["']([\w+/.~ -]{1,200})["']""")
_RUNNERS_OWN = ("runner", "zoo")
_NAMES_SHOWN = 5


def describe(path: Path, loaded_before: Collection[str]) -> dict[str, str]:
    """Entries for a document's environment. `loaded_before` names the modules that preceded it."""
    hashed = {file.resolve() for file in source_files(path)}
    root = _root_of(path)
    loaded = set(map(Path.resolve, _module_files(loaded_before, _RUNNERS_OWN)))
    # Those of the project, however they were imported.
    project = {file for file in loaded if file.is_relative_to(root) and not _is_installed(file)}
    code = {file: file.name for file in project}
    libraries = {name for name in LIBRARIES if name in sys.modules}
    waiting, seen = sorted(hashed | project), hashed | project
    names: set[str] = set()
    while waiting:
        file = waiting.pop()
        code |= {found: found.name for found in _quoted_files(file, hashed, root)}
        for name in sorted(_imports(file) - names):
            names.add(name)
            if not (places := _places(name) or _places_added_later(name, file, root)):
                continue
            if any(map(_is_installed, places)):
                libraries.add(name)
                continue
            files = code_files(places)
            code |= dict.fromkeys(files, name)
            waiting += sorted(files & loaded - seen)
            seen |= files & loaded
    outside = {file: name for file, name in code.items() if file not in hashed}
    return _library_versions(libraries) | _imported_code(outside)


def unchecked_on_cpu(
    path: Path, loaded_before: Collection[str], left_out: Set[Path], *, has_run: bool
) -> str:
    """Why the user's code may have a GPU's kernel, if it may.

    Once it `has_run`, all that it needs on the CPU is loaded. What else it could load counts too,
    and so does a load that cannot be followed, if the code asks which device it is on.
    """
    files = _module_files(loaded_before, (*_RUNNERS_OWN, *LIBRARIES))
    # Triton lists every kernel, also one under an alias or in a module that has no name.
    jit = getattr(sys.modules.get("triton.runtime.jit"), "_triton_jit_function_registry", {})
    listed = {Path(kernel.fn.__code__.co_filename).resolve() for kernel in jit.values()}
    loaded, root = {file.resolve() for file in files}, _root_of(path)
    waiting, seen, asks, hidden = sorted(loaded | listed), {*left_out}, False, []
    for file in waiting:
        if file in seen or _is_installed(file):
            continue
        seen.add(file)
        if file in listed or has_gpu_kernel([text := _text(file)]):
            return f"{file.name} has a kernel for a GPU"
        waiting += map(Path.resolve, source_files(file))
        if has_run:
            named = [*_quoted_files(file, seen, root), *_may_import(file, root)]
            waiting += filter(None, named)
            asks |= bool(_ASKS_DEVICE.search(text))
            is_lost = None in named and _EXTENDS_PATH_LATER.search(text)
            is_computed = _LOADS.search(text) and not _QUOTED_FILE.search(text)
            if is_lost or is_computed or (file.suffix in _BUILT and file not in loaded):
                hidden.append(file)
    return f"{hidden[0].name} may load a kernel for a GPU" if asks and hidden else ""


def _may_import(file: Path, root: Path) -> Iterator[Path | None]:
    """The very modules, and not all of their packages. None for one that is not found."""
    by_text = ((0, name) for name in _IMPORTS_BY_TEXT.findall(_text(file)))
    for level, name in (*_import_names(file), *by_text):
        top, *rest = name.split(".")
        if not top or (not level and top in {*sys.stdlib_module_names, *_RUNNERS_OWN, *LIBRARIES}):
            continue
        places = [file.joinpath(*[".."] * level).resolve() / top] if level else _places(top)
        if not (level or top in sys.modules):
            places += _places_added_later(top, file, root)
            yield from [] if places else [None]
        for place, depth in product(places, range(len(rest) + 1)):
            stem = place.with_name(top).joinpath(*rest[:depth])
            found = (*stem.parent.glob(f"{stem.name}.*"), *stem.glob("__init__.py"))
            yield from (each.resolve() for each in found if each.suffix in (".py", ".so"))


def _module_files(loaded_before: Collection[str], left_out: Collection[str]) -> list[Path]:
    return [
        Path(file)
        for name, module in list(sys.modules.items())
        if name not in loaded_before and name.partition(".")[0] not in left_out
        # Some modules answer to any attribute, or import more when they are asked for one.
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        if Path(file).is_absolute()
    ]


def own_code(path: Path) -> tuple[set[Path], set[Path]]:
    """Every file that it may use, libraries aside; and the folders that some are imported from.

    Unlike `describe`, it needs no process that has loaded the file.
    """
    root, waiting = _root_of(path), [path]
    found: set[Path] = set()
    folders: set[Path] = set()
    # A package is listed once, and whole, so no file of it is followed through all the others.
    listed: set[Path] = set()
    in_packages: set[Path] = set()
    while waiting:
        if (file := Path(os.path.normpath(waiting.pop()))) in found:
            continue
        found.add(file)
        if file in in_packages and file.suffix == ".py":
            waiting += named_files(file)
        else:
            waiting += [*source_files(file), *included_files(file)]
        waiting += _quoted_files(file, (), root)
        for name in _imports(file) - {*_RUNNERS_OWN, *LIBRARIES}:
            on_path = _places(name)
            places = on_path or _places_added_later(name, file, root)
            if not any(map(_is_installed, places)):
                waiting += (files := code_files(set(places) - listed))
                in_packages |= files if all(place.is_dir() for place in places) else set()
                listed.update(places)
                folders.update(place.parent for place in on_path)
    return found, folders


def _root_of(path: Path) -> Path:
    copies = (folder for folder in path.parents if (folder / COPY_MARK).exists())
    return next(copies, None) or repository_of(path) or path.parent


def _files_named(name: str, root: Path) -> list[Path]:
    return list(root.rglob(name)) if (root / COPY_MARK).exists() else files_named(name, root)


def _imports(file: Path) -> set[str]:
    """The top-level names that it imports, those of the standard library aside."""
    names = {name.partition(".")[0] for level, name in _import_names(file) if not level}
    return names - {*sys.stdlib_module_names, "__main__"}


def _import_names(file: Path) -> Iterator[tuple[int, str]]:
    """Each with the number of its leading dots."""
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
                yield from ((level, f"{package}.{each.name}".strip(".*")) for each in node.names)


def _places(name: str) -> list[Path]:
    """A package's folders or a module's file, without importing it."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):
            found = spec.submodule_search_locations or filter(None, [spec.origin])
            return [Path(place).resolve() for place in found if Path(place).exists()]
    return []


def _places_added_later(name: str, file: Path, root: Path) -> list[Path]:
    """For a file that extends `sys.path` inside a function, which has not run yet.

    The module is sought in each folder that the file quotes, beside and above the file, and then
    in the project.
    """
    if not _EXTENDS_PATH.search(text := _text(file)):
        return []
    quoted = [os.path.expanduser(each) for each in set(_QUOTED_FOLDER.findall(text))]  # noqa: PTH111
    folders = [str(start / each) for each in sorted(quoted) for start in (file.parent, root)]
    folders += map(str, file.parents[:2])
    if (spec := PathFinder.find_spec(name, folders)) and spec.origin:
        return [Path(place).resolve() for place in spec.submodule_search_locations or [spec.origin]]
    packages = (each.parent for each in _files_named(f"{name}/__init__.py", root))
    found = [each.resolve() for each in (*_files_named(f"{name}.py", root), *packages)]
    return [each for each in found if not _is_installed(each)]


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace") if file.suffix in CODE_SUFFIXES else ""
    return ""


def _quoted_files(file: Path, hashed: Collection[Path], root: Path) -> Iterator[Path]:
    """Such as "../csrc/kernel.cu". One that is not beside the file is sought in the project."""
    known = {each.name for each in hashed}
    for name in sorted(set(_QUOTED_FILE.findall(_text(file)))):
        beside = file.parent / name
        if beside.is_file():
            found = [beside]
        else:
            found = [] if beside.name in known else _files_named(beside.name, root)
        for each in found:
            if not _is_installed(each := each.resolve()):
                yield from map(Path.resolve, source_files(each))


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or path.is_relative_to(
        Path(ast.__file__).resolve().parent
    )


def code_files(places: Iterable[Path]) -> set[Path]:
    files = (file for at in places for file in (at.rglob("*") if at.is_dir() else [at]))
    return {file.resolve() for file in files if file.suffix in _SUFFIXES and file.is_file()}


def _digest(files: Iterable[Path]) -> str:
    """Of their contents alone, so that another checkout of the same code gives the same."""
    digests = []
    for file in files:
        with suppress(OSError), file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:12]


def _imported_code(names_by_file: dict[Path, str]) -> dict[str, str]:
    if not (names := sorted(set(names_by_file.values()))):
        return {}
    more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
    return {IMPORTED_CODE: f"{', '.join(names[:_NAMES_SHOWN])}{more} ({_digest(names_by_file)})"}


def _library_versions(names: Collection[str]) -> dict[str, str]:
    versions = {name: _version(name) for name in sorted(names)}
    others = [f"{name} {version}" for name, version in versions.items() if name not in LIBRARIES]
    listed = {OTHER_LIBRARIES: ", ".join(others)} if others else {}
    return {name: version for name, version in versions.items() if name in LIBRARIES} | listed


def _version(name: str) -> str:
    if name in LIBRARIES and (version := getattr(sys.modules.get(name), "__version__", None)):
        return str(version)
    found = [metadata.distribution(each) for each in sorted(set(_distributions().get(name, ())))]
    version = "/".join(dict.fromkeys(each.version for each in found))
    # One that pip built from a folder or a repository may change under the same number.
    is_local = name not in LIBRARIES and any(each.read_text("direct_url.json") for each in found)
    if version and not is_local:
        return version
    return f"{version} ({_digest(code_files(_places(name)))})".strip()


_distributions = cache(metadata.packages_distributions)
