"""From an implementation's file, of whichever kind, to something that has `prepare`."""

import fcntl
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.child.operations import follow_captures
from runner.child.requests import read_problem
from runner.devices.emulated.errors import NotEmulatedError
from runner.native.solution import Solution
from runner.native.unit import Compiler
from runner.reasons import CaseFailure, Reason
from runner.toolchain.cache import cache_dir
from zoo.device_traits import TRAITS
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem
from zoo.problems.loading import load_module
from zoo.results import DeviceKind
from zoo.solution_files import SOLUTION_SUFFIX, SolutionFile, read_solution
from zoo.sources import NATIVE_SUFFIXES, read_implementation


def load(
    path: Path, kind: DeviceKind, index: int, problem: Mapping[str, Any] | None
) -> tuple[Any, Path]:
    """A module, a Solution or a TorchSolution; and its file, which for a .json lies in the cache.

    PyTorch and the compilers are imported only by the children that need them.
    """
    if path.suffix in NATIVE_SUFFIXES:
        solution = Solution(path, _compiler(kind))
        solution.check_builds()
        return solution, path
    # Left to itself, Triton's interpreter gives wrong answers in bfloat16, and would be timed.
    os.environ.pop("TRITON_INTERPRET", None)
    _when_imported("triton.knobs", lambda knobs: setattr(knobs.runtime, "interpret", False))
    if kind == "emulated":
        _after_import("torch", "runner.pytorch.fake_cuda")
        _after_import("triton", "runner.pytorch.fake_triton")
        _after_import("torch.utils.cpp_extension", "runner.pytorch.fake_extensions")
    described = read_solution(path) if path.suffix == SOLUTION_SUFFIX else None
    source = read_problem(problem) if problem else None
    # The baseline `eager` has no import of its own.
    if described or (
        source and re.search(rb"torch|Model|Function|custom_kernel|\boptimize\b", path.read_bytes())
    ):
        path, module = _load_with_pytorch(path, described, source)
    else:
        module = _load_python(path, {})
    has_prepare = callable(getattr(module, "prepare", None))
    usual = "custom_kernel" if source and source[1].is_task else "ModelNew"
    if has_prepare and not (described or (source and hasattr(module, usual))):
        return module, path
    names = (usual, "optimize", "run") if problem else (usual,)
    has_entry = any(callable(getattr(module, name, None)) for name in names)
    if source and "torch" in sys.modules:
        from runner.pytorch.autograd_functions import sole_function

        has_entry = has_entry or bool(sole_function(module))
    if not (described or has_entry or (source and source[1].is_model and _has_own_model(module))):
        advice = f"no {usual}, optimize, run or" if problem else "no function"
        raise CaseFailure(Reason.BUILD, f"{path.name} defines {advice} prepare(case)")
    from runner.pytorch.solutions import TorchSolution

    device = f"cuda:{index}" if TRAITS[kind].is_gpu else "cpu"
    return TorchSolution(module, source, device, described), path


def _load_python(path: Path, names: Mapping[str, Any]) -> ModuleType:
    try:
        return load_module(path, names)
    except SyntaxError as error:
        text = path.read_bytes() if error.filename == str(path.resolve()) else b""
        if re.search(rb"(?m)^```", text):
            advice = "has Markdown's ``` lines; save only the code between them"
        elif re.search(rb"\bvoid\s+solution\s*\(", text) and b"import " not in text:
            advice = "is not Python; name C++ .cpp, and CUDA .cu"
        else:
            raise
        raise CaseFailure(Reason.BUILD, f"{path.name} {advice}") from None


def _has_own_model(module: ModuleType) -> bool:
    """And not just the problem's, which it was given or has imported."""
    from runner.pytorch.problem_file import MODULE

    model = getattr(module, "Model", None)
    return callable(model) and model.__module__ != MODULE


def _after_import(library: str, emulation: str) -> None:
    """Call that module's `emulate` as soon as the library is imported, which it may never be."""

    def emulate(module: ModuleType) -> None:
        try:
            import_module(emulation).emulate()
        except Exception as error:
            raise NotEmulatedError(f"support for this version of {library}: {error}") from None

    _when_imported(library, emulate)


def _when_imported(library: str, then: Callable[[ModuleType], object]) -> None:
    class Finder:
        @staticmethod
        def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
            spec: Any = PathFinder.find_spec(name, path) if name == library else None
            if spec and spec.origin:
                run = spec.loader.exec_module
                spec.loader.exec_module = lambda module: (run(module), then(module))
            return spec

    if library in sys.modules:
        then(sys.modules[library])
    else:
        sys.meta_path.insert(0, Finder)


def _load_with_pytorch(
    path: Path, described: SolutionFile | None, problem: tuple[Path, TorchProblem] | None
) -> tuple[Path, ModuleType]:
    from runner.pytorch.problem import set_up
    from runner.pytorch.problem_file import load_problem
    from runner.pytorch.solutions import build, unpack
    from runner.pytorch.task import Task

    # First, so that the solution may choose otherwise.
    set_up()
    follow_captures(sys.modules["torch"])
    path, names = unpack(described) if described else path, {}
    if described and not described.is_python:
        return path, build(described, path)
    if problem and problem[1].is_model and re.search(rb"ModelNew|reference", path.read_bytes()):
        # kernelbench.com's name for it.
        source = sys.modules["reference"] = load_problem(problem[0])
        # KernelBench runs both files in one namespace, and solutions count on `Model` being there.
        if b"ModelNew" in path.read_bytes():
            names = {n: v for n, v in vars(source).items() if not n.startswith("__")}
    if problem and problem[1].is_task:
        Task.at(problem[0])
    try:
        return path, _load_python(path, names)
    except ImportError as error:
        if str(error).startswith("cannot import name"):
            # The library is there, so the name is made up.
            raise CaseFailure(Reason.BUILD, f"ImportError: {error}") from None
        raise


def _compiler(kind: DeviceKind) -> Compiler:
    from runner.native.compilers import CppCompiler, EmulatorCompiler, NvccCompiler

    if TRAITS[kind].is_gpu:
        import cupy

        return NvccCompiler(f"sm_{cupy.cuda.Device().compute_capability}")
    return EmulatorCompiler() if TRAITS[kind].has_streams else CppCompiler()


class FileBaton:
    """In place of PyTorch's. Each holder builds in turn, and ninja skips what is built already."""

    def __init__(self, lock_file_path: str, *_: object, **__: object) -> None:
        self._path = Path(lock_file_path).with_suffix(".flock")

    def try_acquire(self) -> bool:
        self._file = self._path.open("a")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        return True

    def wait(self) -> None:
        """`try_acquire` has waited already."""

    def release(self) -> None:
        self._file.close()


def set_up_extensions(path: Path) -> None:
    """Where and how PyTorch builds an implementation's extensions, as with `load_inline`.

    PyTorch names the folder after the extension alone, and many solutions call theirs the same.
    Its lock is a plain file, which a killed build leaves behind for the next to wait on for ever.
    So each implementation gets a folder of its own, and a lock that ends with its process. This
    imports no PyTorch, which most implementations never do.
    """
    if path.suffix in NATIVE_SUFFIXES:
        return
    root = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cache_dir() / "extensions")
    # Loading the file says better what is wrong with it.
    with suppress(InputError, OSError):
        source_hash = read_implementation("", path).source_hash or ""
        folder = f"{source_hash[:24]}-{sys.implementation.cache_tag}"
        os.environ["TORCH_EXTENSIONS_DIR"] = str(root / folder)
    module = sys.modules["torch.utils.file_baton"] = ModuleType("torch.utils.file_baton")
    vars(module)["FileBaton"] = FileBaton
    # pip puts ninja beside the interpreter, which is not on the path of an inactive environment.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
