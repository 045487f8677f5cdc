"""Problems with `SHAPES`, as kernelbench.com has them, and the sizes of smoke cases."""

import json

import pytest

from runner.cli import import_kernels, run_benchmarks
from runner.problem_sets.folders import BASELINES
from runner.problem_sets.kernelbench import ModelFile
from runner.reasons import Reason
from tests.runner.conftest import command, write
from tests.runner.pytorch.problems import model
from zoo.cases import Tolerance
from zoo.cases.case_file import parse_cases
from zoo.catalog import find_kernel
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem
from zoo.problems.loading import load_module

pytestmark = pytest.mark.usefixtures("pytorch")

# It reads a length, seeds its own inputs, and has float8 and packed weights.
RAGGED = """import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("packed", torch.randint(0, 256, (width, 64), dtype=torch.uint8))

    def forward(self, x, length):
        rows = int(length[0].item())
        return (x[:rows].float() @ ((self.packed >> 4).float() - 8)).bfloat16()

ROWS = WIDTH = 2**14

def get_inputs():
    torch.manual_seed(0)
    return [torch.randn(ROWS + 1, WIDTH).to(torch.float8_e4m3fn), torch.tensor([ROWS])]

def get_init_inputs():
    return [WIDTH]
"""
SHAPES = "SHAPES = [{'rows': 1}, {'rows': 2**20, 'width': 4127}, {'rows': 32}, {'rows': 1}]"
SETTINGS = """display_name: Ragged rows
flops_formula: "128 * rows * width"
tolerance: {torch.bfloat16: 5e-2}
forbidden: ["torch.topk", "import vendor", "from vendor", ".sort(", "cub::Sort"]
"""
# Its weights come only with the state dict.
LOADS = """import torch, reference

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("packed", torch.zeros(width, 64, dtype=torch.uint8))
        self.register_load_state_dict_post_hook(Model.unpack)

    def unpack(self, keys):
        self.weight = (self.packed >> 4).float() - 8

    def forward(self, x, length):
        return (x[: reference.ROWS].float() @ self.weight).bfloat16()
"""
REMEMBERS = """import reference

class Model(reference.Model):
    def forward(self, *inputs):
        return vars(self).setdefault("answer", super().forward(*inputs)).clone()
"""
TYPED = model("return x * self.weight", init="self.weight = torch.nn.Parameter(torch.ones(size))")
TYPED = TYPED.replace("4, size", "4, size, dtype=dtype") + "dtype = torch.float32\n"
HIDDEN = model("return x").replace("get_inputs()", "get_inputs(size=64)")


def test_a_problem_with_shapes_imports_and_a_solutions_own_model_runs(tmp_path, kernels):
    files = {"reference.py": RAGGED, "shapes.py": SHAPES, "problem.yaml": SETTINGS}
    for name, text in (files | {"solution.py": LOADS}).items():
        write(tmp_path / "hard" / "03_ragged" / name, text)
    ran = command(import_kernels, tmp_path / "hard", "--into", kernels)
    assert (ran.status, "forbidden leaves out cub::Sort" in ran.err) == (0, True), ran.out
    assert [path.name for path in kernels.iterdir()] == ["03_ragged"]
    kernel = find_kernel("03_ragged")
    assert (kernel.title, kernel.why_it_cannot_tell) == ("Ragged rows", "")
    assert set(kernel.forbidden) == {"torch.topk", "vendor", "Tensor.sort"}
    assert kernel.tolerances == {"bfloat16": Tolerance(0.05, 0.05)}
    assert [(c.name, c.ranked, c.signature.inputs["x"].shape) for c in kernel.cases] == [
        ("rows1-width16384", True, (2, 2**14)),
        ("rows1048576-width4127", True, (2**20 + 1, 4127)),
        ("rows32-width16384", True, (33, 2**14)),
        ("smoke-rows1-width4096", False, (2, 4096)),
        ("smoke-rows128-width2079", False, (129, 2079)),
    ]
    assert kernel.cases[1].flops_per_call == 128 * 2**20 * 4127

    solutions = {"loads": LOADS, "remembers": REMEMBERS, "borrows": "from reference import Model"}
    flags = [f"--implementation={write(tmp_path / f'{n}.py', s)}" for n, s in solutions.items()]
    flags += ["--case", "smoke-rows128-*", "--device", "emulated", "--output", "-"]
    ran = command(run_benchmarks, "--kernel", kernel.name, *flags)
    reasons = {name: each["cases"][0]["accept_reason"] for name, each in ran.documents.items()}
    assert (reasons["loads"], reasons["borrows"]) == ("ok", Reason.BUILD)
    assert ran.documents["remembers"]["cases"][0]["correctness"] == "failed"

    write(tmp_path / "hard/03_ragged/shapes.py", "SHAPES = [{'rows': 2}]")
    assert not ModelFile(tmp_path / "hard/03_ragged/reference.py").is_held_by(kernel.path)


class InThisProcess:
    def describe(self, request, path, runs=1, **arguments):
        import torch

        from runner.child import describing

        with torch.no_grad():
            return getattr(describing, request)(str(path), **arguments)


def cases_of(tmp_path, source):
    return ModelFile(write(tmp_path / "it.py", source)).folder(InThisProcess())[0].cases


@pytest.mark.parametrize(
    ("sizes", "shape", "smoke"),
    [
        ("batch, width = 4096, 1536", "batch, width", [128, 1536]),
        ("batch: int = 8\nwidth = 768 * 1024 + 5", "batch, width", [8, 24581]),
        ("batch = 64\nheads = 3\nside = 1024", "batch, heads, side, side", [4, 3, 128, 128]),
    ],
)
def test_a_smoke_case_shrinks_the_batch_first_and_keeps_whole_tiles(tmp_path, sizes, shape, smoke):
    source = model("return x.relu()").replace("size = 64", sizes).replace("4, size", shape)
    assert cases_of(tmp_path, source)[-1]["inputs"]["x"]["shape"] == smoke


def test_a_constant_is_in_a_cases_name_once_however_it_is_spelt(tmp_path):
    cases = cases_of(tmp_path, model("return x") + "SHAPES = [{'SIZE': 8}, {'size': 16}]")
    shapes = {case["name"]: case["inputs"]["x"]["shape"] for case in cases}
    assert shapes == {"SIZE8": [4, 8], "SIZE16": [4, 16]}


def test_each_dtype_has_its_name_its_switch_its_tolerance_and_a_smoke_case(tmp_path):
    sweep = "[{'size': size, 'dtype': dtype} for size in (8, 2**20) for dtype in DTYPES]"
    source = f"{TYPED}DTYPES = torch.float16, 'bfloat16'\nSHAPES = {sweep} + [{{'size': 64}}]"
    source = source.replace("x * self.weight", "(x * self.weight).float()")
    cases = parse_cases(json.dumps({"cases": cases_of(tmp_path, source)}))
    loose = {"float32": Tolerance(0.01, 0.01)}
    assert [(c.name, c.dtype, c.presets, c.tolerances) for c in cases] == [
        ("size8-float16", "float16", ("smoke",), loose),
        ("size8-bfloat16", "bfloat16", ("smoke",), loose),
        ("size1048576-float16", "float16", (), loose),
        ("size1048576-bfloat16", "bfloat16", (), loose),
        ("size64-float32", "float32", ("smoke",), {}),
    ]


def test_a_sweep_of_dtypes_alone_has_small_smoke_cases(tmp_path):
    source = TYPED.replace("size = 64", "half, unit = 2**22, torch.int8\nsize = 2 * half")
    smoke = cases_of(tmp_path, source + "SHAPES = [{'dtype': torch.float16}]")[-1]
    assert (smoke["name"], smoke["inputs"]["x"]["shape"]) == ("smoke-float16", [4, 2**15])


@pytest.mark.parametrize("given", ["torch.bfloat16", "'bfloat16'"])
def test_a_file_that_holds_its_dtype_as_text_is_given_text(tmp_path, given):
    source = TYPED.replace("torch.float32", "'float32'")
    source = source.replace("rand(4, size, dtype=dtype)", "arange(size)")
    source = source.replace("x * self.weight", "self.weight[x].to(vars(torch)[dtype])")
    source += f"SHAPES = [{{'dtype': {given}}}]"
    [case] = parse_cases(json.dumps({"cases": cases_of(tmp_path, source)}))
    assert (case.name, case.dtype) == ("bfloat16", "bfloat16")


@pytest.mark.parametrize("stated", ["", ", dtype=dtype"])
def test_weights_have_the_cases_dtype_in_the_model_and_in_a_solution(tmp_path, stated):
    import torch

    from runner.pytorch.solutions import TorchSolution

    source = TYPED.replace("ones(size)", f"ones(size{stated})")
    source = source.replace("return x *", "assert self.weight.dtype == x.dtype; return x *")
    cases = cases_of(tmp_path, source + "SHAPES = [{'dtype': torch.bfloat16}, {}]")
    problem = tmp_path / "it.py", TorchProblem(is_model=True, has_weights=True)
    copy = load_module(write(tmp_path / "new.py", source.replace("Model", "ModelNew")))
    for case in parse_cases(json.dumps({"cases": cases})):
        found = []
        for module in (copy, load_module(BASELINES / "eager.py")):
            x = torch.ones(4, 64, dtype=getattr(torch, case.dtype))
            with torch.no_grad():
                run = TorchSolution(module, problem, "cpu").prepare(case.signature, {}, 0).run
                found.append(run({"x": x}, {}))
        assert torch.equal(*found)
        assert (found[0].dtype, bool((found[0] == 1).any())) == (x.dtype, False)


def test_a_model_has_weights_if_any_shape_has(tmp_path):
    source = model("return self.layer(x)", init="self.layer = LAYER(size, size)")
    source += "deep = 0\nLAYER = [torch.nn.Identity, torch.nn.Linear][deep]\n"
    source += "SHAPES = [{'deep': 0}, {'deep': 1}]"
    folder, _ = ModelFile(write(tmp_path / "deep.py", source)).folder(InThisProcess())
    assert folder.torch.has_weights


def test_a_route_that_large_floats_decide_is_run_for_real(tmp_path):
    source = model("return x * 2 if x.mean() > 0 else x[0]", size=2**17)
    assert cases_of(tmp_path, source)[0]["outputs"]["output"]["shape"] == [4, 2**17]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (model("return x[x > 0.5]"), "its shapes depend on its random data"),
        (model("return x") + "SHAPES = [(1, 2)]", "SHAPES must be a list of dicts"),
        (model("return x") + "SHAPES = [{'n': 2}]", 'has "n", but the file assigns only size'),
        (model("return x") + "SHAPES = [{'size': torch.int8}]", "no number or text"),
        (HIDDEN + "SHAPES = [{'size': 8}]", "nothing uses the file's size"),
        (HIDDEN + "twice = 2 * size\nSHAPES = [{'size': 8}]", "would change nothing"),
        (TYPED + "SHAPES = [{'dtype': 'bf16'}]", "that is no dtype"),
        (
            TYPED.replace(", dtype=dtype", "").replace("ones(size)", "ones(size, dtype=dtype)")
            + "SHAPES = [{'dtype': torch.float16}]",
            "no input or output has it",
        ),
    ],
)
def test_shapes_that_cannot_be_cases_are_refused(tmp_path, source, words):
    with pytest.raises(InputError, match=words):
        cases_of(tmp_path, source)
