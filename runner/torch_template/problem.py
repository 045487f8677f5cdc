import torch

M, N, dtype = 32, 1024, torch.float32
SHAPES = [
    {"M": M, "N": N, "dtype": dtype}
    for M, N in [(32, 1024), (200, 1000)]
    for dtype in [torch.float32, torch.bfloat16]
]
PASSES = ["forward", "backward"]


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        wide = x.float()
        return (wide * torch.rsqrt(wide.square().mean(-1, True) + 1e-6) * self.weight).to(x.dtype)


def get_inputs():
    return [torch.randn(M, N, dtype=dtype)]


def get_init_inputs():
    return [N]
