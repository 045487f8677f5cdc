"""Keeps PyTorch, and with it Triton, on the runner's stream, if an implementation has loaded it."""

import sys
from typing import Any


def _loaded() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_available() else None


class TorchStream:
    def __init__(self, stream_handle: int, index: int) -> None:
        self._handle, self._index = stream_handle, index
        self._torch: Any = None
        self._stream: Any = None

    def make_current(self) -> None:
        if self._torch is None and (torch := _loaded()):
            self._torch, self._stream = torch, torch.cuda.ExternalStream(self._handle, self._index)
        if self._torch:
            self._torch.cuda.set_stream(self._stream)

    def release_memory(self) -> None:
        if self._torch:
            self._torch.cuda.empty_cache()
