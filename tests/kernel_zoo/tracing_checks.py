"""Run as a program, as the tests' own process imports no PyTorch. It prints each check's fault."""

import copy
import io
import json
import math
import os
import pickle
import tempfile
import time
from contextlib import closing, redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import kernel_zoo
from kernel_zoo import _modules, _tracing
from kernel_zoo._profiling import Subject, profile
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.measuring.sampling import CHECK_ONLY
from runner.measuring.warm import WarmPool
from runner.plan import Plan
from runner.suite import run_plan
from tests.runner.conftest import write
from tests.runner.pytorch.checking import run_checks
from zoo.catalog import load_kernel


class Projection(nn.Module):
    def __init__(self, width, size):
        super().__init__()
        self.size, self.weight = size, nn.Parameter(torch.randn(width, size))

    def forward(self, x):
        return (x.reshape(-1, x.size(-1)) @ self.weight).view(x.size()[:-1] + (self.size,))  # noqa: RUF005


class RMSNorm(nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.eps, self.weight = eps, nn.Parameter(torch.ones(width))

    def forward(self, hidden):
        dtype, hidden = hidden.dtype, hidden.float()
        hidden = hidden * torch.rsqrt(hidden.pow(2).mean(-1, keepdim=True) + self.eps)
        return self.weight * hidden.to(dtype)


class Masked(nn.Module):
    def forward(self, scores, mask, scale=1.0):
        scores = scores * scale + mask
        return scores.softmax(-1), None, scores.amax(-1)


class Branching(nn.Module):
    def forward(self, x):
        return x * 2 if x.sum() > 0 else x * 3


class TinyNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 16)
        self.norms = nn.ModuleList(RMSNorm(16, eps) for eps in (1e-5, 1e-5, 0.5))
        self.mlp = nn.Sequential(Projection(16, 24), nn.ReLU(inplace=True), Projection(24, 16))
        self.across, self.masked, self.odd = nn.BatchNorm1d(16), Masked(), Branching()

    def forward(self, tokens, scale=1.0):
        x = self.embedding(tokens)
        for norm in self.norms:
            x = x + self.mlp(norm(x))
        x = self.odd(self.across(x.transpose(1, 2)))
        return self.masked(x, torch.full(x.shape[1:], -math.inf).triu(1), scale=scale / 50)[0]


class Calling(nn.Module):
    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, *inputs):
        return self.function(self, *inputs)


KINDS = ["Embedding", RMSNorm, "Projection", nn.ReLU, "BatchNorm1d", "Masked", "Branching"]
TOKENS = torch.arange(20).view(2, 10)


def trace(*arguments, **keywords):
    with redirect_stdout(io.StringIO()) as printed:
        return kernel_zoo.trace(*arguments, into=ROOT / "kernels", **keywords), printed.getvalue()


@cache
def traced():
    return trace(TinyNet().eval(), {"tokens": TOKENS}, scale=2.0, modules=KINDS, backward=True)


def drafts(model, *inputs, modules=None):
    """The kernels and the table, with no child process to write them."""
    calls, _ = profile(subject := Subject(model, inputs, {}))
    tracing = _tracing._Tracing(subject, calls, _tracing._choose(calls, modules or [type(model)]))
    with torch.no_grad():
        return tracing.kernels("m", False), "\n".join(tracing.table({}))


def function_in(code):
    exec(code, scope := {})
    return scope["run"]


def patched(model, kernels):
    """The counts of modules, and a log of the calls: True for a kernel's, False for a fallback."""
    log = []

    def attempt_with(run):
        def attempt(*tensors, **attrs):
            log.append(bool(tensors))
            return run(*tensors, **attrs) if tensors else None

        return attempt

    pairs = {
        name: (json.loads(json.dumps(kernel)), attempt_with(function_in(kernel["code"])))
        for name, kernel in kernels.items()
    }
    return _modules.apply(model, pairs), log


def written():
    return {
        name: json.loads((folder / "modules.json").read_text())
        | {"code": (folder / "problem.py").read_text()}
        for name in traced()[0]
        for folder in [ROOT / "kernels" / name]
    }


def check_the_chosen_kinds_are_written_and_an_untraceable_one_is_named():
    names, printed = traced()
    kinds = {"embedding", "rms_norm", "projection", "relu", "batch_norm1d", "masked"}
    assert set(names) == {f"tiny_net_{kind}" for kind in kinds}
    assert "not traced: it reads a tensor's values in Python" in printed
    assert "run_benchmarks --kernel 'tiny_net_*'" in printed
    assert "cannot tell" not in printed
    kernels = [load_kernel(ROOT / "kernels" / name) for name in names]
    assert 0.1 < sum(case.share or 0 for kernel in kernels for case in kernel.cases) < 1
    assert all(any("smoke" in case.presets for case in kernel.cases) for kernel in kernels)


def check_settings_that_differ_are_attrs_and_equal_calls_merge():
    traced()
    cases = load_kernel(ROOT / "kernels/tiny_net_rms_norm").cases
    cases = [case for case in cases if case.calls]
    assert [(dict(case.signature.attrs), case.calls, case.share is None) for case in cases] == [
        ({"eps": 1e-5}, 2, False),
        ({"eps": 1e-5, "pass": "backward"}, 2, True),
        ({"eps": 0.5}, 1, False),
        ({"eps": 0.5, "pass": "backward"}, 1, True),
    ]


NORM = """#include <cmath>
void solution(const float* x, const float* weight, float* y, int rows, int cols, float eps) {
  for (int r = 0; r < rows; ++r, x += cols, y += cols) {
    float sum = 0;
    for (int c = 0; c < cols; ++c) sum += x[c] * x[c];
    for (int c = 0; c < cols; ++c) y[c] = x[c] / std::sqrt(sum / cols + eps) * WEIGHT;
  }
}"""
ACROSS = """#include <cmath>
void solution(const float* x, const float* w, const float* b, const float* mean, const float* var,
              float* y, int n, int cs, int ts, int n_step, int c_step, int t_step) {
  for (int i = 0; i < n; ++i) for (int c = 0; c < cs; ++c) for (int t = 0; t < ts; ++t)
    *y++ = (x[i * n_step + c * c_step + t * t_step] - mean[c]) / std::sqrt(var[c] + 1e-5f) * w[c]
           + b[c];
}"""


def check_the_folders_pass_their_baseline_and_judge_cpp_files():
    names, _ = traced()
    [device] = find_devices("cpu")

    def faults(name, source=None, edges=()):
        kernel = load_kernel(ROOT / "kernels" / name)
        file = (
            write(ROOT / "mine.cpp", source) if source else kernel.implementations("cpu")["eager"]
        )
        cases = [case for case in kernel.cases if not source or "forward" in case.presets]
        cases = [case for case in cases if case.calls or case.name.endswith(edges)]
        how = {"entrants": [Entrant("mine", file)], "device": device, "rule": CHECK_ONLY}
        [run] = run_plan(Plan(kernel=kernel, cases=cases, warm=warm, **how)).submissions
        return [(case.id, case.error) for case in run.cases if not case.accept]

    edges = "-small", "-large"
    with closing(WarmPool()) as warm:
        assert {name: faults(name) for name in names} == {name: [] for name in names}
        assert faults("tiny_net_rms_norm", NORM.replace("WEIGHT", "weight[c]"), edges) == []
        assert len(faults("tiny_net_rms_norm", NORM.replace("WEIGHT", "1"))) == 2
        no_eps = NORM.replace("WEIGHT", "weight[c]").replace("+ eps", "+ (eps > 0.1f) * eps")
        assert len(faults("tiny_net_rms_norm", no_eps, edges)) == 1
        assert faults("tiny_net_batch_norm1d", ACROSS, edges) == []
    assert "float* y, int rows, int cols, float eps)" in written()["tiny_net_rms_norm"]["code"]


def check_the_cases_cover_every_calls_range_and_the_signs_that_stay_finite():
    def drawn(function):
        inner = Calling(function, var=torch.linspace(1e-6, 2, 64))
        model = Calling(lambda self, *xs: [self.inner(x) for x in xs], inner=nn.Sequential(inner))
        first, tiny, spiked = (torch.rand(16, 64) * scale + 1e-6 for scale in (1, 1e-3, 1))
        spiked[3, 5] = 40
        [kernel] = drafts(model, first, tiny, spiked, modules=["Sequential"])[0].values()
        exec(kernel["code"], scope := {})
        usual, small, large = kernel["cases"]
        assert [case.get("calls") for case in kernel["cases"]] == [3, None, None]
        assert "absolute" not in usual["tolerances"]["float32"]
        [x], [var] = (
            scope["draw"](each["data"]["params"], "cpu").values()
            for each in large["inputs"].values()
        )
        return small["inputs"]["x"]["data"], x, var

    small, x, var = drawn(lambda self, x: x.tanh() / (self.var + 1).sqrt())
    assert small["mean"] < 0 < small["std"] < 1e-4
    assert (x.min(), x.max()) == (-80, 80)
    assert (var.min(), var.max()) == pytest.approx((1e-6, 2))
    small, x, _ = drawn(lambda self, x: x.log() / (self.var + 9))
    assert 0 < small["low"] < small["high"] < 1e-4
    assert 0 < x.min() < x.max() == 80


def check_a_second_trace_changes_no_folder_and_counts_no_time_twice():
    traced()
    before = {file: file.read_bytes() for file in ROOT.glob("kernels/*/*.*")}
    model, modules = TinyNet().eval(), ["Sequential", "Embedding"]
    names, printed = trace(model, TOKENS, scale=2.0, modules=modules, backward=True)
    assert names == ["tiny_net_embedding", "tiny_net_sequential"]
    assert "(there already)" in printed
    assert "(no share, as tiny_net_" in printed
    assert not any(case.share for case in load_kernel(ROOT / "kernels" / names[1]).cases)
    with pytest.raises(kernel_zoo.Error, match=r"holds .*tiny_net_relu.* of another model, input"):
        trace(model, TOKENS[:1], modules=["Embedding"])
    assert all(file.read_bytes() == content for file, content in before.items())


def check_an_unknown_kind_lists_the_kinds():
    with pytest.raises(kernel_zoo.Error, match=r"calls no Norm; it has BatchNorm1d, Branching"):
        trace(TinyNet(), TOKENS, modules=["Norm"])


def check_the_model_and_its_inputs_are_left_as_they_were():
    def forward(self, x, past):
        self.count += 1
        self.outputs.append(x)
        past["x"] = x
        return self.inner(x.add_(1))

    inner = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 4))
    model, x, past = Calling(forward, inner=inner, count=0, outputs=[]), torch.ones(3, 4), {}
    weights, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    torch.set_num_threads(2)
    names, printed = trace(model, x, past, modules=["BatchNorm1d", "Dropout"])
    assert names == []
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)
    assert "it changes its num_batches_tracked in training mode" in printed
    assert "it draws random numbers in training mode" in printed
    assert_close(model.state_dict(), weights)
    assert torch.equal(torch.get_rng_state(), random)
    assert x.eq(1).all()
    assert (model.count, model.outputs, past) == (0, [], {})
    assert all(m.training and "forward" not in vars(m) for m in model.modules())


def check_shares_are_those_of_the_work_and_never_overlap():
    def spinning(seconds):
        def forward(self, x):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                pass
            return self.inner(x) if self.inner else x * 2

        return forward

    light = Calling(spinning(0.0005), inner=None)
    model = Calling(spinning(0.001), inner=nn.Sequential(light, light))
    calls, _ = profile(Subject(model, [torch.ones(2)], {}))
    assert [call.share for call in calls] == pytest.approx([0.5, 0, 0.25, 0.25], abs=0.05)
    kernels, table = drafts(TinyNet().eval(), TOKENS, modules=["Sequential", "ReLU"])
    assert "share" in kernels["m_sequential"]["cases"][0]
    assert "inside Sequential" in table
    assert "share" not in kernels["m_relu"]["cases"][0]


def check_a_problem_takes_other_sizes_or_refuses_them():
    other = Projection(5, 7)
    x, run = torch.randn(3, 5), function_in(written()["tiny_net_projection"]["code"])
    assert_close(run(x, other.weight), other(x))
    half, run = RMSNorm(5, 0.1).half(), function_in(written()["tiny_net_rms_norm"]["code"])
    assert_close(run(x.half(), half.weight, eps=0.1), half(x.half()))
    [kernel] = drafts(Calling(lambda _, x: x.view(x.size(0), -1, 1) * x.size(1)), x)[0].values()
    assert_close(function_in(kernel["code"])(torch.ones(4, 2)), torch.full((4, 2, 1), 2.0))
    for forward in (
        lambda _, x: x / math.sqrt(x.shape[-1]),
        lambda _, x: x * 2 if x.shape[-1] < 6 else x * 3,
        lambda _, x: sum(x[:, column] for column in range(x.size(1))),
        lambda _, x: x * torch.finfo(x.dtype).eps + x.size(1),
    ):
        [kernel] = drafts(Calling(forward), x)[0].values()
        assert_close(function_in(kernel["code"])(x), forward(None, x))
        with pytest.raises(AssertionError, match="the trace saw no other"):
            function_in(kernel["code"])(torch.randn(3, 6))


def check_what_no_kernel_can_do_is_refused_with_its_cause():
    outside, x = torch.ones(4), torch.randn(4, 4)

    def statistics(self, x):
        return F.batch_norm(x, self.mean, self.var, training=True)

    for forward, cause in [
        (lambda _, x: x.view(-1), "it returns its input, or a view"),
        (lambda _, x: x * outside, "no input, no weight"),
        (lambda _, x: x[x > 0.5], "shape of its output depends on the values"),
        (lambda _, x: torch.from_numpy(x.numpy() * 2), "values in Python, with numpy"),
        (lambda _, x: x.mul_(2) + 1, "it changes x in place, and does not return it"),
        (lambda _, x: {"y": x + 1}, "it returns a dict"),
        (lambda self, x: setattr(self, "last", x) or x + 1, "it changes its last"),
        (lambda self, x: self.past.append(x) or x + 1, "it changes its past"),
        (statistics, "it changes its mean"),
    ]:
        model = Calling(forward, past=[], mean=torch.zeros(4), var=torch.ones(4))
        kernels, table = drafts(model, x)
        assert (kernels, cause in table) == ({}, True), table
    assert "it takes a Path" in drafts(Calling(lambda _, x, y: x + 1), x, type("Path", (), {})())[1]


def check_a_patched_copy_gives_the_same_answer_until_it_is_undone():
    model = TinyNet().eval()
    expected, keys = model(TOKENS, scale=2.0), list(model.state_dict())
    patched(model, written())
    counts, log = patched(model, written())
    assert counts["tiny_net_rms_norm"] == 3
    assert counts["tiny_net_projection"] == 2
    assert_close(model(TOKENS, scale=2.0), expected)
    assert log == [True] * 15
    assert list(model.state_dict()) == keys
    assert_close(pickle.loads(pickle.dumps(model))(TOKENS, scale=2.0), expected)
    _modules.undo(model)
    assert not any("forward" in vars(module) for module in model.modules())


def check_a_patch_reads_the_live_weights_of_its_own_module():
    norm, x = RMSNorm(16, 0.5).eval(), torch.randn(2, 16)
    expected, (_, log) = norm(x), patched(norm, written())
    twin = copy.deepcopy(norm)
    twin.weight = nn.Parameter(twin.weight * 2)
    assert_close(
        (norm(x), twin(x), twin.double()(x)),
        (expected, expected * 2, expected.double() * 2),
        atol=1e-5,
        rtol=0,
    )
    assert log == [True] * 3


def check_only_what_computes_the_same_is_patched():
    class Other(RMSNorm):
        def forward(self, hidden):
            return hidden * self.weight * self.eps

    Other.__name__ = "RMSNorm"
    replaced = RMSNorm(16, 0.5)
    replaced.forward = abs
    others = [
        RMSNorm(16, 0.25),
        Other(16, 0.5),
        replaced,
        nn.ReLU(),
        nn.BatchNorm1d(16, affine=False),
    ]
    assert not any(patched(nn.ModuleList(others).eval(), written())[0].values())


def check_an_array_among_the_settings_counts_by_its_values():
    def scaling(factor):
        def forward(self, x):
            return self.nothing(x) * float(self.factors[0])

        return Calling(forward, factors=np.array([factor]), nothing=nn.Sequential())

    kernels, _ = drafts(scaling(2), torch.randn(4))
    assert [patched(scaling(n), kernels)[0] for n in (2, 3)] == [{"m_calling": 1}, {"m_calling": 0}]


def check_a_call_that_differs_from_the_trace_is_declined():
    x = torch.randn(2, 4)
    model = nn.Sequential(nn.Linear(4, 4), nn.LeakyReLU(0.5)).eval()
    kernels, _ = drafts(model, x)

    def is_taken(change):
        _, log = patched(own := copy.deepcopy(model), kernels)
        change(own)
        with torch.autocast("cpu", enabled=change is bool):
            own(x)
        return log == [True]

    assert is_taken(id)
    assert not is_taken(bool)
    assert not is_taken(lambda own: own.train())
    assert not is_taken(lambda own: own[1].register_forward_hook(lambda *_: None))
    assert not is_taken(lambda own: setattr(own[1], "negative_slope", 0.1))
    assert not is_taken(lambda own: own.append(nn.Tanh()))
    _, log = patched(masked := Masked().eval(), written())
    masked(x, x, scale=2.0 / 50), masked(x, x, scale=3.0), masked(x, x)
    assert log == [True, False, False]


def check_autocast_is_part_of_the_problem():
    model, x = nn.Linear(8, 8), torch.randn(2, 8)
    with torch.autocast("cpu", torch.bfloat16):
        [kernel], expected = drafts(model, x)[0].values(), model(x)
    assert_close(function_in(kernel["code"])(x, model.weight, model.bias), expected)
    assert list(kernel["cases"][0]["tolerances"]) == ["bfloat16"]


def check_a_patched_model_compiles_whole():
    model, x = nn.Sequential(RMSNorm(16, 0.5), TinyNet().mlp).eval(), torch.randn(2, 16)
    outer = Calling(
        lambda self, x: self.masked(self.inner(x), x, scale=0.04)[0], inner=model, masked=Masked()
    ).eval()
    kernels = drafts(outer, x, modules=[RMSNorm, Masked])[0] | drafts(model[1], x)[0]
    expected = outer(x)
    runs = {name: function_in(kernel["code"]) for name, kernel in kernels.items()}
    runs["m_sequential"] = lambda x, *weights: x * 0 + 1
    _modules.apply(outer, {name: (kernels[name], run) for name, run in runs.items()})
    assert not torch.allclose(outer(x), expected)
    assert_close(torch.compile(outer, fullgraph=True, backend="eager")(x), outer(x))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        ROOT = Path(folder)
        os.environ["ZOO_KERNEL_PATH"] = str(ROOT / "kernels")
        run_checks(globals())
