"""C++ files with `solution(...)`, built by the real compiler."""

import json
from dataclasses import replace

import pytest

from runner.devices.discovery import find_devices
from runner.plan import Plan, choose_entrants
from runner.reasons import Reason
from runner.suite import run_plan
from tests.conftest import ROOT
from tests.runner.toy import QUICK, case_entry
from tests.zoo.kernels.workloads import kernel, smoke
from zoo.cases import select
from zoo.cases.arguments import arguments_of
from zoo.catalog import load_kernel
from zoo.errors import InputError
from zoo.results import Status

HEAD = "void solution(const float* x, float factor, float* y, int n)"
LOOP = "{ for (int i = 0; i < n; ++i) y[i] = x[i] * factor; }"


def write(toy, code, name="mine.cpp"):
    (path := toy.root / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(code)
    return path


def result(toy, code, **more):
    outcome = toy.measure(write(toy, code), **more)
    assert not outcome.faults
    return outcome.submissions[0].cases[0]


def set_signature(toy, *items):
    manifest = toy.folder / "kernel.toml"
    manifest.write_text(f"signature = {json.dumps(items)}\n{manifest.read_text()}")


@pytest.mark.parametrize(
    "code",
    [
        f'extern "C" {HEAD} noexcept {LOOP}\nint main() {{}}',
        f"\ufeff// My solution(s)\r\nstatic int solve(const float x[], const double& factor,\r\n"
        f"float* __restrict__ y, unsigned long n) {{ {LOOP} return 0; }}",
        f"template <typename T>\nvoid solution(const T* x, T factor, T* y, long n) {LOOP}",
        f"#include <omp.h>\n{HEAD} {{\n#pragma omp parallel for\n{LOOP[1:-1]} }}",
    ],
)
def test_a_solution_runs_however_it_is_declared(toy, code):
    assert result(toy, code).status is Status.PASSED


@pytest.mark.parametrize(
    ("body", "reason", "words"),
    [
        (
            "{ for (int i = 0; i <= n; ++i) y[i] = x[i] * factor; }",
            Reason.OUT_OF_BOUNDS,
            "end of y",
        ),
        (f"{{ {LOOP} const_cast<float*>(x)[1] = 0; }}", Reason.CHANGES_INPUTS, "x[1]"),
        ("{ static bool done; if (!done) " + LOOP + " done = true; }", Reason.FIRST_CALLS_ONLY, ""),
        ('{ throw std::runtime_error("no luck"); }', Reason.CRASHED, "threw: no luck"),
        ("{ *(volatile int*)8 = 1; }", Reason.CRASHED, "SIGSEGV"),
        ("{\n\n  y[0] = oops; }", Reason.BUILD, "did not build: mine.cpp:4:10: error"),
        ("{ void absent(); absent(); }", Reason.BUILD, "undefined reference to `absent()'"),
    ],
)
def test_it_gets_every_check_and_a_clear_error(toy, body, reason, words):
    found = result(toy, f"#include <stdexcept>\n{HEAD} {body}")
    assert (found.accept_reason, words in found.error.partition("\n")[0]) == (reason, True), (
        found.error
    )


@pytest.mark.parametrize(
    ("parameters", "fault"),
    [
        ("const float* x, float* y, int n", "that is 3 parameters, and not 4"),
        ("const float* x, float* y, float factor, int n", "2 gets factor, so it must be a number"),
        ("const float* x, float factor, const float* y, int n", "cannot be const"),
        ("const float* x, int factor, float* y, int n", "must be a float or a double"),
        ("std::vector<float>& x, float factor, float* y, int n", "must be a pointer"),
    ],
)
def test_a_signature_that_does_not_fit_prints_the_one_expected(toy, parameters, fault):
    toy.set_cases(case_entry("small", 8, factor=2.5))
    found = result(toy, f"#include <vector>\nvoid solution({parameters}) {{}}")
    assert found.error.startswith(f"did not build: expected {HEAD}\n")
    assert fault in found.error


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (f"void my_kernel(int n) {{}}  // {HEAD}", "mine.cpp defines no function solution(...)"),
        (f"namespace mine {{ {HEAD} {LOOP} }}", "solution"),
        (f"void solution(int) {{}}\n{HEAD} {LOOP}", "must define one function solution(...)"),
        (f'// TUNABLES = {{"B": [1]}}\n#define B 2\n{HEAD} {LOOP}', "inside #ifndef B"),
        (f"// TUNABLES = B: 1, 2\n{HEAD} {LOOP}", "write TUNABLES on one line"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(toy, code, words):
    found = result(toy, code)
    assert (found.accept_reason, words in found.error) == (Reason.BUILD, True), found.error


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (HEAD.replace("float*", "double*") + LOOP, "x is float32, but it takes const double*"),
        (HEAD.replace("int n", "signed char n") + LOOP, "n = 200 does not fit signed char"),
    ],
)
def test_other_dtypes_and_sizes_are_skipped(toy, code, words):
    toy.set_cases(case_entry("small", 200))
    found = result(toy, code)
    assert (found.accept_reason, words in found.error) == (Reason.UNSUPPORTED, True), found.error


def test_a_template_that_builds_only_for_float_skips_other_types(toy):
    entry = case_entry("small", 8)
    entry["inputs"]["x"]["dtype"] = entry["outputs"]["y"]["dtype"] = "float64"
    toy.set_cases(entry)
    head = "template <class T> void solution(const T* x, float factor, T* y, int n)"
    found = result(toy, f"{head} {{ const float* only = x; }}")
    assert found.accept_reason == Reason.UNSUPPORTED
    assert result(toy, f"{head} {{ y[0] = oops; }}").accept_reason == Reason.BUILD


def test_the_kernels_signature_orders_and_computes_the_arguments(toy):
    set_signature(toy, "y", "x", "halves = numel(shapes.x) // 2", "minus = -1.5", "factor")
    head = "void solution(float* y, const float* x, int halves, float minus, float factor)"
    assert (
        result(toy, f"{head} {{ int n = halves * (minus + 3.5); {LOOP} }}").status is Status.PASSED
    )


def test_a_bad_signature_names_its_item(toy):
    set_signature(toy, "x", "z")
    [fault] = toy.measure(write(toy, HEAD + LOOP)).faults
    assert 'kernel.toml: signature[1]: "z" is neither NAME = FORMULA nor one of' in fault


def test_tuned_values_and_a_cases_tunables_are_macros(toy):
    toy.set_cases(case_entry("small", 8, tunables={"FROM_CASE": 3, "factor": 0}))
    code = (
        '// TUNABLES = {"STEP": [2, 1]}\n#ifndef FROM_CASE\n#define FROM_CASE 0\n#endif\n'
        f"{HEAD} {{ for (int i = 0; i < n; i += STEP) y[i] = x[i] * factor + FROM_CASE - 3; }}"
    )
    assert result(toy, code).accept_reason == Reason.WRITES_PART
    assert result(toy, code, tune=True).accept_reason == "ok, with STEP=1"


def test_its_headers_are_part_of_its_version_and_of_its_build(toy):
    code = (
        '#include "near.h"\n#include "../far.h"\n' + HEAD + LOOP.replace("factor", "factor * A * B")
    )
    path = write(toy, code, "code/mine.cpp")

    def version(a, b):
        write(toy, f"#define A {a}", "code/near.h")
        write(toy, f"#define B {b}", "far.h")
        [run] = toy.measure(path).submissions
        return run.implementation.source_hash, run.environment["headers_version"], run.accept

    first, near, far = version(1, 1), version(2, 1), version(1, 2)
    changed = [[old != new for old, new in zip(first, each, strict=True)] for each in (near, far)]
    assert changed == [[True, False, True], [False, True, True]]


def test_in_a_kernels_folder_it_is_an_implementation_unless_python_uses_it(toy):
    for name in ("native.cpp", "helper.cpp", "_shared.cpp"):
        write(toy, HEAD + LOOP, f"kernels/toy/implementations/cpu/{name}")
    write(toy, "int other() { return 1; }", "kernels/toy/implementations/cpu/other.cpp")
    toy.write("kernels/toy/implementations/cpu/wrapper", top='SOURCE = "helper.cpp"')
    folder = load_kernel(toy.folder)
    assert list(folder.implementations("cpu")) == ["native", "plain", "wrapper"]
    with pytest.raises(InputError, match="give --device cpu"):
        choose_entrants(folder, "cuda", [str(folder.implementations("cpu")["native"])])


def test_the_example_passes_in_every_dtype():
    softmax, example = kernel("softmax"), ROOT / "examples/implementations/softmax.cpp"
    cases = select(softmax.cases, ["*odd-5x1031*", "*far-from-zero*", "left-padded-f32"])
    entrants = choose_entrants(softmax, "cpu", [str(example)])
    plan = Plan(kernel=softmax, cases=cases, entrants=entrants, device=find_devices("cpu")[0])
    [run] = run_plan(replace(plan, rule=QUICK)).submissions
    assert {case.dtype for case in cases} == {"float32", "float16", "bfloat16"}
    assert [case.error for case in run.cases] == [None] * len(cases)


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("softmax", "x y rows cols"),
        ("rmsnorm", "x weight y rows cols epsilon"),
        ("reduce_sum", "x y n"),
        ("prefix_sum", "x y n"),
        ("topk", "x values indices rows cols k"),
        ("matmul", "a b c m n k"),
    ],
)
def test_each_bundled_kernel_has_its_signature(name, names):
    for work in smoke(name):
        arguments = dict(arguments_of(kernel(name).signature, work.case.signature, work.inputs))
        assert list(arguments) == names.split()
        first = next(iter(work.inputs.values()))
        sizes = [arguments[key] for key in ("rows", "cols") if key in arguments]
        sizes = (
            [arguments["m"], arguments["k"]] if name == "matmul" else sizes or [arguments["n"], 1]
        )
        assert sizes[0] * sizes[1] == first.size
