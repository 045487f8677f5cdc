"""peak_bytes. To share children, one solution holds all the variants, and each case picks one."""

import pytest

from tests.runner.pytorch.test_verdicts import judge
from tests.runner.toy import case_entry

# The bytes of one input, and of the output.
SIZE = 4 * 64 * 32

DOUBLING = """
def run(x, way):
    return x * 2
"""
WAYS = """
at_import, caches = torch.empty(100, dtype=torch.uint8), {}

def run(x, way):
    match way:
        case "temporaries":
            return (x + x + x + x) / 2
        case "keeps_from_first_call" | "uses_an_earlier_cases":
            return torch.add(x, x, out=caches.setdefault("shared", torch.empty(0))).clone()
        case "resizes_an_earlier_cases":
            caches["shared"].resize_(2, *x.shape)
        case "replaces_what_it_kept":
            caches["last"] = x + x
            return caches["last"].clone()
        case "returns_what_it_kept":
            return torch.mul(x, 2, out=caches.setdefault("output", torch.empty(0)))
    return x * 2
"""
SIZES = {
    "plain": 1,
    "temporaries": 2,
    "keeps_from_first_call": 2,
    "leaves_an_earlier_cases_alone": 1,
    "uses_an_earlier_cases": 2,
    "resizes_an_earlier_cases": 3,
    "replaces_what_it_kept": 3,
    "returns_what_it_kept": 1,
}


def tensor(*shape, seed=None):
    data = {} if seed is None else {"data": {"kind": "normal", "seed": seed}}
    return {"dtype": "float32", "shape": shape, **data}


def backward_case(name):
    inputs = {"x": tensor(64, 32, seed=1), "w": tensor(32, seed=2), "dy": tensor(64, 32, seed=3)}
    outputs = {"grad_x": tensor(64, 32), "grad_w": tensor(32)}
    attrs = {"way": name, "pass": "backward"}
    return {"name": name, "attrs": attrs, "inputs": inputs, "outputs": outputs}


def case(name, attrs=True):
    inputs, outputs = {"x": tensor(64, 32, seed=1)}, {"y": tensor(64, 32)}
    return {
        "name": name,
        "attrs": {"way": name} if attrs else {},
        "inputs": inputs,
        "outputs": outputs,
    }


def about(sizes):
    """PyTorch makes a tensor of a Python number too."""
    return pytest.approx(sizes, abs=12)


def peaks(results):
    assert all(result.accept for result in results.values()), results
    return {name: result.peak_bytes for name, result in results.items()}


@pytest.mark.usefixtures("pytorch")
def test_all_that_a_call_holds_counts_whenever_it_was_allocated(tmp_path):
    found = peaks(judge(tmp_path, DOUBLING, WAYS, [*map(case, SIZES)]))
    assert found == about({name: count * SIZE + 100 for name, count in SIZES.items()})


@pytest.mark.usefixtures("pytorch")
def test_given_outputs_and_a_workspace_count_and_numpy_gets_no_figure(toy):
    toy.set_cases(case_entry("small", 64), case_entry("large", 100), case_entry("numpy", 10))
    run = """
    if size == 10:
        y[...] = x * factor
    else:
        torch.mul(torch.from_numpy(x), float(factor), out=torch.from_numpy(y))
    """
    prepare = "state['workspace'] = torch.empty(1000 * (size == 100))"
    path = toy.write("mine", run + "len(state)", prepare=prepare, top="import torch")
    [submission] = toy.measure(path, cases=("*",)).submissions
    found = peaks({result.id: result for result in submission.cases})
    assert found == about({"small": 256, "large": 400 + 4000, "numpy": None})
    assert toy.result().peak_bytes is None


ELSEWHERE = """
import threading, numpy as np
from concurrent.futures import ThreadPoolExecutor

# No cudaMalloc here, and it's no static Tensor either;
SOURCE = "// nor cudaMalloc here"
SCALE, pool, caches = float(np.sqrt(4)), ThreadPoolExecutor(1), {}

def run(x, way):
    \"""Nor cudaMalloc here.\"""
    match way:
        case "numpy_temporary":
            np.empty(10**6, np.uint8)
        case "numpy_workspace" if not caches:
            caches["rows"] = np.empty(10**6, np.uint8)[1:]
        case "numpy_output":
            return torch.from_numpy(x.numpy() * 2)
        case "new_thread":
            (thread := threading.Thread(target=x.clone)).start()
            thread.join()
        case "pool":
            pool.submit(x.clone).result()
    return x * SCALE
"""


@pytest.mark.usefixtures("pytorch")
def test_numpy_counts_comments_do_not_and_a_working_thread_gets_no_figure(tmp_path):
    ways = "plain", "numpy_temporary", "numpy_workspace", "new_thread", "pool", "idle_pool"
    found = peaks(judge(tmp_path, DOUBLING, ELSEWHERE, [*map(case, ("numpy_output", *ways))]))
    assert found.pop("numpy_output") == SIZE
    assert found.pop("numpy_temporary") == pytest.approx(SIZE + 10**6, abs=2**14)
    sizes = {"plain": SIZE, "numpy_workspace": SIZE + 10**6, "idle_pool": SIZE}
    assert found == about(sizes | {"new_thread": None, "pool": None})


MODEL = """
class Model(nn.Module):
    def __init__(s):
        super().__init__()
        s.scale = nn.Parameter(torch.ones(32))
        s.register_buffer("mask", torch.ones(64, 32))

    def forward(s, x):
        return (x * s.scale).mul_(s.mask)
"""


@pytest.mark.usefixtures("pytorch")
def test_weights_count_as_inputs_and_a_further_parameter_does_not(tmp_path):
    padded = MODEL.replace("class Model", "class ModelNew").replace(
        "\n\n    def forward", "\n        s.spare = nn.Parameter(torch.empty(250))\n    def forward"
    )
    table = "is_model = true\nhas_weights = true"
    for solution, more in (("def optimize(model): return model", 0), (padded, 1000)):
        results = judge(tmp_path, MODEL, solution, [case("a", False)], table)
        assert peaks(results) == {"a": SIZE + more}


SAVING = """
class Scaling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, way):
        torch.empty(10**6 * (way == "forward_has_a_temporary"))
        ctx.save_for_backward(x, w, *[x.cos()] * (way == "saves"))
        return x.sin() * w

    @staticmethod
    def backward(ctx, dy):
        x, w, *_ = ctx.saved_tensors
        return x.cos().mul_(w).mul_(dy), x.sin().mul_(dy).sum(0), None

def run(x, w, way):
    return Scaling.apply(x, w, way)
"""


@pytest.mark.usefixtures("pytorch")
def test_a_backward_case_counts_what_the_forward_pass_saved(tmp_path):
    cases = [*map(backward_case, ("plain", "saves", "forward_has_a_temporary"))]
    found = peaks(judge(tmp_path, "def run(x, w, way): return x.sin() * w", SAVING, cases))
    # The forward's output, the two gradients and one temporary.
    plain = 3 * SIZE + 4 * 32
    assert found == {"plain": plain, "saves": plain + SIZE, "forward_has_a_temporary": plain}


@pytest.mark.usefixtures("pytorch")
def test_the_gate_measures_memory_beside_its_baseline(toy, run_toy):
    run = "torch.empty({}); torch.mul(torch.from_numpy(x), 2, out=torch.from_numpy(y))"
    # The baseline is so slow that no second look is taken.
    old = toy.write("old", run.format(0) + "; time.sleep(0.002)", top="import torch")
    new = toy.write("new", run.format(1000), top="import torch")
    ran = run_toy("--implementation", new, "--baseline", old, "--case", "small")
    assert ran.status == 1
    assert "Regression: 1 more memory" in ran.out


def test_cupys_pool_counts_on_the_emulated_device(toy):
    run = """
    for _ in range(3):
        state["workspace"][:size] = x * factor
    y[...] = state["workspace"][:size]
    """
    prepare = "state['workspace'] = cupy.empty(1000, 'float32')"
    result = toy.result(run, prepare=prepare, top="import cupy", device="emulated")
    assert result.peak_bytes == 4000 + 2 * 256
    own_malloc = toy.result(top="import cupy; C = 'cudaMalloc(&p, 4);'", device="emulated")
    assert (own_malloc.accept, own_malloc.peak_bytes) == (True, None)
