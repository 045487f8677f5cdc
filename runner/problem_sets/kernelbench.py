"""KernelBench's problems: a file with `Model`, `get_inputs` and `get_init_inputs`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.problem_sets.examining import Describer
from runner.problem_sets.folders import Folder, kernel_name
from zoo.problem_kinds import TorchProblem
from zoo.text import read_file

# KernelBench's, as both its relative and its absolute tolerance.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}
_SEED = 42


@dataclass(frozen=True)
class ModelFile:
    path: Path

    @property
    def level(self) -> str:
        """Such as level1, if it lies in a folder of that name."""
        folder = self.path.resolve().parent.name
        return folder if re.fullmatch(r"level_?\d+", folder, re.IGNORECASE) else ""

    @property
    def name(self) -> str:
        return kernel_name("_".join(filter(None, [self.level, self.path.stem])))

    def is_held_by(self, folder: Path) -> bool:
        held = folder / "problem.py"
        return held.is_file() and held.read_bytes() == read_file(self.path)

    def folder(self, describer: Describer) -> tuple[Folder, list[str]]:
        """With warnings."""
        found = describer.describe("describe_model", self.path.resolve())
        published = _case("published", found["published"], "The size that the file states.")
        cases = [published | {"preset": "smoke"}]
        if found["constants"]:
            smoke = _case("smoke", found["smoke"], "The file's sizes halved, for a quick check.")
            smoke |= {
                "preset": "smoke",
                "ranked": False,
                "attrs": {"constants": found["constants"]},
            }
            cases = [published, smoke]
        term = "absolute" if found["is_noisy"] else "scaled"
        dtypes = {output["dtype"] for output in published["outputs"].values()}
        source = "/".join(filter(None, [self.level, self.path.name]))
        number = "".join(filter(str.isdecimal, self.level))
        folder = Folder(
            title=" ".join(self.path.stem.replace("_", " ").split()),
            description=found["summary"],
            set_name=f"KernelBench level {number}" if number else "",
            torch=replace(TorchProblem(**found["torch"]), source=source),
            signature=list(_signature(published)),
            tolerances={d: {"relative": t, term: t} for d, t in _TOLERANCES.items() if d in dtypes},
            cases=cases,
            files={"problem.py": read_file(self.path)},
        )
        return folder, []


def _case(name: str, described: Mapping[str, Any], notes: str) -> dict[str, Any]:
    generated = {"kind": "generated", "generator": "get_inputs", "seed": _SEED}
    inputs = {
        key: {
            "dtype": each["dtype"],
            "shape": each["shape"],
            "data": {"kind": "constant", "value": each["value"]} if "value" in each else generated,
        }
        for key, each in described["inputs"].items()
    }
    counts = {"bandwidth": described["nbytes"], "gflops": described["flops"]}
    return {
        "name": name,
        "provenance": {"notes": notes},
        "inputs": inputs,
        "outputs": {
            key: {"dtype": each["dtype"], "shape": each["shape"]}
            for key, each in described["outputs"].items()
        },
        "bench": {"metrics": [{"type": kind, "value": n} for kind, n in counts.items() if n]},
    }


def _signature(case: Mapping[str, Any]) -> Iterator[str]:
    """The tensors, then each axis of each input."""
    yield from dict.fromkeys([*case["inputs"], *case["outputs"]])
    for name, tensor in case["inputs"].items():
        for axis in range(len(tensor["shape"])):
            yield f"{name}_{axis} = dim(shapes.{name}, {axis})"
