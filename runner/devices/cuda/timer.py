"""Times calls with CUDA events: cold and one at a time, or warm and back to back."""

import statistics
from contextlib import nullcontext
from typing import Any

from runner.devices.base import Action, Sample
from runner.devices.cuda import throttle
from runner.devices.cuda.flush import Flush
from runner.devices.cuda.hold import Hold

_FLOOR_SAMPLES = 51
_WARM_BUDGET_S = 0.02
_WARM_ROUNDS = 3
# All wait behind the hold, and a full launch queue would block the host.
_WARM_CALLS = 16


class Timer:
    def __init__(self, cupy: Any, kernels: Any, stream: Any) -> None:
        attributes = cupy.cuda.Device().attributes
        self.clock = throttle.ClockWatch(cupy, kernels, attributes["ClockRate"] * 1e3)
        self._flush = Flush(cupy, attributes["L2CacheSize"])
        self._hold = Hold(cupy, kernels)
        self._empty_kernel = kernels.get_function("do_nothing")
        self._stream = stream
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._elapsed_ms = cupy.cuda.get_elapsed_time
        self._synchronize = cupy.cuda.runtime.deviceSynchronize
        self._batches_fit_behind_hold = True
        # The driver loads a kernel when it is first used, and to do so may wait for the hold.
        self.cold(_nothing, self._launch_empty_kernel, _nothing, hold=False)
        self.clock.wake()
        self._synchronize()

    def cold(self, before: Action, call: Action, after: Action, *, hold: bool) -> Sample:
        self._synchronize()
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
        return Sample(self._elapsed_s(), self.clock.was_throttled(), hold and self._hold.expired)

    def warm_s(self, call: Action, estimate_s: float, *, hold: bool) -> float:
        affordable = int(_WARM_BUDGET_S / max(estimate_s, 1e-9))
        calls = max(1, min(_WARM_CALLS, affordable))
        rounds = max(1, min(_WARM_ROUNDS, affordable // calls))
        call()
        return statistics.median(self._batch_s(call, calls, hold) for _ in range(rounds)) / calls

    def floor_s(self) -> float:
        samples, hold = [], True
        for _ in range(_FLOOR_SAMPLES):
            samples.append(self.cold(_nothing, self._launch_empty_kernel, _nothing, hold=hold))
            # A profiler or CUDA_LAUNCH_BLOCKING makes every launch wait, the hold's own included.
            hold = hold and not samples[-1].hold_expired
        steady = [sample for sample in samples if not sample.throttled] or samples
        return statistics.median(sample.time_s or 0.0 for sample in steady)

    def _batch_s(self, call: Action, calls: int, hold: bool) -> float:
        hold = hold and self._batches_fit_behind_hold
        self._synchronize()
        with self._hold.holding() if hold else nullcontext():
            self._between_events(call, calls)
        self._synchronize()
        if hold and self._hold.expired:
            self._batches_fit_behind_hold = False
            return self._batch_s(call, calls, hold=False)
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
