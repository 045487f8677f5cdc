"""peak_bytes from the real allocators of PyTorch and CuPy."""

import pytest

pytestmark = pytest.mark.gpu

WORK = "state['workspace'][:size] = x * float(factor); y[...] = state['workspace'][:size]"


def test_cupys_pool_counts_in_steps_of_512_bytes(toy):
    prepare = "state['workspace'] = cupy.empty(1024, 'float32')"
    result = toy.result(WORK, prepare=prepare, top="import cupy", device="cuda:0")
    assert result.peak_bytes == 4096 + 512 + 256


def test_pytorch_counts_the_bytes_that_were_asked_for(toy):
    pytest.importorskip("torch")
    prepare = "state['workspace'] = torch.empty(1000, device='cuda')"
    run = f"x, y = torch.from_dlpack(x), torch.from_dlpack(y); {WORK}"
    result = toy.result(run, prepare=prepare, top="import torch", device="cuda:0")
    assert result.peak_bytes == 4000 + 256 + 256
