"""The problem's own code under torch.compile."""

from typing import Any

import torch


def optimize(reference: Any) -> Any:
    # Each case is compiled for its own shapes.
    torch.compiler.reset()
    return torch.compile(reference, dynamic=False)
