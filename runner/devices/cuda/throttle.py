"""Notices a GPU that has slowed its clock, by counting cycles on it before and after each call."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from runner.devices.cuda.support import address_of, mapped_array

THROTTLED_BELOW = 0.75
_WINDOW_S = 10e-6
# Long enough for an idle GPU to raise its clock.
WAKE_S = 0.1
# A GPU that is not at this share of its clock after a pause is kept busy until it is.
AWAKE_FROM = 0.95
_WAKE_STEPS = 10
BEFORE, AFTER = 0, 1


class ClockWatch:
    def __init__(self, cupy: Any, kernels: Any, rated_hz: float) -> None:
        self._kernel = kernels.get_function("measure_clock")
        self._hertz = mapped_array(cupy, 2, np.float64)
        self._slots = [address_of(self._hertz[slot:]) for slot in (BEFORE, AFTER)]
        self._expected_hz = rated_hz
        self._seen_hz: list[float] = []

    def enqueue(self, slot: int, window_s: float = _WINDOW_S) -> None:
        self._kernel((1,), (1,), (self._slots[slot], np.uint64(window_s * 1e9)))

    def wake(self) -> None:
        self.enqueue(BEFORE, WAKE_S)
        self.enqueue(AFTER)

    def wake_if_idle(self, synchronize: Callable[[], None], is_hot: Callable[[], bool]) -> None:
        """It costs one short kernel if the clock is up. More work would not help a hot GPU."""
        for _ in range(_WAKE_STEPS):
            self.enqueue(AFTER)
            synchronize()
            if self._hertz[AFTER] >= AWAKE_FROM * self._expected_hz or is_hot():
                return
            self.enqueue(BEFORE, WAKE_S / _WAKE_STEPS)

    def accept_waking_clock(self) -> None:
        """A clock that its owner has locked below the rated one is not throttled."""
        self._expected_hz = min(self._expected_hz, float(self._hertz[AFTER]))

    def was_throttled(self) -> bool:
        """For the last call, once the stream is idle."""
        lowest_hz = float(self._hertz.min())
        self._seen_hz.append(lowest_hz)
        return lowest_hz < THROTTLED_BELOW * self._expected_hz

    @property
    def typical_hz(self) -> float:
        return statistics.median(self._seen_hz or [float(self._hertz[AFTER])])
