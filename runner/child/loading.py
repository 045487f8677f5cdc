"""From an implementation's file, of whichever kind, to something that has `prepare`."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from runner.child.requests import read_problem
from runner.native.compiler import Compiler
from runner.native.solution import Solution
from runner.reasons import CaseFailure, Reason
from zoo.problem_kinds import TorchProblem
from zoo.problems.loading import load_module
from zoo.results import DeviceKind
from zoo.solution_files import SOLUTION_SUFFIX, SolutionFile, read_solution
from zoo.sources import NATIVE_SUFFIXES


class Loaded(NamedTuple):
    # A module, a Solution or a TorchSolution.
    implementation: Any
    # The file that ran. That of a .json solution lies in the cache.
    path: Path


def load(path: Path, kind: DeviceKind, index: int, problem: Mapping[str, Any] | None) -> Loaded:
    """PyTorch and the compilers are imported only by the children that need them."""
    if path.suffix in NATIVE_SUFFIXES:
        solution = Solution(path, _compiler(kind))
        solution.check_builds()
        return Loaded(solution, path)
    described = read_solution(path) if path.suffix == SOLUTION_SUFFIX else None
    source = read_problem(problem) if problem else None
    # The baseline `eager` has no import of its own.
    if described or (source and re.search(rb"torch|ModelNew|\boptimize\b", path.read_bytes())):
        path, module = _load_with_pytorch(path, described, source)
    else:
        module = load_module(path)
    has_prepare = callable(getattr(module, "prepare", None))
    if has_prepare and not (described or (source and hasattr(module, "ModelNew"))):
        return Loaded(module, path)
    if not (described or _is_for_pytorch(module, problem is not None)):
        advice = "no ModelNew, optimize, run or" if problem else "no function"
        raise CaseFailure(Reason.BUILD, f"{path.name} defines {advice} prepare(case)")
    from runner.pytorch.solutions import TorchSolution

    device = "cpu" if kind == "cpu" else f"cuda:{index}"
    return Loaded(TorchSolution(module, source, device, described), path)


def _load_with_pytorch(
    path: Path, described: SolutionFile | None, problem: tuple[Path, TorchProblem] | None
) -> tuple[Path, ModuleType]:
    from runner.pytorch.problem import load_problem, set_up
    from runner.pytorch.solutions import unpack

    # First, so that the solution may choose otherwise.
    set_up()
    path, names = unpack(described) if described else path, {}
    if problem and problem[1].is_model and b"ModelNew" in path.read_bytes():
        # KernelBench runs both files in one namespace, and solutions count on `Model` being there.
        names = {n: v for n, v in vars(load_problem(problem[0])).items() if not n.startswith("__")}
    try:
        return path, load_module(path, names)
    except SyntaxError:
        if re.search(rb"(?m)^```", path.read_bytes()):
            advice = f"{path.name} has Markdown's ``` lines; save only the code between them"
            raise CaseFailure(Reason.BUILD, advice) from None
        raise
    except ImportError as error:
        if str(error).startswith("cannot import name"):
            # The library is there, so the name is made up.
            raise CaseFailure(Reason.BUILD, f"ImportError: {error}") from None
        raise


def _is_for_pytorch(module: object, has_problem: bool) -> bool:
    names = ("ModelNew", "optimize", "run") if has_problem else ("ModelNew",)
    return any(callable(getattr(module, name, None)) for name in names)


def _compiler(kind: DeviceKind) -> Compiler:
    from runner.native.cpp import CppCompiler
    from runner.native.emulator import EmulatorCompiler
    from runner.native.nvcc import NvccCompiler

    if kind == "cuda":
        import cupy

        return NvccCompiler(f"sm_{cupy.cuda.Device().compute_capability}")
    return CppCompiler() if kind == "cpu" else EmulatorCompiler()
