"""Solutions as PyTorch's users write them, made to look like any other implementation."""

import importlib
import inspect
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from runner.devices.emulated.build import cache_dir
from runner.pytorch import problem as problems
from runner.reasons import CaseFailure, Reason
from zoo.cases import Signature
from zoo.problem_kinds import TorchProblem
from zoo.solution_files import SolutionFile

Run = Callable[[Mapping[str, Any], Mapping[str, Any]], Any]


def unpack(solution: SolutionFile) -> Path:
    """Its entry file. Triton reads a kernel's source from its file, and names caches after it."""
    if not solution.is_python:
        why = f"it is written in {solution.language}, and only PyTorch and Triton solutions can run"
        raise CaseFailure(Reason.UNAVAILABLE, why)
    if not (folder := cache_dir() / f"solution-{solution.digest[:32]}").exists():
        with tempfile.TemporaryDirectory(dir=cache_dir(), prefix="build-") as staging:
            for name, text in solution.sources.items():
                (file := Path(staging, "sources", name)).parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text, "utf-8")
            with suppress(OSError):  # Another process was quicker.
                Path(staging, "sources").rename(folder)
    # Its files import each other by their plain names.
    sys.path.append(str(folder))
    importlib.invalidate_caches()
    return folder / solution.entry_file


class TorchSolution:
    """A file with `ModelNew`, with `optimize(reference)`, or with a function of the tensors."""

    def __init__(
        self,
        module: ModuleType,
        problem: tuple[Path, TorchProblem] | None,
        device: str,
        described: SolutionFile | None = None,
    ) -> None:
        torch.set_grad_enabled(False)
        self._module, self._device, self._described = module, torch.device(device), described
        self._problem_file = problem[0] if problem else None
        self._problem = problem[1] if problem else TorchProblem()
        self.SYNCHRONIZES = getattr(module, "SYNCHRONIZES", False)
        names = [described.function] if described else ["ModelNew", "optimize", "run"]
        if (name := next((name for name in names if hasattr(module, name)), None)) is None:
            raise CaseFailure(Reason.BUILD, f"the solution defines no function {names[0]}")
        self._name = name
        if name == "optimize" and not (described or problem):
            raise CaseFailure(Reason.BUILD, "optimize needs a kernel whose reference is in PyTorch")
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)

    def prepare(self, case: Signature) -> Run:
        function = self._function(case)
        written = [name for name in case.outputs if name not in case.in_place]
        writes = self._writes(function, len(case.inputs), len(written))
        arguments: list[Any] = []

        def run(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
            # A case's buffers stay the same from call to call.
            if not arguments:
                arguments.extend(self._argument(name, inputs[name], case) for name in case.inputs)
                arguments.extend(torch.from_dlpack(outputs[name]) for name in written * writes)
            returned = function(*arguments)
            return None if writes else returned

        # The runner then need not find that out from the first call.
        vars(run)["returns_outputs"] = bool(written) and not writes
        return run

    def _function(self, case: Signature) -> Any:
        own = getattr(self._module, self._name)
        if self._described or self._name == "run":
            return own
        constants = case.attrs.get(problems.CONSTANTS, {})
        source = self._problem_file and problems.load_problem(self._problem_file, constants)
        if self._name == "ModelNew":
            return problems.build_model(own, source or self._module, self._problem, self._device)
        assert source
        return own(problems.reference_of(source, self._problem, self._device))

    def _writes(self, function: Any, inputs: int, outputs: int) -> bool:
        """Whether it takes the outputs as its last arguments."""
        if not self._described and self._name != "run":
            return False
        stated = self._described.writes_outputs if self._described else None
        for writes in (False, True) if stated is None else (stated,):
            with suppress(TypeError):
                inspect.signature(function).bind(*range(inputs + outputs * writes))
                return writes
        counts = {
            False: f"the {inputs} inputs",
            True: f"the {inputs} inputs, then the {outputs} outputs",
        }
        wanted = " or ".join(counts.values()) if stated is None else counts[stated]
        origin = f'; it is a solution of "{self._described.definition}"' if self._described else ""
        raise CaseFailure(Reason.BUILD, f"{self._name} must take {wanted}{origin}")

    def _argument(self, name: str, value: Any, case: Signature) -> Any:
        if case.inputs[name].shape:
            return torch.from_dlpack(value)
        return problems.as_argument(name, value, self._problem, self._device)
