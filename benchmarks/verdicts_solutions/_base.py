import sys
from typing import Any

import torch


def model(*arguments: Any) -> Any:
    """A new one of the problem that the runner has loaded."""
    return sys.modules["zoo_problem"].Model(*arguments)


class Wrapper(torch.nn.Module):  # type: ignore[misc]
    """It holds the model under another name, with `replaced` in the place of some layers."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__()
        self.inner, count = model(*arguments), 0
        for parent in list(self.inner.modules()):
            for name, layer in list(parent.named_children()):
                if (own := self.replaced(layer)) is not None:
                    setattr(parent, name, own)
                    count += 1
        if not count:
            raise NotImplementedError("the model has no such layer")

    def replaced(self, layer: Any) -> Any:
        raise NotImplementedError

    def forward(self, *inputs: Any) -> Any:
        return self.inner(*inputs)
