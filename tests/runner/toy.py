"""A small kernel, y = factor * x, and implementations of it written as a few lines each."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent, indent

from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.measuring.sampling import StoppingCriterion
from runner.plan import Plan
from runner.suite import run_plan
from tests.conftest import ROOT
from zoo.cases import select
from zoo.catalog import load_kernel

QUICK = StoppingCriterion(most=30, budget_s=0.1)
HONEST = "y[...] = x * factor"

_MANIFEST = '[tolerances.float32]\nrelative = 1e-5\n[baselines]\ncpu = "plain"\n'
_REFERENCE = """
def reference(case, inputs):
    return {"y": inputs["x"] * inputs["factor"]}

def random_inputs(case, inputs, rng):
    return {"x": rng.uniform(1, 2, inputs["x"].shape)}

def check_case(case, inputs):
    if inputs["factor"] == 13:
        raise ValueError("inputs.factor is unlucky")
"""
_IMPLEMENTATION = """\
import ctypes, os, subprocess, sys, threading, time
import numpy as np
{top}

def prepare(case):
    size, calls, state = case.inputs["x"].size, 0, {{}}
{prepare}

    def run(inputs, outputs):
        nonlocal calls
        calls += 1
        x, factor, y = inputs["x"], inputs["factor"], outputs["y"]
{run}

    return run
"""


def case_entry(name, size, factor=2, **more):
    scalar = {"dtype": "float32", "shape": [], "data": {"kind": "constant", "value": factor}}
    vector = {"dtype": "float32", "shape": [size]}
    return {
        "name": name,
        "inputs": {
            "x": {**vector, "data": {"kind": "linspace", "start": 1, "end": max(size, 1)}},
            "factor": scalar,
        },
        "outputs": {"y": vector},
        "bench": {"metrics": [{"type": "bandwidth", "value": str(8 * size)}]},
        **more,
    }


@dataclass(frozen=True)
class Toy:
    """A folder that holds the kernel `toy`, loose implementations and a data folder."""

    root: Path

    @classmethod
    def create(cls, root):
        toy = cls(root)
        toy.folder.mkdir(parents=True)
        (toy.folder / "kernel.toml").write_text(_MANIFEST)
        (toy.folder / "reference.py").write_text(_REFERENCE)
        toy.set_cases(case_entry("small", 64, preset="smoke"), case_entry("large", 100))
        toy.write("kernels/toy/implementations/cpu/plain")
        return toy

    @property
    def folder(self):
        return self.root / "kernels" / "toy"

    @property
    def env(self):
        own = {"ZOO_KERNEL_PATH": self.folder.parent, "ZOO_DATA_DIR": self.root / "data"}
        return os.environ | {name: str(path) for name, path in (own | {"PYTHONPATH": ROOT}).items()}

    def set_cases(self, *entries):
        (self.folder / "cases.json").write_text(json.dumps({"cases": entries}))

    def write(self, name, run=HONEST, *, prepare="", top=""):
        path = self.root / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            _IMPLEMENTATION.format(
                top=dedent(top),
                prepare=indent(dedent(prepare), " " * 4),
                run=indent(dedent(run), " " * 8),
            )
        )
        return path

    def plan(self, *paths, cases=("small",), device="cpu", rule=QUICK, **more):
        kernel = load_kernel(self.folder)
        return Plan(
            kernel=kernel,
            cases=select(kernel.cases, cases),
            entrants=[Entrant(path.stem, path) for path in paths],
            device=find_devices(device)[0],
            rule=rule,
            **more,
        )

    def measure(self, *paths, watcher=None, **more):
        return run_plan(self.plan(*paths, **more), watcher)

    def result(self, run=HONEST, *, prepare="", top="", **more):
        """Of one implementation on one case."""
        outcome = self.measure(self.write("mine", run, prepare=prepare, top=top), **more)
        assert not outcome.faults
        [case] = outcome.submissions[0].cases
        return case

    def start(self, *arguments, **env):
        """`python -m runner`, from a folder that is not the checkout."""
        command = [sys.executable, "-m", "runner", "--kernel", "toy", "--device", "cpu"]
        return subprocess.Popen(
            [*command, *map(str, arguments)],
            cwd=self.root,
            env=self.env | env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
