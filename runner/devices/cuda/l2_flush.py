"""Empties the L2 cache, so that a call finds its data in the GPU's memory.

It reads a buffer. Writing one would empty the cache too, but leave it full of dirty lines, and the
timed kernel would pay for writing those back.
"""

from typing import Any

import numpy as np

from runner.devices.cuda.driver import load_driver
from runner.devices.cuda.support import load_kernels

_THREADS, _VECTOR_BYTES, _VECTORS_PER_THREAD = 256, 16, 64


class L2Flush:
    def __init__(self, cupy: Any, cache_bytes: int, kernels: Any = None) -> None:
        self._kernel = (kernels or load_kernels(cupy)).get_function("read_through")
        # The cache does not evict strictly by age, so one pass over its own size can leave lines.
        self._buffer = cupy.zeros(2 * cache_bytes, np.uint8)
        self._vectors = self._buffer.nbytes // _VECTOR_BYTES
        self._reset = getattr(load_driver(), "cuCtxResetPersistingL2Cache", None)

    def unpin(self) -> None:
        """Lines that a kernel marked as persisting would outlast the flush.

        This acts at once, so it precedes the blocking kernel. On a GPU without such lines it fails
        harmlessly.
        """
        if self._reset:
            self._reset()

    def enqueue(self) -> None:
        blocks = self._vectors // (_THREADS * _VECTORS_PER_THREAD) + 1
        self._kernel((blocks,), (_THREADS,), (self._buffer, np.uint64(self._vectors)))
