"""Composed of two calls: torch's rms_norm, which has no `out`, and a copy of its result."""

from typing import Any

import torch

if not torch.cuda.is_available():
    raise ImportError("this PyTorch cannot use CUDA")


def prepare(case: Any) -> Any:
    epsilon = case.attrs["epsilon"]

    def run(inputs: Any, outputs: Any) -> None:
        x, weight = torch.from_dlpack(inputs["x"]), torch.from_dlpack(inputs["weight"])
        y = torch.nn.functional.rms_norm(x, weight.shape, weight, epsilon)
        torch.from_dlpack(outputs["y"]).copy_(y)

    return run
