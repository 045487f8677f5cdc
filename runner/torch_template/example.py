"""A solution of RMSNorm, for the CPU and CUDA. In implementations/, it would always run."""

import torch


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        scale = torch.rsqrt(x.float().square().mean(-1, True) + 1e-6)
        ctx.save_for_backward(x, weight, scale)
        return (x * scale * weight).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        x, weight, scale = ctx.saved_tensors
        normed, scaled = x * scale, dy.float() * weight
        dx = scale * (scaled - normed * (scaled * normed).mean(-1, True))
        return dx.to(x.dtype), (dy * normed).sum(0).to(weight.dtype)


class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return RMSNorm.apply(x, self.weight)
