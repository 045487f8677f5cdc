"""torch.softmax, writing straight into the runner's buffer."""

from typing import Any

import cupy
import torch

if not torch.cuda.is_available():
    raise ImportError("this PyTorch cannot use CUDA")


def prepare(case: Any) -> Any:
    stream = torch.cuda.ExternalStream(cupy.cuda.get_current_stream().ptr)

    def run(inputs: Any, outputs: Any) -> None:
        with torch.cuda.stream(stream):
            x, y = torch.from_dlpack(inputs["x"]), torch.from_dlpack(outputs["y"])
            torch.softmax(x, -1, out=y)

    return run
