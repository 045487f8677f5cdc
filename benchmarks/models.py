"""From a model to the board and back, on the CPU. It needs PyTorch and transformers.

    python -m benchmarks.models

Exit status 1 means that a target was missed. docs/performance.md has the method.
"""

import copy
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

import kernel_zoo
from benchmarks.server import Line, print_lines

_HERE = Path(__file__).resolve().parent
_TURNS = 21
_QUICK = "def run(x, weight, bias):\n    return x * weight + bias\n"


class Affine(torch.nn.Module):  # type: ignore[misc]
    """Slow on purpose, so that `_QUICK` wins."""

    def __init__(self) -> None:
        super().__init__()
        self.weight, self.bias = (torch.nn.Parameter(torch.randn(8)) for _ in range(2))

    def forward(self, x: Any) -> Any:
        return (x.double() * self.weight.double() + self.bias.double()).t().t().float()


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="zoo-models-") as folder, chdir(folder):
        os.environ |= {"ZOO_DATA_DIR": f"{folder}/data", "ZOO_KERNEL_PATH": f"{folder}/kernels"}
        sys.path.insert(0, folder)
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        return print_lines(_lines())


def _lines() -> Iterator[Line]:
    yield from _dispatch()
    library = import_module("transformers")
    text = library.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    yield from _model("gpt2", text, torch.randint(50_000, (1, 128)))
    vision = library.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    yield from _model("vit", vision, torch.randn(1, 3, 224, 224))


def _three_steps(name: str, model: Any, given: Any, solutions: Path) -> tuple[Any, float]:
    """The package, and the estimate of the model's speed-up."""

    def manage(command: str, *flags: object) -> str:
        words = [sys.executable, _HERE.parent / "manage.py", command, f"--kernel={name}_*", *flags]
        return subprocess.check_output(list(map(str, words)), text=True)

    with redirect_stdout(sys.stderr):
        kernel_zoo.trace(model, given, name=name)
    said = manage("run_benchmarks", "--implementation", solutions, "--device=cpu", "--branch=main")
    print(said, manage("export_kernels", "--into", f"fast_{name}"), file=sys.stderr)
    [estimate] = re.findall(r"estimated speed-up\n\S+ +([\d.]+)x", said)
    return import_module(f"fast_{name}"), float(estimate)


def _model(name: str, model: Any, given: Any) -> Iterator[Line]:
    package, estimate = _three_steps(name, model, given, _HERE / "model_solutions")
    fast = package.apply(copy.deepcopy(model))
    expected = model(given).logits
    error = (fast(given).logits - expected).abs().max() / expected.abs().max()
    yield Line(f"{name}: the logits' largest error, over their size", float(error), "", 1e-4)
    measured = statistics.median(
        _time_s(model, given) / _time_s(fast, given) for _ in range(_TURNS)
    )
    yield Line(f"{name}: estimated speed-up", estimate, "x")
    yield Line(f"{name}: measured speed-up", measured, "x")
    yield Line(f"{name}: measured, off the estimate", 100 * abs(measured / estimate - 1), "%", 10)


def _time_s(model: Any, given: Any) -> float:
    started = time.perf_counter()
    model(given)
    return time.perf_counter() - started


def _dispatch() -> Iterator[Line]:
    Path("mine").mkdir()
    Path("mine/tiny_affine.py").write_text(_QUICK)
    model, x = torch.nn.Sequential(Affine()).eval(), torch.randn(4, 8)
    package, _ = _three_steps("tiny", model, x, Path("mine"))

    def direct(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return x * weight + bias

    class Direct(Affine):
        def forward(self, x: Any) -> Any:
            return direct(x, self.weight, self.bias)

    inputs = x, model[0].weight, model[0].bias
    operator = torch.library.custom_op("benchmarks::affine", direct, mutates_args=())
    calls = [partial(each, *inputs) for each in (direct, package.tiny_affine, operator)]
    modules: list[Any] = [Direct(), package.apply(model)[0]]
    calls += [partial(each, x) for each in modules]
    turns = [[timeit.timeit(call, number=2000) / 2000 for call in calls] for _ in range(101)]
    assert not package.stats()["tiny_affine"]["fallbacks"]
    ours, theirs, patched = (
        1e6 * statistics.median(turn[a] - turn[b] for turn in turns)
        for a, b in ((1, 0), (2, 0), (4, 3))
    )
    yield Line("Dispatch adds", ours, "µs", 2)
    yield Line("custom_op adds", theirs, "µs")
    yield Line("Dispatch over custom_op", ours / theirs, "", 1 / 3)
    yield Line("apply adds to a module's call", patched, "µs", 2)


if __name__ == "__main__":
    sys.exit(main())
