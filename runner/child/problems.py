"""The requests of a child that runs a problem's own PyTorch code, and no implementation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.child.requests import Answer, read_case, read_problem
from runner.pytorch import describing
from runner.pytorch.reference import ReferenceServer


class ProblemSession:
    def __init__(self, transfer_fd: int) -> None:
        self._transfer_fd = transfer_fd

    def start(self) -> Answer:
        """Importing PyTorch is then done, and counts against no problem's deadline."""
        return {}

    def describe_model(self, path: str) -> Answer:
        return describing.describe_model(Path(path))

    def describe_function(self, path: str, inputs: list[Mapping[str, Any]]) -> Answer:
        return {"cases": [describing.describe_function(Path(path), each) for each in inputs]}

    def load(self, problem: Mapping[str, Any], device: str) -> Answer:
        self._reference = ReferenceServer(*read_problem(problem), device, self._transfer_fd)
        return {}

    def generate(self, generator: str, seed: int, params: Mapping[str, Any], **case: Any) -> Answer:
        return {"strides": self._reference.generate(read_case(case), generator, seed, params)}

    def solve(self, **case: Any) -> Answer:
        answer = self._reference.solve(read_case(case))
        self._reference.release()
        return answer
