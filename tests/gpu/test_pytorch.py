"""An imported problem on a GPU: its reference there, and solutions that return their outputs."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from runner.cli import import_kernels, run_benchmarks
from runner.devices.discovery import find_devices
from runner.reasons import Reason
from tests.conftest import ROOT
from tests.runner.conftest import command, write
from tests.runner.pytorch.problems import model
from zoo.catalog import load_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_spec("torch"), reason="install torch")]

SIDE_STREAM = "with torch.cuda.stream(self.side): return x * 2"
FORWARDS = {
    "transposed": ("return (x.t().contiguous() * 2).t()", "ok"),
    "inherits": (
        "self.n += 1; return x * 2 if self.n == 1 else torch.empty_like(x)",
        Reason.FIRST_CALLS_ONLY,
    ),
    "side_stream": (SIDE_STREAM, Reason.SIDE_STREAM),
    "on_the_host": ("return (x * 2).cpu()", Reason.WRONG),
}


def test_honest_solutions_are_timed_and_cheats_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_KERNEL_PATH", str(tmp_path / "kernels"))
    problem = write(tmp_path / "twice.py", model("return x * 2", size=4096))
    assert command(import_kernels, problem, "--into", tmp_path / "kernels").status == 0
    flags = ["--kernel", "twice", "--device", "cuda:0", "--output", "-", "--no-upload"]
    flags += ["--implementation", "eager", "--implementation", "compiled"]
    for name, (forward, _) in FORWARDS.items():
        code = model(forward, init="self.n, self.side = 0, torch.cuda.Stream()")
        file = write(tmp_path / f"{name}.py", code.replace("Model", "ModelNew"))
        flags += ["--implementation", file]
    documents = command(run_benchmarks, *flags).documents
    found = {name: each["cases"][0]["accept_reason"] for name, each in documents.items()}
    expected = {name: reason for name, (_, reason) in FORWARDS.items()}
    assert found == {"eager": "ok", "compiled": "ok", **expected}


TRACING = """
import sys, torch, kernel_zoo
model = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.GELU()).cuda().eval()
kernel_zoo.trace(model, torch.randn(4096, 4096, device="cuda"), into=sys.argv[1], name="net")
"""


def test_a_traced_models_shares_are_those_of_the_gpus_work(tmp_path):
    subprocess.run([sys.executable, "-c", TRACING, tmp_path], check=True, cwd=ROOT)
    linear, gelu = (load_kernel(tmp_path / name) for name in ("net_linear", "net_gelu"))
    assert linear.traced_device == find_devices("cuda:0")[0].model.name
    assert 0 < gelu.cases[0].share < 0.5 < linear.cases[0].share <= 1
