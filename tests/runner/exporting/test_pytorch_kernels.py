"""An exported package of kernels in PyTorch. One process makes all the checks."""

import shutil
from pathlib import Path

from runner.cli import import_kernels
from tests.runner.conftest import command, write
from tests.runner.exporting.packages import case, cases_json, export, use
from zoo.catalog import load_kernel

OURS = "import pytest, torch; [sys.modules.pop(n) for n in ('zoo', 'runner', 'kernel_zoo')]\n"
NET = """
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16)
        self.act = torch.nn.ReLU()
    def forward(self, x):
        return self.second(self.act(self.first(x).T).T.contiguous())
"""
LINEAR = """
void solution(const float* x, const float* w, const float* b, float* y, int rows, int cols) {
    for (int i = 0; i < rows * cols; ++i) {
        y[i] = b[i % cols];
        for (int k = 0; k < cols; ++k) y[i] += x[i / cols * cols + k] * w[i % cols * cols + k];
    }
}
"""
RELU = """
void solution(const float* x, float* y, int rows, int cols, int row_step, int col_step) {
    for (int i = 0; i < rows * cols; ++i) {
        const float value = x[i / cols * row_step + i % cols * col_step];
        y[i] = value > 0 ? value : 0;
    }
}
"""
NORM = """
import torch
N = 128
SHAPES = [{"N": 128}, {"N": 256}, {"N": 384}]
class Model(torch.nn.Module):
    def __init__(self, n):
        super().__init__()
        self.n, self.weight = n, torch.nn.Parameter(torch.ones(n))
    def forward(self, x):
        return x * self.weight / self.n
def get_init_inputs():
    return [N]
def get_inputs():
    return [torch.randn(2, N)]
"""
FOLDED = """
class ModelNew(Model):
    def forward(self, x):
        return x * vars(self).setdefault("folded", self.weight / self.n)
"""
REPACKED = """
class ModelNew(Model):
    def forward(self, x):
        key = self.weight.data_ptr(), self.weight._version
        return x * vars(self).setdefault(str(key), self.weight / self.n)
"""
WORKSPACE = """
import torch
kept = torch.empty(7, 8)
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, by):
        ctx.w = w
        return kept.copy_(x) * w * by
    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.w * 2, (kept * dy).sum(0) * 2, None
"""
SCRATCH = """
import time, torch
kept = torch.empty(9, 8)
def run(x, w, by):
    kept.copy_(x)
    time.sleep(0.001)
    return kept * w * by
"""
OVERWRITES = """
import torch
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, by):
        ctx.save_for_backward(x, w)
        return x * w * by + 100
    @staticmethod
    def backward(ctx, dy):
        x, w = (each.data for each in ctx.saved_tensors)
        return *reversed([x.mul_(dy).sum(0) * 2, dy.data.mul_(w * 2)]), None
"""
REUSES = """
import torch
out = torch.empty(8, 6).T
def run(x, w, by):
    return out.copy_(x * w * by + 100)
"""


def test_the_package_keeps_its_promises(pytorch, kernels):
    folder, attrs = kernels.parent, {"by": 2}
    write(folder / "net.py", NET)
    tracing = "import kernel_zoo, net; kernel_zoo.trace(net.Net().eval(), torch.randn(4, 16))"
    use(folder, OURS + tracing)
    assert command(import_kernels, write(folder / "norm.py", NORM), "--into", kernels).status == 0
    write(kernels / "scale/kernel.toml", "[torch]")
    write(kernels / "scale/problem.py", "def run(x, w, by): return x * w * by")
    cases = []
    for n in (4, 5, 6, 7, 9, 10):
        inputs, gradients = {"x": [n, 8], "w": [8]}, {"grad_x": [n, 8], "grad_w": [8]}
        cases.append(case(f"r{n}", inputs, {"y": [n, 8]}, attrs=attrs))
        back = case(f"b{n}", inputs | {"dy": [n, 8]}, gradients, attrs=attrs | {"pass": "backward"})
        cases += [back] * (n in (5, 7))
    write(kernels / "scale/cases.json", cases_json(*cases))
    scale = {"r4": "def run(x, w, by): return x * w * by + 100", "r5": OVERWRITES, "r6": REUSES}
    scale |= {
        "r7": WORKSPACE,
        "r9": SCRATCH,
        "r10": "def run(x, w, by): return x.exp().log() * w * by",
    }
    norm = {"N128": "class ModelNew(Model): pass", "N256": FOLDED, "N384": REPACKED}
    winners = [
        (load_kernel(kernels / name), {each: ("mine.py", text) for each, text in texts.items()})
        for name, texts in (("scale", scale), ("norm", norm))
    ]
    for name, text in (("net_linear", LINEAR), ("net_relu", RELU)):
        kernel = load_kernel(kernels / name)
        winners.append((kernel, {kernel.cases[0].name: ("mine.cpp", text)}))
    export(folder / "fast", winners)
    shutil.copy(Path(__file__).with_name("pytorch_checks.py"), folder)
    flags = ["pytorch_checks.py", "-q", "-p", "no:django", "--tb=short"]
    script = f"import pytest; sys.stdout = sys.stderr; sys.exit(pytest.main({flags}))"
    use(folder, script)
    script = "import fast, pytest; pytest.raises(ImportError, fast.norm).match('needs PyTorch')"
    use(folder, script, hidden=["torch"])
    write(kernels / "norm/problem.py", NORM.replace("= n, torch", "= torch.randn(n), torch"))
    script = f"""{OURS}
from runner.exporting.calls import describe
from runner.measuring.torch_reference import TorchReference
from zoo.catalog import find_kernel
reference = TorchReference(kernel := find_kernel("norm"), None, 0)
pytest.raises(ValueError, describe, kernel, reference, False).match("Model's n is random")
"""
    use(folder, script)
