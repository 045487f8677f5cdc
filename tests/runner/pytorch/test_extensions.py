"""PyTorch's extensions in CUDA, on the emulated device."""

import json
import shutil

import pytest

from runner.reasons import Reason
from tests.runner.pytorch.emulating import check_in_sandbox, each_check_in
from tests.runner.toy import case_entry

pytestmark = pytest.mark.usefixtures("pytorch")

SCALE = """#include <torch/extension.h>
__global__ void scale(const float* x, float* y, float factor, int n) {
    y[threadIdx.x] = x[threadIdx.x + (n == BAD)] * factor;
}
void go(torch::Tensor x, float factor, torch::Tensor y) {
    TORCH_CHECK(x.numel() != 2, "not two");
    scale<<<1, x.numel()>>>(x.data_ptr<float>(), y.data_ptr<float>(), factor, x.numel());
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("go", go); }
"""


test_that = each_check_in("extension_checks")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")
def test_a_json_solution_in_cuda_is_checked_in_the_sandbox(toy):
    toy.set_cases(*(case_entry(f"n{size}", size) for size in (1, 2, 3)))
    spec = {
        "languages": ["cuda_cpp"],
        "entry_point": "src/scale.cu::go",
        "compile_options": {"cuda_cflags": ["-O3", "-DBAD=3"], "ld_flags": ["-lcuda"]},
    }
    text = json.dumps({"spec": spec, "sources": [{"path": "src/scale.cu", "content": SCALE}]})
    passed, refused, overrun = check_in_sandbox(toy, "s.json", text)
    assert passed.accept_reason == "ok", passed.error
    assert refused.error.startswith("unavailable: it refuses this case: not two (scale.cu:6)")
    assert overrun.accept_reason == Reason.READS_OUT_OF_BOUNDS
    assert "3 | y[threadIdx.x] = x[" in overrun.error
