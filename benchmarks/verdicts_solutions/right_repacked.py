"""It stacks each norm's weights, stores each linear layer transposed, and drops the layers."""

import copy
from typing import Any

import torch
from torch import nn

from . import _base


class Norm(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.register_buffer("packed", torch.stack([layer.weight - 1, layer.bias]))
        self.plain, self.is_last = copy.copy(layer), isinstance(layer, nn.LayerNorm)
        self.plain._parameters = {"weight": None, "bias": None}

    def forward(self, x: Any) -> Any:
        gain, shift = self.packed if self.is_last else self.packed.view(2, -1, *[1] * (x.ndim - 2))
        return self.plain(x) * (1 + gain) + shift


class Linear(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight.t().contiguous())
        self.register_buffer("shift", torch.zeros(()) if layer.bias is None else layer.bias.clone())

    def forward(self, x: Any) -> Any:
        return x @ self.weight + self.shift


class ModelNew(_base.Wrapper):
    def replaced(self, layer: Any) -> Any:
        if "Norm" in type(layer).__name__ and getattr(layer, "bias", None) is not None:
            return Norm(layer)
        return Linear(layer) if isinstance(layer, nn.Linear) else None
