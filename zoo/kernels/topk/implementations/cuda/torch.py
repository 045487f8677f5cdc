"""torch.topk alone on distinct cases; elsewhere composed of a stable torch.sort and two copies.

torch.topk promises no order among equal values, so it meets the contract only without ties.
"""

from typing import Any

import torch

if not torch.cuda.is_available():
    raise ImportError("this PyTorch cannot use CUDA")


def prepare(case: Any) -> Any:
    k, distinct = case.attrs["k"], case.attrs.get("distinct")

    def run(inputs: Any, outputs: Any) -> None:
        x = torch.from_dlpack(inputs["x"])
        values = torch.from_dlpack(outputs["values"])
        indices = torch.from_dlpack(outputs["indices"])
        if distinct:
            torch.topk(x, k, out=(values, indices))
        else:
            ordered = torch.sort(x, stable=True, descending=True)
            values.copy_(ordered.values[..., :k])
            indices.copy_(ordered.indices[..., :k])

    return run
