"""torch.cumsum, writing straight into the runner's buffer."""

from typing import Any

import torch

if not torch.cuda.is_available():
    raise ImportError("this PyTorch cannot use CUDA")


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, y = torch.from_dlpack(inputs["x"]), torch.from_dlpack(outputs["y"])
        torch.cumsum(x, 0, dtype=x.dtype, out=y)

    return run
