"""More exact than the reference, so it rounds otherwise."""

from typing import Any

import torch

from . import _base


class ModelNew(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__()
        self.inner = _base.model(*arguments).double()

    def forward(self, *inputs: Any) -> Any:
        wide = [x.double() if torch.is_tensor(x) and x.is_floating_point() else x for x in inputs]
        output = self.inner(*wide)
        return output.float() if output.is_floating_point() else output
