"""An exported package on a GPU: winners in CUDA, Triton and PyTorch, on both libraries' arrays."""

from importlib.util import find_spec

import pytest

from runner.devices.discovery import find_devices
from tests.conftest import ROOT
from tests.runner.exporting.packages import export, use
from zoo.catalog import find_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_spec("torch"), reason="install torch")]

SCRIPT = """
import warnings, cupy, torch, fast
warnings.simplefilter("error", RuntimeWarning)
with torch.cuda.stream(torch.cuda.Stream()):
    x = torch.randn({shape}, device="cuda")
    torch.testing.assert_close(fast.softmax(x), x.softmax(-1))
    torch.testing.assert_close(torch.compile(fast.softmax, fullgraph=True)(x), x.softmax(-1))
torch.cuda.synchronize()
torch.testing.assert_close(torch.from_dlpack(fast.softmax(cupy.from_dlpack(x))), x.softmax(-1))
print(fast.stats()["softmax"]["hits"])
"""


@pytest.mark.parametrize("name", ["softmax.cu", "softmax_triton.py", "softmax_torch.py"])
def test_a_winner_takes_tensors_and_arrays_on_their_own_stream(tmp_path, name):
    kernel, [gpu] = find_kernel("softmax"), find_devices("cuda:0")
    case = next(each for each in kernel.cases if each.dtype == "float32")
    winner = name, (ROOT / "examples/implementations" / name).read_text()
    export(tmp_path / "fast", [(kernel, {case.name: winner})], gpu.model, gpu.arch)
    assert use(tmp_path, SCRIPT.format(shape=case.signature.inputs["x"].shape)) == "3\n"
