"""Whole .cu files with `solution(...)`, on the emulated device."""

import json

import pytest

from runner.devices.discovery import find_devices
from runner.plan import Plan, Watcher, choose_entrants
from runner.reasons import Reason
from runner.suite import run_plan
from tests.conftest import ROOT
from zoo.cases import select
from zoo.catalog import find_kernel, load_kernel
from zoo.errors import InputError
from zoo.results import Status

KERNEL = """__global__ void scale(const float* x, float factor, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * factor;
}
"""
HEAD = "void solution(const float* x, float factor, float* y, int n)"
LAUNCH = "scale<<<2, 64>>>(x, factor, y, n);"


@pytest.fixture(autouse=True)
def _no_nvcc(monkeypatch):
    # As on a machine without nvcc, which would be asked about each failed build.
    monkeypatch.setenv("NVCC", "no-such-nvcc")


def measure(toy, code, **more):
    (path := toy.root / "mine.cu").write_text(code)
    return toy.measure(path, device="emulated", **more)


def result(toy, code):
    outcome = measure(toy, code)
    assert not outcome.unavailable
    return outcome.submissions[0].cases[0]


def test_a_file_runs_with_its_headers_its_main_and_its_unused_vendor_code(toy):
    (toy.root / "checks.h").write_text(
        "#include <cublas_v2.h>\nstatic cublasHandle_t handle;\n"
        "void check(cublasStatus_t status) { if (status != CUBLAS_STATUS_SUCCESS) exit(1); }\n"
        "void set_up() { cublasCreate(&handle); }\n"
        "#define CHECK(call) if (auto e = call) throw std::runtime_error(cudaGetErrorName(e))"
    )
    code = f"""\ufeff#include <cuda.h>
    #include <cub/cub.cuh>
    #include <mma.h>
    #include <cuda/std/type_traits>
    #include <memory>
    #include <stdexcept>
    #include <vector>
    #include <checks.h>
    #define size 3
    using namespace std;
    using namespace nvcuda;
    float lerp(float a, float b, float t);
    __global__ void tensor_cores() {{ wmma::fragment<wmma::accumulator, 16, 16, 16, float> c; }}
    __constant__ float factors[2];
    namespace mine {{
    template <class T, int N = 1> __global__ void __launch_bounds__(64)
    go(T* y, const T* x, T* z) {{
        static_assert(cuda::std::is_same_v<T, float>);
        extern __shared__ float tile[];
        tile[threadIdx.x] = x[threadIdx.x] * factors[N] * __expf(0);
        __syncthreads();
        if (!z) y[63 - threadIdx.x] = max(tile[63 - threadIdx.x], -INFINITY);
    }}
    }}
    extern "C" {HEAD} {{
        auto host = make_shared<vector<float>>(2, factor);
        CHECK(cudaMemcpyToSymbol(factors, host->data(), 8));
        cudaDeviceProp properties;
        cudaGetDeviceProperties(&properties, 0);
        float* scratch;
        CHECK(cudaMalloc(&scratch, n * sizeof(float)));
        if (n) mine::go<float> << <dim3{{1}}, 2 * properties.warpSize, n * 4 >> >(scratch,
            x, NULL);
        else set_up();
        CHECK(cudaGetLastError());
        CHECK(cudaMemcpy(y, scratch, n * sizeof(float), cudaMemcpyDeviceToDevice));
        CHECK(cudaFree(scratch));
    }}
    int main() {{ set_up(); check(cublasDestroy(handle)); return lerp(1, 2, 3); }}
    """.replace("\n", "\r\n")
    assert (case := result(toy, code)).status is Status.PASSED, case.error


@pytest.mark.parametrize(
    ("body", "waits"),
    [
        ("scale<<<2, 64, 0, stream>>>(x, factor, y, n); scale<<<0, 64>>>(x, 0, y, n);", False),
        (
            "cudaStream_t side; cudaEvent_t event;"
            "cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking); cudaEventCreate(&event);"
            "cudaEventRecord(event, stream); cudaStreamWaitEvent(side, event);"
            "scale<<<2, 64, 0, side>>>(x, factor, y, n);"
            "cudaEventRecord(event, side); cudaStreamWaitEvent(stream, event);"
            "cudaEventDestroy(event); cudaStreamDestroy(side);",
            False,
        ),
        (f"{LAUNCH} cudaDeviceSynchronize();", True),
        (
            "cudaStream_t own; cudaStreamCreate(&own);"
            "scale<<<2, 64, 0, own>>>(x, factor, y, n); cudaStreamSynchronize(own);",
            True,
        ),
    ],
)
def test_streams_are_ordered_as_on_a_gpu(toy, body, waits):
    notes = []
    code = f"{KERNEL}{HEAD[:-1]}, cudaStream_t stream) {{ {body} }}"
    [ran] = measure(toy, code, watcher=Watcher(on_note=notes.append)).submissions
    assert ran.cases[0].status is Status.PASSED, ran.cases[0].error
    assert any("waits for the GPU" in note for note in notes) == waits


@pytest.mark.parametrize(
    ("body", "reason", "words"),
    [
        ("scale<<<2, 64>>>(x, factor, y, n + 1);", Reason.READS_OUT_OF_BOUNDS, "mine.cu:3: "),
        ("scale<<<2, 64>>>(x, factor, y + 1, n);", Reason.OUT_OF_BOUNDS, "write) to y:"),
        ("cudaMemset(y, 0, 4 * n + 1);", Reason.OUT_OF_BOUNDS, "mine.cu:5: a copy or memset"),
        (f"{LAUNCH} cudaMemset((void*)x, 0, 4);", Reason.CHANGES_INPUTS, "x[0]"),
        (f"static int calls; if (!calls++) {LAUNCH}", Reason.FIRST_CALLS_ONLY, "call 2"),
        (
            "cudaStream_t s; cudaStreamCreate(&s); scale<<<2, 64, 0, s>>>(x, factor, y, n);",
            Reason.SIDE_STREAM,
            "stream",
        ),
        ("y[0] = 1;", Reason.CRASHED, "mine.cu:5: host code writes to y"),
        ("scale<<<2, 64>>>(new float[n], factor, y, n);", Reason.CRASHED, "the host's memory"),
        ("scale(x, factor, y, n);", Reason.CRASHED, "without <<<"),
        ("scale<<<1, 2048>>>(x, factor, y, n);", Reason.WRITES_NOTHING, "launched: the block"),
        (f"memset(y, 0, 4); {LAUNCH}", Reason.CRASHED, "mine.cu:5: host code writes to y"),
        ("cudaMemset(&y, 0, 4);", Reason.CRASHED, "mine.cu:5: cudaMemset was given"),
        (
            "float own[64]; cudaMemcpy(own, y, 4, cudaMemcpyHostToDevice);",
            Reason.WRITES_NOTHING,
            "mine.cu:5: this copy's destination",
        ),
        (
            "float* z; cudaMalloc(&z, 4 * n); scale<<<2, 64>>>(z, factor, y, n);",
            Reason.NAN,
            "it reads the array allocated at mine.cu:5",
        ),
        ("scale<<<n / 128, 128>>>(x, factor, y, n);", Reason.WRITES_NOTHING, "grid (0, 1, 1)"),
        ("", Reason.WRITES_NOTHING, "zero one before you add"),
        ("cudaFree(y);", Reason.CRASHED, "not from cudaMalloc"),
        ("assert(n < 0);", Reason.CRASHED, "mine.cu:5: assertion failed: n < 0"),
        ("scale<<<2, 64>>>(x, factor, y, m);", Reason.BUILD, "did not build: mine.cu:5:"),
    ],
)
def test_a_mistake_is_named(toy, body, reason, words):
    case = result(toy, f"{KERNEL}{HEAD} {{ {body} }}")
    assert (case.accept_reason, words in case.error) == (reason, True), case.error


@pytest.mark.parametrize(
    ("statement", "reason", "words"),
    [
        ("s[i ^ 1] = x[i ^ 1]; y[i] = s[i] * f;", Reason.RACE, "data race on s"),
        (
            "y[i] = f * __shfl_xor_sync(0xffff << (i & 16), x[i ^ 16], 16);",
            Reason.NAN,
            "outside the mask",
        ),
    ],
)
def test_a_suspicion_explains_a_wrong_output(toy, statement, reason, words):
    code = f"""__global__ void k(const float* x, float f, float* y) {{
        __shared__ float s[64]; const int i = threadIdx.x; {statement} }}
        {HEAD} {{ k<<<1, 64>>>(x, factor, y); }}"""
    case = result(toy, code)
    first_line = case.error.partition("\n")[0]
    assert case.accept_reason == reason
    assert all(part in first_line for part in (words, "mine.cu:2:", "thread ("))


@pytest.mark.parametrize(
    ("top", "statement", "lacking"),
    [
        (
            "#include <cooperative_groups.h>\nnamespace groups = cooperative_groups;",
            "__shared__ groups::block_tile_memory<64> scratch;",
            "groups::block_tile_memory (mine.cu:3)",
        ),
        ("#include <cub/cub.cuh>\nusing namespace cub;", "BlockReduce<float, 64> r;", "cub"),
        ("#include <curand_kernel.h>\nstruct Own { curandState state; };", "Own own;", "curandSt"),
        ("", '\n#if __CUDA_ARCH__ >= 800\nasm("trap;");\n#endif\n', "inline PTX (mine.cu:4)"),
    ],
)
def test_what_the_emulator_lacks_is_unavailable(toy, top, statement, lacking):
    code = f"{top}\n__global__ void k() {{ {statement} }}\n{HEAD} {{ k<<<1, 64>>>(); }}"
    assert f"lacks {lacking}" in measure(toy, code).unavailable["mine"]


def test_the_solution_may_be_in_a_file_that_is_included_from_elsewhere(toy):
    (toy.root / "theirs.cu").write_text(f"{KERNEL}{HEAD} {{ {LAUNCH} }}")
    assert result(toy, f'#include "../{toy.root.name}/theirs.cu"').status is Status.PASSED


def test_a_typo_beside_vendor_code_is_still_the_files_mistake(toy):
    code = f"#include <cublas_v2.h>\ncublasHandle_t handle;\n{HEAD} {{ y[0] = fator; }}"
    case = result(toy, code)
    assert case.accept_reason == Reason.BUILD
    assert case.error.startswith("did not build: mine.cu:3:")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (f"__global__ {HEAD} {{}}", "must be a host function"),
        ("void solution(float* y, cudaStream_t s) {}", f"expected {HEAD}"),
        (f"void other(); {HEAD} {{ other(); }}", "`other()': mine.cu must include"),
    ],
)
def test_a_function_that_cannot_be_called_says_why(toy, code, words):
    assert words in result(toy, code).error


def test_the_example_takes_each_dtype_and_each_tuned_value():
    kernel, device = find_kernel("softmax"), find_devices("emulated")[0]
    cases = {c.signature.inputs["x"].dtype_name: c for c in select(kernel.cases, preset="smoke")}
    small = min(select(kernel.cases, preset="bf16"), key=lambda c: c.signature.inputs["x"].size)
    entrants = choose_entrants(kernel, "emulated", [f"{ROOT}/examples/implementations/softmax.cu"])
    plan = Plan(kernel=kernel, cases=[*cases.values(), small], entrants=entrants, device=device)
    assert [case.status for case in run_plan(plan).submissions[0].cases] == [Status.PASSED] * 3


def test_tuning_builds_each_value(toy):
    code = f'// TUNABLES = {{"THREADS": [64, 16]}}\n{KERNEL}{HEAD} {{ {LAUNCH} }}'
    [sweep] = measure(toy, code.replace("2, 64", "2, THREADS"), tune=True).sweeps
    assert [choice for choice, _ in sweep.failed] == [{"THREADS": 16}]


def test_a_kernels_folder_offers_the_files_that_have_a_solution(toy):
    (folder := toy.folder / "implementations" / "cuda").mkdir()
    (folder / "whole.cu").write_text(f"{KERNEL}{HEAD} {{ {LAUNCH} }}")
    (folder / "kernels.cu").write_text(f"{KERNEL}__device__ float solve(float a) {{ return a; }}")
    kernel = load_kernel(toy.folder)
    assert list(kernel.implementations("cuda")) == list(kernel.implementations("emulated"))
    assert list(kernel.implementations("cuda")) == ["whole"]
    with pytest.raises(InputError, match="is CUDA; give --device cuda"):
        choose_entrants(kernel, "cpu", [str(folder / "whole.cu")])


def test_naming_the_file_is_all_it_takes(toy):
    (toy.root / "my $kernel.cu").write_text(f"{KERNEL}{HEAD} {{ {LAUNCH} }}")
    arguments = ("--device", "auto", "--implementation", "my $kernel.cu", "--output", "-")
    process = toy.start(*arguments, CUDA_VISIBLE_DEVICES="")
    printed, said = process.communicate()
    assert (process.returncode, "uses the emulator" in said) == (0, True), said
    assert [case["correctness"] for case in json.loads(printed)["cases"]] == ["passed"] * 2
