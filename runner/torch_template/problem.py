"""The reference. It gets a case's inputs in their order, and returns the outputs in theirs."""

import torch


def run(alpha: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return alpha * x + y
