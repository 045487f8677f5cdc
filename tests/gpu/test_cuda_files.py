"""Whole .cu files, built by nvcc and run on a GPU."""

import subprocess
import sys

import pytest

from runner.measuring.process import Entrant
from runner.plan import Plan
from runner.reasons import Reason
from runner.suite import run_plan
from runner.toolchain.toolkit import find_toolkit
from tests.conftest import ROOT
from tests.gpu.test_runner import metrics
from zoo.cases import select
from zoo.catalog import find_kernel
from zoo.results import Status

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_toolkit(), reason="it needs nvcc")]

EXAMPLE = ROOT / "examples" / "implementations" / "softmax.cu"
SUM = """#include <cub/cub.cuh>
#include <cublas_v2.h>
__global__ void total(const float* x, float* y, int n) {{
    double sum = 0;
    for (int i = threadIdx.x; i < n; i += 256) sum += x[i];
    sum = cub::BlockReduce<double, 256>().Sum(sum);
    if (!threadIdx.x) *y = sum;
}}
void solution(const float* x, float* y, int n, cudaStream_t stream) {{
    static cudaStream_t own;
    if (!own) cudaStreamCreate(&own);
    {body}
}}
"""


def measure(gpu, name, path, resources=False, **choice):
    kernel = find_kernel(name)
    cases, entrants = select(kernel.cases, **choice), [Entrant("mine", path)]
    plan = Plan(kernel=kernel, cases=cases, entrants=entrants, device=gpu, resources=resources)
    outcome = run_plan(plan)
    assert not outcome.unavailable
    return outcome.submissions[0].cases


def measure_sum(gpu, folder, body):
    (path := folder / "mine.cu").write_text(SUM.format(body=body))
    return measure(gpu, "reduce_sum", path, globs=["odd-20483-f32"])[0]


@pytest.mark.parametrize("preset", ["smoke", "bf16"])
def test_the_example_is_timed_with_its_figures(gpu, preset):
    for case in measure(gpu, "softmax", EXAMPLE, resources=True, preset=preset):
        assert case.status is Status.PASSED, case.error
        assert {"time_s", "registers"} <= metrics(case).keys()
        assert "synchronizes" not in metrics(case)


@pytest.mark.parametrize(
    ("body", "waits"),
    [
        ("total<<<1, 256>>>(x, y, n);", False),
        ("total<<<1, 256>>>(x, y, n); cudaDeviceSynchronize();", True),
        ("total<<<1, 256, 0, own>>>(x, y, n); cudaStreamSynchronize(own);", True),
        (
            "static cublasHandle_t blas; static float* unused;"
            "if (!blas) cublasCreate(&blas), cudaMalloc(&unused, 4);"
            "cublasSetStream(blas, stream); cublasScopy(blas, 1, x, 1, unused, 1);"
            "total<<<1, 256, 0, stream>>>(x, y, n);",
            False,
        ),
    ],
)
def test_each_way_to_launch_is_timed(gpu, tmp_path, body, waits):
    case = measure_sum(gpu, tmp_path, body)
    assert case.status is Status.PASSED, case.error
    assert ("synchronizes" in metrics(case)) == waits


@pytest.mark.parametrize(
    ("body", "reason", "words"),
    [
        ("total<<<1, 256, 0, own>>>(x, y, n);", Reason.SIDE_STREAM, "stream"),
        ("total<<<1, 2048>>>(x, y, n);", Reason.WRITES_NOTHING, "CUDA call failed: invalid"),
    ],
)
def test_a_mistake_is_named(gpu, tmp_path, body, reason, words):
    case = measure_sum(gpu, tmp_path, body)
    assert (case.accept_reason, words in case.error) == (reason, True), case.error


def test_profile_calls_each_case():
    flags = ["--kernel", "softmax", "--preset", "smoke", "--implementation", EXAMPLE, "--profile"]
    command = [sys.executable, "-m", "runner", *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "one warmed call" in done.stderr) == (0, True), done.stderr
