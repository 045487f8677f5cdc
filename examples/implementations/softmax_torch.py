"""Softmax from PyTorch operations, on the GPU or the CPU.

    kernel-zoo run_benchmarks --kernel softmax --implementation softmax_torch.py

`torch.from_dlpack` wraps the runner's buffers, CuPy's or NumPy's, without a copy. On a GPU the
runner has made its stream PyTorch's current one, so these calls are timed where they run.
"""

from typing import Any

import torch


def prepare(case: Any) -> Any:
    def run(inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        x = torch.from_dlpack(inputs["x"]).float()
        powers = (x - x.amax(dim=-1, keepdim=True)).exp_()
        # `out=` writes into the runner's buffer. Assigning to outputs["y"] would not.
        torch.div(powers, powers.sum(dim=-1, keepdim=True), out=torch.from_dlpack(outputs["y"]))

    return run
