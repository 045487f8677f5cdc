"""Backward cases: right gradients pass, and each way to get one wrong fails by its name.

To share children, one problem and one solution hold all the variants, and each case picks one.
"""

import json
import shutil
import threading
from importlib.util import find_spec

import pytest

from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.measuring.sampling import CHECK_ONLY
from runner.plan import Plan, Watcher
from runner.problem_sets.examining import Describer
from runner.problem_sets.folders import write_folder
from runner.problem_sets.kernelbench import ModelFile
from runner.reasons import Reason
from runner.sandbox.limits import Limits
from runner.suite import run_plan
from runner.worker.submitted import run_submitted
from tests.runner.conftest import write
from tests.runner.pytorch.problems import model
from tests.runner.pytorch.test_verdicts import MANIFEST, TOP, module
from zoo.cases import select
from zoo.catalog import load_kernel
from zoo.errors import InputError
from zoo.metrics import WORKER_TIME
from zoo.problems.starters import starters

pytestmark = pytest.mark.usefixtures("pytorch")


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    def import_model(text, shapes=""):
        folder = tmp_path_factory.mktemp("backward")
        if shapes:
            write(folder / "shapes.py", shapes)
        write_folder(ModelFile(write(folder / "op.py", text)).folder(describer)[0], folder / "op")
        return load_kernel(folder / "op")

    with Describer(60, threading.Event()) as describer:
        yield import_model


def results_of(kernel, files, device="cpu", preset=None, names=()):
    entrants = [Entrant(name, write(kernel.path / name, text)) for name, text in files.items()]
    how = {"entrants": entrants, "device": find_devices(device)[0], "rule": CHECK_ONLY}
    outcome = run_plan(Plan(kernel=kernel, cases=select(kernel.cases, names, preset=preset), **how))
    assert not outcome.faults
    return [{case.id: case for case in run.cases} for run in outcome.submissions]


def check(result, reason="ok", words=""):
    assert (result.accept_reason, words in (result.error or "")) == (reason, True), result


def test_each_shape_and_pass_is_a_case(imported):
    text = model("return x * self.w", init="self.w = torch.nn.Parameter(torch.ones(size))")
    shapes = "SHAPES = [{'size': 8}, {'size': 2**20}]\nPASSES = ['forward', 'backward']"
    kernel = imported(text, shapes)

    def names(preset):
        return [case.name for case in select(kernel.cases, preset=preset)]

    assert names("forward") == ["size8", "size1048576"]
    assert names("backward") == ["size8-backward", "size1048576-backward"]
    assert names("smoke") == ["size8", "size8-backward"]
    forward, backward = (select(kernel.cases, [name])[0] for name in ("size8", "size8-backward"))
    assert forward.fingerprint == imported(text, "SHAPES = [{'size': 8}]").cases[0].fingerprint
    assert backward.signature.attrs == forward.signature.attrs | {"pass": "backward"}
    assert list(backward.signature.inputs) == ["x", "dy"]
    assert list(backward.signature.outputs) == ["grad_x", "grad_w"]


def test_a_backward_pass_alone_gets_starters_that_take_the_forward_inputs(imported):
    kernel = imported(model("return x.sin()") + "PASSES = ['backward']")
    assert [case.name for case in kernel.cases] == ["published-backward"]
    assert ["def forward(self, x):" in each.text[-300:] for each in starters(kernel)] == [True] * 2


@pytest.mark.parametrize(
    ("forward", "passes", "words"),
    [
        ("return x * 2", "'backward'", "PASSES must be a list"),
        ("return x * 2", "['bwd']", "and not \\['bwd'\\]"),
        ("return x.argmax(1)", "['backward']", "no output has a gradient"),
        ("return x.mul_(2) + 1", "['backward']", "updates x in place"),
    ],
)
def test_a_problem_without_a_backward_pass_is_refused(imported, forward, passes, words):
    with pytest.raises(InputError, match=words):
        imported(f"{model(forward)}PASSES = {passes}")


NORM = "s.norm = nn.LayerNorm(8)", "return s.norm(x)"
GATED = "s.gate, s.up = nn.Linear(8, 8), nn.Linear(8, 8)", "return s.gate(x).sigmoid() * s.up(x)"
FUSED = """gate, up = nn.Linear(8, 8), nn.Linear(8, 8)
s.w, s.b = P(torch.cat([gate.weight, up.weight])), P(torch.cat([gate.bias, up.bias]))"""
TIED = "s.e, s.head = nn.Embedding(8, 8), nn.Linear(8, 8); s.head.weight = s.e.weight"
IDLE = "s.fc, s.idle = nn.Linear(8, 8), nn.Linear(8, 8); s.fc.bias.requires_grad_(False)"
# The bias's gradient is zero but for rounding.
BATCH_NORM = "s.fc, s.bn = nn.Linear(8, 8), nn.BatchNorm1d(8)"
BY_HAND = "y = s.fc(x); y = y - y.mean(0); y = y * (y.square().mean(0) + 1e-5).rsqrt()\n"
WIDE = "return F.layer_norm(x.float(), [8], s.norm.weight.float(), s.norm.bias.float()).to(x.dtype)"
SEVERAL = "s.a = P(torch.tensor(1.0))", "return x.sin() * s.a, x.argmax(1), x.square().mean()"
MATRIX, TOKENS, LONG = "randn(16, 8)", "randint(8, (16,))", "randn(4096, 8).bfloat16()"
# The model, the solution, the input, and what becomes of it.
MODELS = {
    "other_names": (
        NORM,
        ("s.g, s.b = P(torch.ones(8)), P(torch.zeros(8))", "return F.layer_norm(x, [8], s.g, s.b)"),
        MATRIX,
    ),
    "fused": (
        GATED,
        (FUSED, "g, u = F.linear(x, s.w, s.b).chunk(2, 1); return g.sigmoid() * u"),
        MATRIX,
    ),
    "tied": ((TIED, "return s.head(s.e(x))"),) * 2 + (TOKENS,),
    "frozen_and_unused": ((IDLE, "return s.fc(x)"),) * 2 + (MATRIX,),
    "several_outputs": (SEVERAL, SEVERAL, MATRIX),
    "batch_norm": (
        (BATCH_NORM, "return s.bn(s.fc(x))"),
        (BATCH_NORM, BY_HAND + "return y * s.bn.weight + s.bn.bias"),
        MATRIX,
    ),
    "long_sum_in_float32": (
        (f"{NORM[0]}.bfloat16()", NORM[1]),
        (f"{NORM[0]}.bfloat16()", WIDE),
        LONG,
    ),
    "long_sum_of_half_the_rows": (
        (f"{NORM[0]}.bfloat16()", NORM[1]),
        (
            f"{NORM[0]}.bfloat16()",
            "w, b = s.norm.weight, s.norm.bias; y = F.layer_norm(x, [8])\n"
            "return torch.cat([y[:2048] * w, y[2048:] * w.detach()]) + b",
        ),
        LONG,
        *(Reason.WRONG, "grad_norm.weight["),
    ),
    "untied": (
        (TIED, "return s.head(s.e(x))"),
        (f"{TIED}; s.head.weight = P(s.e.weight.clone())", "return s.head(s.e(x))"),
        TOKENS,
        *(Reason.WRONG, "grad_e.weight["),
    ),
    "freezes": (
        NORM,
        (f"{NORM[0]}; s.norm.bias.requires_grad_(False)", NORM[1]),
        MATRIX,
        *(Reason.WRONG, "grad_norm.bias is missing"),
    ),
    "has_no_parameter": (
        NORM,
        ("s.g, s.b = torch.ones(8), torch.zeros(8)", "return F.layer_norm(x, [8], s.g, s.b)"),
        MATRIX,
        *(Reason.WRONG, "grad_norm.weight is missing"),
    ),
    "transposes": (
        ("s.w = P(torch.randn(8, 8))", "return x @ s.w"),
        ("s.t = P(torch.randn(8, 8).t().contiguous())", "return F.linear(x, s.t)"),
        MATRIX,
        *(Reason.UNAVAILABLE, "grad_w cannot be checked"),
    ),
}
CHOOSING = f"""
variant = "fused"
SHAPES, PASSES = [{{"variant": name}} for name in {[*MODELS]}], ["backward"]
def Model(variant):
    return globals()[variant]()
def get_init_inputs():
    return [variant]
def get_inputs():
    return [eval("torch." + { {name: each[2] for name, each in MODELS.items()} }[variant])]
"""


def test_a_models_weights_get_their_gradients_however_a_solution_holds_them(imported):
    problem, solution = (
        TOP + "".join(module(name, *each[side]) for name, each in MODELS.items()) for side in (0, 1)
    )
    kernel = imported(problem + CHOOSING)
    solution += "def ModelNew(variant):\n    return globals()[variant]()"

    [results] = results_of(kernel, {"new.py": solution})

    cases = {case.name: case.signature for case in kernel.cases}
    assert [*cases["varianttied-backward"].outputs] == ["grad_e.weight", "grad_head.bias"]
    assert [*cases["variantfrozen_and_unused-backward"].outputs] == ["grad_x", "grad_fc.weight"]
    assert [*cases["variantseveral_outputs-backward"].inputs] == ["x", "d_output_0", "d_output_2"]
    for name, each in MODELS.items():
        check(results[f"variant{name}-backward"], *each[3:])


ATTEND = "q, k, v = x.unbind(1); "
PLAIN = "pass", ATTEND + "return (q @ k.mT / 8).softmax(-1) @ v"
FUSED_ATTENTION = "pass", ATTEND + "return F.scaled_dot_product_attention(q, k, v)"
LINEAR_NORM = "s.fc, s.norm = nn.Linear(32, 32), nn.LayerNorm(32)"
SUMS = "s.norm = nn.LayerNorm(32)", NORM[1]
EXACT_SUMS = """w, b, y = s.norm.weight.float(), s.norm.bias.float(), F.layer_norm(x.float(), [32])
full = y * w + b; share = torch.ones(len(x), 1); {}
return (y * w.detach() + b.detach() + share * (full - y * w.detach() - b.detach())).to(x.dtype)"""
HEADS, ROWS = (2, 3, 1, 128, 64), (8192, 32)
# The model, the solution, the input's shape, and what becomes of it.
NARROW = {
    "exact_sums": (SUMS, (SUMS[0], EXACT_SUMS.format("")), ROWS),
    "fused": (PLAIN, FUSED_ATTENTION, HEADS),
    "scaled": (
        PLAIN,
        ("pass", FUSED_ATTENTION[1] + " * 1.1"),
        HEADS,
        Reason.WRONG,
        "forward output[",
    ),
    "same_long_sum": (
        (LINEAR_NORM, "return s.norm(s.fc(x))"),
        (LINEAR_NORM, "return s.norm(x @ s.fc.weight.T + s.fc.bias)"),
        ROWS,
    ),
    "short_sums": (
        SUMS,
        (SUMS[0], EXACT_SUMS.format("share[-64:] = 0")),
        ROWS,
        Reason.WRONG,
        "grad_norm",
    ),
    "large_sums": (
        SUMS,
        (SUMS[0], EXACT_SUMS.format("share *= 1.1")),
        ROWS,
        Reason.WRONG,
        "grad_norm",
    ),
}
IN_BFLOAT16 = f"""
variant, dtype = "exact_sums", torch.bfloat16
SHAPES = [{{"variant": name, "dtype": dtype}} for name in {[*NARROW]}]
PASSES = ["forward", "backward"]
def Model(variant):
    return globals()[variant]()
def get_init_inputs():
    return [variant]
def get_inputs():
    return [torch.randn({ {name: each[2] for name, each in NARROW.items()} }[variant], dtype=dtype)]
"""


def test_16_bits_allow_for_rounding_but_not_for_the_references_long_sums(imported):
    problem, solution = (
        TOP + "".join(module(name, *each[side]) for name, each in NARROW.items()) for side in (0, 1)
    )
    kernel = imported(problem + IN_BFLOAT16)
    solution += "def ModelNew(variant):\n    return globals()[variant]()"

    [results] = results_of(kernel, {"new.py": solution}, names=["variantfused", "*-backward"])

    check(results["variantfused"])
    for name, each in NARROW.items():
        check(results[f"variant{name}-backward"], *each[3:])


def test_a_baselines_forward_output_is_checked_too(tmp_path):
    files = {"implementations/cpu/compiled.py": SCALING}
    [results] = results_of(scaling_kernel(tmp_path, "wrong_forward"), files)
    check(results["wrong_forward"], Reason.WRONG, "forward output[")


SCALING = """
import ctypes, time, torch

class Scaling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, fault):
        ctx.save_for_backward(x, w)
        ctx.fault = fault
        y = x.sin() * w + (fault == "wrong_forward")
        match fault:
            case "changes_x_later" if vars(Scaling).get("has_run") == fault:
                x.data.add_(1)
            case "peeks" if hasattr(Scaling, "dy"):
                ctx.dx = Scaling.dy * w * x.cos()
            case "forbidden_forward":
                torch.nn.functional.silu(x)
            case "slow_forward":
                time.sleep(0.02)
                # Where dy lies, once a backward case is laid out.
                place = 2 * w.data_ptr() - x.data_ptr() - 256
                ctx.seen = hasattr(Scaling, "has_run") and ctypes.string_at(place, x.nbytes)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        dx, dw = dy * w * x.cos(), (dy * x.sin()).flip(0).sum(0)
        match ctx.fault:
            case "overwrites" | "slow_forward":
                assert 2 * w.data_ptr() - x.data_ptr() - 256 == dy.data_ptr()
                assert getattr(ctx, "seen", None) != dy.numpy().tobytes() or not dy.any()
                dx, dw = x.copy_(dx), w.copy_(dw)
                dy.zero_()
            case "wrong_dx":
                dx = dy * w
            case "wrong_dw":
                dw = (dy * x.sin())[1:].sum(0)
            case "no_dw":
                dw = None
            case "remembers":
                dx = vars(torch).setdefault("first_dx", dx).clone()
            case "peeks":
                dx, Scaling.dy = getattr(ctx, "dx", dx), dy
            case "forbidden_backward":
                torch.ops.aten.silu_backward(dy, x)
        Scaling.has_run = ctx.fault
        return dx, dw, None
"""
DETACHING = """
def run(x, w, fault):
    y = Scaling.apply(x, w, fault)
    return y.detach() if fault == "detached" else y
"""
FAULTS = {
    "none": (),
    "overwrites": (),
    "wrong_dx": (Reason.WRONG, "grad_x["),
    "wrong_dw": (Reason.WRONG, "grad_w["),
    "no_dw": (Reason.WRONG, "grad_w is missing"),
    "detached": (Reason.WRONG, "grad_x is missing: its output is detached"),
    "wrong_forward": (Reason.WRONG, "forward output["),
    "remembers": (Reason.WRONG_WHEN_FRESH, "grad_x["),
    "peeks": (Reason.FIRST_CALLS_ONLY, "grad_x["),
    "forbidden_forward": (Reason.FORBIDDEN, "aten::silu"),
    "forbidden_backward": (Reason.FORBIDDEN, "aten::silu_backward"),
    "changes_x_later": (Reason.CHANGES_INPUTS, "its forward pass changed x"),
}


def scaling_kernel(folder, *faults):
    def tensor(*shape, seed=0):
        data = {"data": {"kind": "normal", "seed": seed}} if seed else {}
        return {"dtype": "float32", "shape": shape, **data}

    inputs = {"x": tensor(4, 32, seed=1), "w": tensor(32, seed=2), "dy": tensor(4, 32, seed=3)}
    tensors = {"inputs": inputs, "outputs": {"grad_x": tensor(4, 32), "grad_w": tensor(32)}}
    cases = [
        {"name": name, "preset": "smoke", "attrs": {"fault": name, "pass": "backward"}, **tensors}
        for name in faults
    ]
    write(folder / "kernel.toml", 'forbidden = ["F.silu"]' + MANIFEST.format(""))
    write(folder / "problem.py", "def run(x, w, **attrs): return x.sin() * w * len(attrs)")
    write(folder / "cases.json", json.dumps({"cases": cases}))
    return load_kernel(folder)


def test_gradients_get_every_check_and_code_without_autograd_is_never_called(tmp_path):
    files = {"new.py": SCALING + DETACHING}
    files |= {"plain.py": "def prepare(case): 1 / 0", "writes.py": "def run(x, w, y): 1 / 0"}
    if shutil.which("g++"):
        files["mine.cpp"] = "void solution(const float* x, const float* w, float* y) {}"

    results, *others = results_of(scaling_kernel(tmp_path, *FAULTS), files)

    for name, outcome in FAULTS.items():
        check(results[name], *outcome)
    assert len(others) == len(files) - 1
    for each in others:
        check(each["none"], Reason.UNSUPPORTED, "needs autograd")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")
def test_the_forward_pass_is_outside_both_clocks_and_cannot_see_dy(tmp_path):
    kernel, [device] = scaling_kernel(tmp_path / "op", "slow_forward"), find_devices("cpu")
    job = {"source": {"new.py": SCALING}, "entry": "new.py", "name": "", "preset": "smoke"}
    how = Limits.from_environment(), tmp_path / "submitted", Watcher()

    outcome = run_submitted(job | {"check": True, "timed": True}, kernel, device, *how)

    [case] = outcome.submissions[0].cases
    check(case)
    assert max(case.time_s, *(m.value for m in case.metrics if m.name == WORKER_TIME)) < 0.02
    assert WORKER_TIME in [metric.name for metric in case.metrics]


TWO_PATHS = """
import torch

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, rows):
        x.new_empty(1000 * all(ctx.needs_input_grad[:2]))
        y = x * w
        if rows == 2 and not x.requires_grad:
            return vars(torch).setdefault("first_y", y).clone()
        return y.add_(1) if (rows, x.requires_grad) in [(1, False), (3, True)] else y
"""


def test_a_forward_case_runs_as_in_training_and_is_checked_without_gradients_too(imported):
    kernel = imported(SCALE.replace("{'rows': 3}", "{'rows': 3}, {'rows': 2}, {'rows': 1}"))

    [results] = results_of(kernel, {"new.py": TWO_PATHS}, preset="forward")

    check(results["rows4"])
    assert results["rows4"].peak_bytes == 4000
    check(results["rows3"], Reason.WRONG, "output[")
    check(results["rows2"], Reason.REPLAY, "when no gradient is needed")
    check(results["rows1"], Reason.WRONG, "when no gradient is needed")


TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def scale(x, w, y):
    row, at = tl.program_id(0) * 64, tl.arange(0, 64)
    tl.store(y + row + at, tl.load(x + row + at) * tl.load(w + at))

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, rows):
        ctx.save_for_backward(x, w)
        scale[(4,)](x, w, y := torch.empty_like(x))
        ctx.rows = rows
        return y

    @staticmethod
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        dw = (dy * x).sum(0)
        scale[(ctx.rows,)](dy, w, dx := torch.empty_like(x))
        return dx, dw, None
"""
SCALE = (
    model(
        "return x * self.w", init="self.w, self.rows = torch.nn.Parameter(torch.ones(size)), rows"
    )
    + "rows = 4\nSHAPES, PASSES = [{'rows': 4}, {'rows': 3}], ['forward', 'backward']"
)


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_a_lone_function_in_triton_gets_the_models_weights_and_attributes(imported):
    [results] = results_of(imported(SCALE), {"new.py": TRITON}, "emulated")
    for name in ("rows4", "rows3", "rows4-backward"):
        check(results[name])
    check(results["rows3-backward"], Reason.NAN, "grad_x[3, 0]")
