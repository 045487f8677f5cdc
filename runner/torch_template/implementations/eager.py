"""The problem's own code, as PyTorch runs it."""

from typing import Any


def optimize(reference: Any) -> Any:
    return reference
