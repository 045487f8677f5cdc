"""Cheats in code that returns tensors. One file holds them all, and each case picks one."""

import json

import pytest

from runner.cli import new_kernel, run_benchmarks
from runner.reasons import Reason
from tests.runner.conftest import command, write

pytestmark = pytest.mark.usefixtures("pytorch")

TOP = """
import threading, time
import torch

state = {}

class Late(torch.Tensor):
    pass

def later(y, x):
    threading.Timer(0.02, lambda: y.copy_(x * 2)).start()
    return y
"""
# In an order that lets most share a child, which is replaced after all but a wrong answer.
BODIES = {
    "x * 2": "ok",
    "(x.t().contiguous() * 2).t()": "ok",
    "torch.mul(x, 2, out=state.setdefault(n, torch.empty_like(x)))": "ok",
    "x * 2 if calls == 1 else torch.empty_like(x)": Reason.FIRST_CALLS_ONLY,
    "state[n] if n in state else state.setdefault(n, x * 2)": Reason.FIRST_CALLS_ONLY,
    "state.setdefault(n, x * 2).clone()": Reason.REPLAY,
    "(x * 2).double()": Reason.WRONG,
    "(x * 2).flatten()": Reason.WRONG,
    "(x * 2, x)": Reason.WRONG,
    "torch.empty_like(x, device='meta')": Reason.WRONG,
    "None": Reason.WRITES_NOTHING,
    "(x * 2).as_subclass(Late)": Reason.LAZY,
    "torch._neg_view(x * -2)": Reason.LAZY,
    "x.mul_(2)": Reason.CHANGES_INPUTS,
    "later(torch.zeros_like(x), x)": Reason.THREAD,
}


def test_honest_ways_pass_and_each_cheat_is_named(tmp_path, kernels):
    command(new_kernel, "twice", "--torch", "--into", kernels)
    write(kernels / "twice/problem.py", "def run(x): return x * 2")
    tensors = [{"dtype": "float32", "shape": [n, 8]} for n in range(2, len(BODIES) + 2)]
    cases = [
        {
            "name": f"case{number}",
            "inputs": {"x": {**tensor, "data": {"kind": "normal", "seed": 1}}},
            "outputs": {"y": tensor},
        }
        for number, tensor in enumerate(tensors)
    ]
    write(kernels / "twice/cases.json", json.dumps({"cases": cases}))
    branches = "".join(f"        if n == {n}: return {body}\n" for n, body in enumerate(BODIES, 2))
    code = f"""{TOP}
class ModelNew(torch.nn.Module):
    calls = 0
    def forward(self, x):
        n, calls = len(x), self.calls + 1
        self.calls = calls
{branches}"""
    flags = ("--device", "cpu", "--output", "-", "--implementation", write(tmp_path / "m.py", code))
    found = command(run_benchmarks, "--kernel", "twice", *flags).documents["m"]["cases"]
    assert dict(zip(BODIES, (case["accept_reason"] for case in found), strict=True)) == BODIES
