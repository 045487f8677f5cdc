"""Times calls with CUDA events: cold and one at a time, or warm and back to back."""

import statistics
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from time import monotonic
from typing import Any

from runner.devices.base import Action, Sample
from runner.devices.cuda import throttle, tick
from runner.devices.cuda.blocking_kernel import BlockingKernel
from runner.devices.cuda.l2_flush import L2Flush
from zoo.stats import central_time

_FLOOR_SAMPLES = 51
_WARM_BUDGET_S = 0.02
_WARM_ROUNDS = 3
# All wait behind the blocking kernel, and a full launch queue would block the host.
_WARM_CALLS = 16
# After this long without a call, the GPU may have lowered its clock.
_IDLE_S = 0.01


class Timer:
    def __init__(
        self, cupy: Any, kernels: Any, stream: Any, is_hot: Callable[[], bool] = lambda: False
    ) -> None:
        attributes = cupy.cuda.Device().attributes
        self.clock = throttle.ClockWatch(cupy, kernels, attributes["ClockRate"] * 1e3)
        self._flush = L2Flush(cupy, attributes["L2CacheSize"], kernels)
        self._hold = BlockingKernel(cupy, kernels)
        self._empty_kernel = kernels.get_function("do_nothing")
        self._stream = stream
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._elapsed_ms = cupy.cuda.get_elapsed_time
        self._synchronize = cupy.cuda.runtime.deviceSynchronize
        self._is_hot = is_hot
        self._awake_until = 0.0
        # The driver loads a kernel at its first use, which may wait for the blocking kernel.
        self.cold(_nothing, self._launch_empty_kernel, _nothing, hold=False)
        self.clock.wake()
        self._synchronize()

    def cold(self, before: Action, call: Action, after: Action, *, hold: bool) -> Sample:
        self._settle()
        self._flush.unpin()
        with self._hold.holding() if hold else nullcontext():
            before()
            self.clock.enqueue(throttle.BEFORE)
            self._flush.enqueue()
            if not hold:
                # Else the time that the flush takes would hide a part of the host's.
                self._stream.synchronize()
            self._between_events(call, 1)
            after()
            self.clock.enqueue(throttle.AFTER)
        self._synchronize()
        throttled = self.clock.was_throttled()
        self._awake_until = 0.0 if throttled else monotonic() + _IDLE_S
        return Sample(
            self._elapsed_s(),
            throttled=throttled,
            hold_expired=hold and self._hold.expired,
            overheated=throttled and self._is_hot(),
        )

    def warm_s(self, call: Action, estimate_s: float, *, hold: bool) -> float:
        affordable = int(_WARM_BUDGET_S / max(estimate_s, 1e-9))
        calls = max(1, min(_WARM_CALLS, affordable))
        rounds = max(1, min(_WARM_ROUNDS, affordable // calls))
        self._settle()
        call()
        times_s: list[float] = []
        while len(times_s) < rounds:
            time_s = self._batch_s(call, calls, hold)
            if hold and self._hold.expired:
                # This case's batch overflows the launch queue. The next case's may not.
                hold = False
            else:
                times_s.append(time_s)
        return statistics.median(times_s) / calls

    def tick_s(self) -> float:
        spins = (partial(self.clock.enqueue, throttle.BEFORE, s) for s in tick.PROBE_DURATIONS_S)
        return tick.find_tick_s(self._batch_s(spin, 1, hold=False) for spin in spins)

    def floor_s(self, tick_s: float = 0.0) -> float:
        samples, hold = [], True
        for _ in range(_FLOOR_SAMPLES):
            samples.append(self.cold(_nothing, self._launch_empty_kernel, _nothing, hold=hold))
            # A profiler or CUDA_LAUNCH_BLOCKING makes every launch wait, the blocking one too.
            hold = hold and not samples[-1].hold_expired
        steady = [sample for sample in samples if not sample.throttled] or samples
        return central_time([sample.time_s or 0.0 for sample in steady], tick_s)

    def _settle(self) -> None:
        """Leave the GPU with nothing to do, and at its working clock."""
        self._synchronize()
        if monotonic() > self._awake_until:
            self.clock.wake_if_idle(self._synchronize, self._is_hot)
            self._synchronize()

    def _batch_s(self, call: Action, calls: int, hold: bool) -> float:
        self._synchronize()
        with self._hold.holding() if hold else nullcontext():
            self._between_events(call, calls)
        self._synchronize()
        return self._elapsed_s()

    def _between_events(self, call: Action, calls: int) -> None:
        self._start.record(self._stream)
        try:
            for _ in range(calls):
                call()
            self._stop.record(self._stream)
        finally:
            # The implementation may have left another stream current.
            self._stream.use()

    def _elapsed_s(self) -> float:
        return float(self._elapsed_ms(self._start, self._stop)) / 1e3

    def _launch_empty_kernel(self) -> None:
        self._empty_kernel((1,), (1,), ())


def _nothing() -> None:
    return None
