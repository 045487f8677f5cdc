"""Empties the L2 cache, so that a call finds its data in the GPU's memory."""

from typing import Any

from runner.devices.cuda.driver import load_driver


class Flush:
    def __init__(self, cupy: Any, cache_bytes: int) -> None:
        # The cache does not evict strictly by age, so one pass over its own size can leave lines.
        self._bytes = 2 * cache_bytes
        self._buffer = cupy.cuda.alloc(self._bytes)
        self._reset = getattr(load_driver(), "cuCtxResetPersistingL2Cache", None)

    def unpin(self) -> None:
        """Lines that a kernel marked as persisting would outlast the flush.

        This acts at once, so it precedes the hold. On a GPU without such lines it fails harmlessly.
        """
        if self._reset:
            self._reset()

    def enqueue(self) -> None:
        self._buffer.memset_async(0, self._bytes)
