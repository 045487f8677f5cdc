"""From an implementation's file, of whichever kind, to something that has `prepare`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from runner.child.requests import read_problem
from runner.native.compiler import Compiler
from runner.native.solution import Solution
from runner.reasons import CaseFailure, Reason
from zoo.problems.loading import load_module
from zoo.results import DeviceKind
from zoo.solution_files import SOLUTION_SUFFIX, read_solution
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
    # The baseline `eager` has no import of its own.
    if described or (problem and re.search(rb"torch|\boptimize\b", path.read_bytes())):
        from runner.pytorch.problem import set_up
        from runner.pytorch.solutions import unpack

        # First, so that the solution may choose otherwise.
        set_up()
        path = unpack(described) if described else path
    module = load_module(path)
    if not described and callable(getattr(module, "prepare", None)):
        return Loaded(module, path)
    if not (described or _is_for_pytorch(module, problem is not None)):
        advice = "no ModelNew, optimize, run or" if problem else "no function"
        raise CaseFailure(Reason.BUILD, f"{path.name} defines {advice} prepare(case)")
    from runner.pytorch.solutions import TorchSolution

    device = "cpu" if kind == "cpu" else f"cuda:{index}"
    source = read_problem(problem) if problem else None
    return Loaded(TorchSolution(module, source, device, described), path)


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
