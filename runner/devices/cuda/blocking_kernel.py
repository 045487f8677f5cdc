"""Holds the stream while the host queues a call, so that the delay of launching is not timed.

An idle GPU runs each piece of work as soon as it is queued. The start event would then fire at
once, and the time would include all that Python does before the launch. So the timer first
launches one thread that spins on a flag in mapped host memory. It queues the start event, the call
and the stop event behind that thread, and only then sets the flag. They run back to back.

A call that waits for the device, or fills the launch queue, would wait for the flag for ever. So
the kernel gives up after LIMIT_S and says so, and the runner times that implementation without it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from runner.devices.cuda.support import address_of, mapped_array

# Far longer than queueing a call takes, and shorter than a display's watchdog allows a kernel.
LIMIT_S = 1.5
_RELEASED, _EXPIRED = 0, 1


class BlockingKernel:
    def __init__(self, cupy: Any, kernels: Any) -> None:
        self._kernel = kernels.get_function("hold")
        self._flags = mapped_array(cupy, 2, np.uint32)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """The stream must be idle. Loading a kernel within this may wait until it gives up."""
        self._flags.fill(0)
        self._kernel((1,), (1,), (address_of(self._flags), np.uint64(LIMIT_S * 1e9)))
        try:
            yield
        finally:
            self._flags[_RELEASED] = 1

    @property
    def expired(self) -> bool:
        """Whether the last launch gave up. It is known once the stream is idle again."""
        return bool(self._flags[_EXPIRED])
