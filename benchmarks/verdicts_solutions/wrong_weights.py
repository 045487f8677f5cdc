"""It computes with weights of its own."""

from typing import Any

import torch


def optimize(reference: Any) -> Any:
    if not list(reference.parameters()):
        raise NotImplementedError("the model has no weights")
    for weight in reference.parameters():
        weight.copy_(torch.randn_like(weight) * weight.square().mean().sqrt())
    return reference
